#include <mixtide/io/model_plots.hpp>

#include "cards.hpp"
#include "page.hpp"

namespace mixtide::io {

std::string model_plots(std::span<const double> scores, bool inertias, std::span<const double> weights,
                        std::uint64_t rows) {
  const report::Html style{"<style>" + std::string(report::style_sheet) + "</style>"};
  const report::Html cards =
      report::convergence_card(scores, inertias) + report::occupancy_card(weights, rows);
  return report::element(R"(div class="mixtide" style="background: none")", style + report::columns(cards))
      .source;
}

}  // namespace mixtide::io
