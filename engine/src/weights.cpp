#include <mixtide/engine/weights.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include <mixtide/engine/checked_read.hpp>
#include <mixtide/engine/exact_sums.hpp>
#include <mixtide/engine/random.hpp>
#include <mixtide/engine/stall.hpp>

#include "widening.hpp"

namespace mixtide::engine {
namespace {

class WeightReader : public CheckedReader {
 public:
  explicit WeightReader(const Source& stored) : stored_(stored), reader_(stored.open()) {}

  void read(std::size_t entry, Range rows, std::span<std::byte> out) override {
    const Vigil vigil([this, entry] { return "reading " + stored_.describe(entry); });
    const std::span<double> weights =
        read_widened(stored_.catalog().type(), out, [&](auto bytes) { reader_->read(entry, rows, bytes); });
    for (std::size_t i = 0; i < weights.size(); ++i) {
      if (!(weights[i] >= 0 && weights[i] <= largest_weight)) refuse(entry, rows.first + i, weights[i]);
      weights[i] += 0.0;  // One zero.
    }
  }

 private:
  [[noreturn]] void refuse(std::size_t entry, std::uint64_t row, double weight) const {
    const std::string value = std::isnan(weight)   ? "NaN"
                              : std::isinf(weight) ? "infinite"
                                                   : fmt::format("{:g}", weight);
    throw Error(
        fmt::format("{}: the weight of row {} (counted from 0) is {}. A weight is a number from 0 to {:g}; "
                    "give 0 to leave the row out.",
                    stored_.describe(entry), row, value, largest_weight));
  }

  const Source& stored_;
  std::unique_ptr<Reader> reader_;
};

class WeightColumn : public WidenedSource {
 public:
  using WidenedSource::WidenedSource;
  std::unique_ptr<Reader> open() const override { return std::make_unique<WeightReader>(base()); }
};

class WeightedRows : public SourceOver {
 public:
  WeightedRows(const Source& rows, const Source& weights) : SourceOver(rows), weights_(weights) {}
  const Source* weights() const override { return &weights_; }

 private:
  const Source& weights_;
};

}  // namespace

std::unique_ptr<Source> make_weight_column(const Source& stored) {
  return std::make_unique<WeightColumn>(stored);
}

std::unique_ptr<Source> make_weighted(const Source& rows, const Source& weights) {
  return std::make_unique<WeightedRows>(rows, weights);
}

struct WeightTally::State {
  ExactSums total{1};
  WeightSummary mine{.least = std::numeric_limits<double>::infinity(), .greatest = 0};
};

WeightTally::WeightTally() : state_(std::make_unique<State>()) {}
WeightTally::~WeightTally() = default;

void WeightTally::add(std::uint64_t first_row, std::span<const double> weights) {
  WeightSummary& mine = state_->mine;
  double total = 0;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const double weight = weights[i];
    mine.hash += Random(std::bit_cast<std::uint64_t>(weight)).bits(first_row + i);
    if (weight == 0) continue;
    total += weight;
    ++mine.positive_rows;
    mine.least = std::min(mine.least, weight);
    if (weight < mine.greatest || (weight == mine.greatest && first_row + i > mine.heaviest_row)) continue;
    mine.greatest = weight;
    mine.heaviest_row = first_row + i;
  }
  state_->total.add(0, total);
}

WeightSummary WeightTally::reduce(Communicator& ranks) {
  state_->total.allreduce(ranks);
  WeightSummary all{.total = state_->total[0], .least = state_->mine.least, .greatest = 0};
  for (const WeightSummary& part : ranks.gather(state_->mine)) {
    all.hash += part.hash;
    all.positive_rows += part.positive_rows;
    all.least = std::min(all.least, part.least);
    if (part.greatest > all.greatest ||
        (part.greatest == all.greatest && part.heaviest_row < all.heaviest_row)) {
      all.greatest = part.greatest;
      all.heaviest_row = part.heaviest_row;
    }
  }
  if (all.positive_rows == 0) all.least = 0;
  return all;
}

}  // namespace mixtide::engine
