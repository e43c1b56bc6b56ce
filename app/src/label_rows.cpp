#include "label_rows.hpp"

#include <algorithm>
#include <numeric>

#include <mixtide/engine/checked_read.hpp>
#include <mixtide/engine/row_picker.hpp>

namespace mixtide::app {
namespace {

constexpr std::uint64_t searched_rows = 4096;

const engine::Source& rows_of_part(const Data& data, Part part) {
  const std::optional<engine::View>& holdout = data.parts().holdout;
  return part == Part::holdout && holdout ? *holdout : data.source();
}

std::uint64_t stretches_for(const Data& data, Part part) {
  const std::uint64_t most = std::max<std::uint64_t>((1 << 18) / data.labels()->names().size(), 16);
  return std::min(most, rows_of_part(data, part).catalog().rows() / searched_rows + 1);
}

/// Calls `visit` with each row of the range and its label.
template <class Visit>
void for_labelled_rows(const Data& data, Part part, engine::Range rows, const Visit& visit) {
  std::vector<std::int32_t> labels;
  for (std::uint64_t first = rows.first; first < rows.end; first += labels.size()) {
    labels.resize(std::min(searched_rows, rows.end - first));
    data.read_labels(first, labels, part);
    for (std::size_t i = 0; i < labels.size(); ++i) visit(first + i, static_cast<std::size_t>(labels[i]));
  }
}

}  // namespace

/// Searches the labels from where it last stopped, or from the stretch that has the wanted row.
class LabelIndex::Cursor : public engine::CheckedReader {
 public:
  Cursor(const LabelIndex& index, std::size_t label, const engine::Source& from)
      : index_(index),
        label_(label),
        columns_(from.catalog().columns()),
        picker_(from, numbered(columns_)),
        row_bytes_(from.catalog().row_bytes()) {}

  static std::uint64_t bytes(const engine::Source& from) {
    return engine::RowPicker::bytes(from.catalog()) + (from.catalog().columns() + 3 * searched_rows) * 8;
  }

  void read(std::size_t /*entry*/, engine::Range rows, std::span<std::byte> out) override {
    while (rows.size() > 0) {
      search_for(rows.first);
      const std::uint64_t count = std::min(rows.end, before_ + found_.size()) - rows.first;
      picker_.read(std::span(found_).subspan(rows.first - before_, count), out.first(count * row_bytes_));
      out = out.subspan(count * row_bytes_);
      rows.first += count;
    }
  }

 private:
  static std::span<const std::size_t> numbered(std::vector<std::size_t>& columns) {
    std::iota(columns.begin(), columns.end(), 0);
    return columns;
  }

  void search_for(std::uint64_t wanted) {
    const std::span counts = index_.counts_of(label_);
    const auto stretch = std::ranges::upper_bound(counts, static_cast<std::int64_t>(wanted)) - 1;
    const std::uint64_t start = static_cast<std::uint64_t>(stretch - counts.begin()) * index_.stretch_rows_;
    if (wanted < before_ || next_ < start) {
      before_ = static_cast<std::uint64_t>(*stretch);
      next_ = start;
      found_.clear();
    }
    while (wanted >= before_ + found_.size()) {
      const engine::Range rows{next_, std::min(next_ + searched_rows, index_.all_.catalog().rows())};
      if (rows.size() == 0) throw Error("the labels have changed during the call");
      before_ += found_.size();
      found_.clear();
      for_labelled_rows(index_.data_, index_.part_, rows, [&](std::uint64_t row, std::size_t label) {
        if (label == label_) found_.push_back(row);
      });
      next_ = rows.end;
    }
  }

  const LabelIndex& index_;
  std::size_t label_;
  std::vector<std::size_t> columns_;
  engine::RowPicker picker_;
  std::size_t row_bytes_;
  std::uint64_t before_ = 0;          ///< How many of the label's rows come before those found.
  std::vector<std::uint64_t> found_;  ///< In the last search.
  std::uint64_t next_ = 0;            ///< Where that ended.
};

/// The label's rows of the part, or of its weights.
class LabelIndex::Rows : public engine::Source {
 public:
  Rows(const LabelIndex& index, std::size_t label, const engine::Source& from)
      : index_(index), label_(label), from_(from), catalog_(from.catalog().columns(), from.catalog().type()) {
    catalog_.add(index.rows(label));
    if (from.weights() != nullptr) weights_ = std::make_unique<Rows>(index, label, *from.weights());
    if (const std::optional<engine::Range> local = from.local_rows())
      local_ = engine::Range{index.rows_before(label, local->first), index.rows_before(label, local->end)};
  }

  const engine::Catalog& catalog() const override { return catalog_; }
  std::unique_ptr<engine::Reader> open() const override {
    return std::make_unique<Cursor>(index_, label_, from_);
  }
  std::string describe(std::size_t /*entry*/) const override { return index_.data_.name(); }
  std::string key(std::uint64_t /*sample*/) const override { return index_.data_.labels()->names()[label_]; }
  engine::Needs needs() const override {
    engine::Needs needs = from_.needs();
    needs.push_back(
        {"rows of a label", 0, Cursor::bytes(from_) + index_.data_.labels()->need().bytes_per_thread});
    return needs;
  }
  // Even the rows of an array are worth gathering once.
  bool worth_caching() const override { return true; }
  std::optional<engine::Range> local_rows() const override { return local_; }
  const Source* weights() const override { return weights_.get(); }

 private:
  const LabelIndex& index_;
  std::size_t label_;
  const engine::Source& from_;
  engine::Catalog catalog_;
  std::unique_ptr<Rows> weights_;
  std::optional<engine::Range> local_;
};

LabelIndex::LabelIndex(engine::Context& context, const Data& data, Part part)
    : data_(data),
      part_(part),
      all_(rows_of_part(data, part)),
      stretches_(stretches_for(data, part)),
      stretch_rows_(all_.catalog().rows() / stretches_ + 1),
      counts_(data.labels()->names().size() * (stretches_ + 1)) {
  engine::Communicator& ranks = context.ranks();
  ranks.together([&] {
    for (auto stretch = static_cast<std::uint64_t>(ranks.rank()); stretch < stretches_;
         stretch += ranks.size()) {
      context.check_cancelled();
      const std::uint64_t end = std::min((stretch + 1) * stretch_rows_, all_.catalog().rows());
      for_labelled_rows(data, part, {stretch * stretch_rows_, end},
                        [&](std::uint64_t /*row*/, std::size_t label) {
                          ++counts_[label * (stretches_ + 1) + stretch + 1];
                        });
    }
  });
  ranks.sum(counts_);
  for (std::size_t i = 0; i < counts_.size(); ++i) {
    if (i % (stretches_ + 1) > 0) counts_[i] += counts_[i - 1];
  }
}

std::uint64_t LabelIndex::bytes(const Data& data, Part part) {
  return data.labels()->names().size() * (stretches_for(data, part) + 1) * sizeof(std::int64_t);
}

std::unique_ptr<engine::Source> LabelIndex::source(std::size_t label) const {
  return std::make_unique<Rows>(*this, label, all_);
}

std::uint64_t LabelIndex::rows_before(std::size_t label, std::uint64_t row) const {
  const std::uint64_t stretch = row / stretch_rows_;
  auto count = static_cast<std::uint64_t>(counts_of(label)[stretch]);
  for_labelled_rows(data_, part_, {stretch * stretch_rows_, row},
                    [&](std::uint64_t /*row*/, std::size_t found) { count += found == label ? 1 : 0; });
  return count;
}

}  // namespace mixtide::app
