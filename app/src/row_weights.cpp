#include "row_weights.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>
#include <vector>

#include <mixtide/engine/checked_read.hpp>
#include <mixtide/io/skipped_rows.hpp>

namespace mixtide::app {
namespace {

/// Reads a range of a one-column source that may cross its entries.
void read_weight_range(const engine::Source& source, engine::Reader& reader, engine::Range rows,
                       std::span<std::byte> out) {
  for (std::uint64_t row = rows.first; row < rows.end;) {
    const std::size_t entry = source.catalog().entry_of_row(row);
    const engine::Range held = source.catalog().entry_rows(entry);
    const std::uint64_t count = std::min(rows.end, held.end) - row;
    engine::read_checked(source, reader, entry, {row - held.first, row - held.first + count},
                         out.subspan((row - rows.first) * sizeof(double), count * sizeof(double)));
    row += count;
  }
}

/// The weights less those of skipped rows. Each entry is a run between two gaps.
class KeptWeights : public engine::Source {
 public:
  /// The gaps that are not counted lie in one place, and have `uncounted` rows in all.
  KeptWeights(const engine::Source& all, std::span<const io::SkippedRows> gaps, std::uint64_t uncounted,
              std::uint64_t kept)
      : all_(all), catalog_(1, engine::ElementType::float64) {
    std::uint64_t skipped = 0;
    const auto run_until = [&](std::uint64_t place) {
      if (place == catalog_.rows()) return;
      starts_.push_back(catalog_.rows() + skipped);
      catalog_.add(place - catalog_.rows());
    };
    for (const io::SkippedRows& gap : gaps) {
      run_until(gap.place);
      skipped += gap.counted ? gap.rows : std::exchange(uncounted, 0);
    }
    run_until(kept);
  }

  const engine::Catalog& catalog() const override { return catalog_; }
  std::unique_ptr<engine::Reader> open() const override { return std::make_unique<RunReader>(*this); }
  std::string describe(std::size_t /*entry*/) const override { return all_.describe(0); }
  std::string key(std::uint64_t /*sample*/) const override { return all_.key(0); }
  engine::Needs needs() const override {
    engine::Needs needs = all_.needs();
    needs.push_back({"skipped rows", catalog_.bytes() + starts_.capacity() * sizeof(std::uint64_t)});
    return needs;
  }

 private:
  class RunReader : public engine::CheckedReader {
   public:
    explicit RunReader(const KeptWeights& kept) : kept_(kept), reader_(kept.all_.open()) {}
    void read(std::size_t entry, engine::Range rows, std::span<std::byte> out) override {
      const std::uint64_t start = kept_.starts_[entry];
      read_weight_range(kept_.all_, *reader_, {start + rows.first, start + rows.end}, out);
    }

   private:
    const KeptWeights& kept_;
    std::unique_ptr<engine::Reader> reader_;
  };

