#include "decoded_rows.hpp"

#include <fmt/format.h>

namespace mixtide::app {

DecodedRows::DecodedRows(const Data& data, bool several_passes)
    : wanted_(several_passes && data.files() != nullptr && data.files()->needs_decoding()) {}

const engine::Source& DecodedRows::in_place_of(const engine::Source& part) {
  return wanted_ ? *copies_.emplace_back(io::make_scratch_copy(part)) : part;
}

void DecodedRows::begin(engine::Context& context, const RunOptions& run, const engine::Dataset& first,
                        const engine::Dataset* second) {
  const auto fits = [](const engine::Dataset* data) {
    return data == nullptr || data->cacheable_blocks() >= data->my_blocks().size();
  };
  if (!wanted_ || context.ranks().sum(fits(&first) && fits(second) ? 0 : 1) == 0) return;
  if (run.scratch.empty()) {
    context.note(
        "The decoded rows do not fit in memory, so each pass decodes some again; --scratch DIR keeps them on "
        "a local disk.");
  } else if (!run.dry_run) {
    for (const auto& copy : copies_) copy->keep_in(run.scratch);
    watching_ = true;
  }
}

void DecodedRows::warn_of_trouble(engine::Context& context) {
  if (!watching_) return;
  std::string trouble;
  for (const auto& copy : copies_) {
    if (trouble.empty()) trouble = copy->trouble();
  }
  const auto rank = static_cast<int>(context.ranks().max(trouble.empty() ? -1 : context.ranks().rank()));
  if (rank < 0) return;
  context.ranks().share(trouble, rank);
  context.warn(
      fmt::format("{} on rank {}; the rows that it does not hold are decoded in each pass", trouble, rank));
  watching_ = false;
}

}  // namespace mixtide::app