  const engine::Source& all_;
  engine::Catalog catalog_;
  std::vector<std::uint64_t> starts_;  ///< Of each run, among all weights.
};

/// Null if there is a weight for just each row that remains.
std::unique_ptr<engine::Source> weights_in_step(const engine::Source& weights, const std::string& name,
                                                const io::Inputs& rows) {
  const std::uint64_t given = weights.catalog().rows();
  const std::uint64_t kept = rows.catalog().rows();
  if (given == kept) return nullptr;
  const std::span<const io::SkippedRows> gaps = io::skipped_rows(rows);
  std::uint64_t counted = kept;
  std::vector<std::uint64_t> unknown_places;
  for (const io::SkippedRows& gap : gaps) {
    counted += gap.rows;
    if (!gap.counted) unknown_places.push_back(gap.place);
  }
  if (given < counted || (given > counted && unknown_places.empty())) {
    throw Error(fmt::format(
        "{} has {} weights, but the data has {} rows{}. Give one weight for each row, in the order of the "
        "inputs, and before any --holdout or --subsample.{}",
        name, given, counted, counted > kept ? fmt::format(", of which {} are skipped", counted - kept) : "",
        given == counted + 1 ? " A header that is a number counts as a weight; put # before it." : ""));
  }
  if (given > counted && unknown_places.front() != unknown_places.back()) {
    throw Error(fmt::format(
        "{} has {} weights for {} rows that could be counted. Several skipped files have no usable "
        "header, so it is unknown which weights are theirs. Leave those files and their weights out.",
        name, given, counted));
  }
  return std::make_unique<KeptWeights>(weights, gaps, given - counted, kept);
}

io::InputSpec weights_spec(engine::Context& context, const std::filesystem::path& name,
                           const std::filesystem::path& cache) {
  const std::string text = name.string();
  const std::size_t colon = text.rfind(':');
  std::error_code ignored;
  const bool names_array = context.ranks().is_root() && colon != std::string::npos &&
                           !std::filesystem::exists(name, ignored) &&
                           std::filesystem::exists(text.substr(0, colon), ignored);
  if (context.ranks().sum(names_array ? 1 : 0) == 0) return {.paths = {name}, .cache = cache};
  return {.paths = {text.substr(0, colon)}, .dataset = text.substr(colon + 1), .cache = cache};
}

}  // namespace

RowWeights::RowWeights(engine::Context& context, const std::filesystem::path& name,
                       const std::filesystem::path& cache, const io::Inputs& rows)
    : name_(name.string()) {
  const io::InputSpec spec = weights_spec(context, name, cache);
  std::unique_ptr<io::Inputs> inputs = io::scan_inputs(context, spec);
  inputs->require_rows();
  files_ = inputs.get();
  stored_ = std::move(inputs);
  if (stored_->catalog().columns() != 1) {
    throw Error(fmt::format(
        "{} has {} columns, but weights are a 1-D array, or one column with a number on each line{}", name_,
        stored_->catalog().columns(), spec.dataset.empty() ? "" : "; :NAME chooses an array, not a column"));
  }
  column_ = engine::make_weight_column(*stored_);
  kept_ = weights_in_step(*column_, name_, rows);
  weighted_ = engine::make_weighted(rows, kept_ ? *kept_ : *column_);
}

RowWeights::RowWeights(engine::Context& context, const double* weights, std::uint64_t count,
                       const engine::Source& rows)
    : name_("the array") {
  if (context.ranks().sum(weights == nullptr && count > 0 ? 1 : 0) > 0)
    throw UsageError("some ranks give Array::weights and others do not; all that have rows must");
  const engine::ArrayView view{weights, engine::ElementType::float64, count, 1};
  stored_ = rows.local_rows() ? engine::make_local_array_source(context.ranks(), view)
                              : engine::make_array_source(view);
  column_ = engine::make_weight_column(*stored_);
  weighted_ = engine::make_weighted(rows, *column_);
}

void RowWeights::check_all(engine::Context& context) const {
  const engine::Source& weights = *weighted_->weights();
  const auto boundary = [&](int rank) {
    return weights.catalog().rows() * static_cast<std::uint64_t>(rank) /
           static_cast<std::uint64_t>(context.ranks().size());
  };
  const int rank = context.ranks().rank();
  const engine::Range mine = weights.local_rows().value_or(engine::Range{boundary(rank), boundary(rank + 1)});
  context.ranks().together([&] {
    const std::unique_ptr<engine::Reader> reader = weights.open();
    std::vector<double> buffer(4096);
    for (std::uint64_t first = mine.first; first < mine.end; first += buffer.size()) {
      context.check_cancelled();
      read_weight_range(weights, *reader, {first, std::min(first + buffer.size(), mine.end)},
                        std::as_writable_bytes(std::span(buffer)));
    }
  });
}

void RowWeights::require_weight(const engine::Dataset& part, const std::string& part_name) const {
  const double greatest = part.weight_summary().greatest;
  if (greatest == 0) {
    throw Error(
        fmt::format("{}: the weights of all {} rows of {} are zero. Give some of them a weight above 0.",
                    name_, part.rows(), part_name));
  }
  if (greatest < engine::smallest_weight_scale) {
    throw Error(
        fmt::format("{}: the largest weight of {} is {:g}, and must be at least {:g}. Multiply all "
                    "weights by one factor, which does not change the model.",
                    name_, part_name, greatest, engine::smallest_weight_scale));
  }
}

}  // namespace mixtide::app
