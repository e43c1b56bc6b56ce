#include <mixtide/engine/view.hpp>

#include <algorithm>
#include <numeric>

#include <mixtide/engine/checked_read.hpp>
#include <mixtide/engine/row_picker.hpp>

namespace mixtide::engine {
namespace {

class ViewReader : public CheckedReader {
 public:
  static constexpr std::size_t rows_at_once = 4096;

  /// Picks the view's rows from its base, or from the weights of that.
  ViewReader(const View& view, const Catalog& catalog, const Source& from,
             std::span<const std::size_t> columns)
      : view_(view), catalog_(catalog), picker_(from, columns) {}

  static std::uint64_t bytes(const Source& from) {
    return RowPicker::bytes(from.catalog()) + 2 * rows_at_once * sizeof(std::uint64_t);
  }

  void read(std::size_t entry, Range rows, std::span<std::byte> out) override {
    const std::size_t row_bytes = catalog_.row_bytes();
    const std::uint64_t first = catalog_.entry_rows(entry).first + rows.first;
    for (std::uint64_t done = 0; done < rows.size(); done += numbers_.size()) {
      numbers_.resize(std::min(rows.size() - done, rows_at_once));
      std::iota(numbers_.begin(), numbers_.end(), first + done);
      view_.to_base(numbers_);
      picker_.read(numbers_, out.subspan(done * row_bytes, numbers_.size() * row_bytes));
    }
  }

 private:
  const View& view_;
  const Catalog& catalog_;
  RowPicker picker_;
  std::vector<std::uint64_t> numbers_;
};

/// The weights of a view's rows, as one sample.
class ViewWeights : public Source {
 public:
  explicit ViewWeights(View view)
      : view_(std::move(view)), all_(*view_.base().weights()), catalog_(1, ElementType::float64) {
    catalog_.add(view_.catalog().rows());
  }

  const Catalog& catalog() const override { return catalog_; }
  std::unique_ptr<Reader> open() const override {
    return std::make_unique<ViewReader>(view_, catalog_, all_, std::span(&column_, 1));
  }
  std::string describe(std::size_t /*entry*/) const override { return all_.describe(0); }
  std::string key(std::uint64_t /*sample*/) const override { return all_.key(0); }
  Needs needs() const override {
    Needs needs = all_.needs();
    needs.push_back({"view", 0, ViewReader::bytes(all_)});
    return needs;
  }

 private:
  View view_;
  const Source& all_;
  Catalog catalog_;
  std::size_t column_ = 0;
};

}  // namespace

/// One narrowing of a wider view. Each of its entries stands for neighbouring samples of one entry there.
class View::Layer {
 public:
  struct Origin {
    std::uint64_t row = 0;  ///< Where the entry begins in the wider view.
    std::uint32_t sample = 0;
    std::uint32_t stratum = 0;
    std::uint64_t stratum_row = 0;  ///< The same place among the rows that its Choice numbers.
    std::uint64_t chosen_before = 0;
  };

  /// Without choices, its samples keep all their rows.
  Layer(const Catalog& wider, std::vector<Choice> choices, std::uint64_t most_samples)
      : catalog_(wider.columns(), wider.type()), choices_(std::move(choices)) {
    catalog_.reserve(most_samples);
    origins_.reserve(most_samples);
  }

  void add(const Origin& origin, std::uint64_t length, std::uint64_t samples = 1) {
    origins_.push_back(origin);
    catalog_.add(length, samples);
  }

  const Catalog& catalog() const { return catalog_; }
  const Choice& choice(std::uint32_t stratum) const { return choices_[stratum]; }
  std::uint64_t bytes() const {
    return catalog_.bytes() + origins_.capacity() * sizeof(Origin) + choices_.capacity() * sizeof(Choice);
  }

  std::uint64_t wider_sample(std::uint64_t sample) const {
    const std::size_t entry = catalog_.entry_of_sample(sample);
    return origins_[entry].sample + sample - catalog_.entry_samples(entry).first;
  }

  void to_wider(std::span<std::uint64_t> rows) const {
    while (!rows.empty()) {
      const std::size_t entry = catalog_.entry_of_row(rows[0]);
      const Range held = catalog_.entry_rows(entry);
      const Origin& origin = origins_[entry];
      const std::span part(rows.begin(), std::ranges::lower_bound(rows, held.end));
      for (std::uint64_t& row : part) row += origin.chosen_before - held.first;
      if (!choices_.empty()) choices_[origin.stratum].find(part);
      for (std::uint64_t& row : part) row += origin.row - origin.stratum_row;
      rows = rows.subspan(part.size());
    }
  }

  std::uint64_t rows_before(std::uint64_t wider_row) const {
    const auto next = std::ranges::upper_bound(origins_, wider_row, {}, &Origin::row);
    if (next == origins_.begin()) return 0;
    const Origin& origin = next[-1];
    const Range held = catalog_.entry_rows(static_cast<std::size_t>(next - origins_.begin()) - 1);
    const std::uint64_t into = wider_row - origin.row;
    if (choices_.empty()) return held.first + std::min(into, held.size());
    return held.first + choices_[origin.stratum].before(origin.stratum_row + into) - origin.chosen_before;
  }

 private:
  Catalog catalog_;
  std::vector<Choice> choices_;
  std::vector<Origin> origins_;
};

View::View(const Source& base, std::vector<std::size_t> columns) : base_(&base) {
  const Catalog& whole = base.catalog();
  if (columns.empty()) {
    columns.resize(whole.columns());
    std::iota(columns.begin(), columns.end(), 0);
  }
  auto catalog = std::make_shared<Catalog>(columns.size(), whole.type());
  catalog->reserve(whole.entries());
  for (std::size_t entry = 0; entry < whole.entries(); ++entry) {
    const std::uint64_t samples = whole.entry_samples(entry).size();
    if (samples > 0) catalog->add(whole.sample_length(entry), samples);
  }
  catalog_ = std::move(catalog);
  columns_ = std::make_shared<const std::vector<std::size_t>>(std::move(columns));
  follow_weights();
}

void View::follow_weights() {
  weights_ = nullptr;
  if (base_->weights() != nullptr) weights_ = std::make_shared<const ViewWeights>(*this);
}

View View::with(std::shared_ptr<const Layer> layer) const {
  View view = *this;
  view.catalog_ = {layer, &layer->catalog()};
  view.layers_.push_back(std::move(layer));
  view.follow_weights();
  return view;
}

View View::with_samples(std::span<const std::uint64_t> samples) const {
  const Catalog& wider = catalog();
  auto layer = std::make_shared<Layer>(wider, std::vector<Choice>(), samples.size());
  while (!samples.empty()) {
    const std::size_t entry = wider.entry_of_sample(samples[0]);
    const std::size_t most = std::min(samples.size(), wider.entry_samples(entry).end - samples[0]);
    std::size_t count = 1;
    while (count < most && samples[count] == samples[0] + count) ++count;
    layer->add({wider.sample_rows(samples[0]).first, static_cast<std::uint32_t>(samples[0])},
               wider.sample_length(entry), count);
    samples = samples.subspan(count);
  }
  return with(std::move(layer));
}

View View::with_rows(std::vector<Choice> choices, std::span<const std::uint32_t> strata) const {
  const Catalog& wider = catalog();
  std::vector<std::uint64_t> passed(choices.size());
  std::vector<std::uint64_t> chosen(choices.size());
  auto layer = std::make_shared<Layer>(wider, std::move(choices), wider.samples());
  for (std::uint32_t sample = 0; sample < wider.samples(); ++sample) {
    const std::uint32_t stratum = strata.empty() ? 0 : strata[sample];
    const Range rows = wider.sample_rows(sample);
    const Layer::Origin origin{rows.first, sample, stratum, passed[stratum], chosen[stratum]};
    passed[stratum] += rows.size();
    chosen[stratum] = layer->choice(stratum).before(passed[stratum]);
    layer->add(origin, chosen[stratum] - origin.chosen_before);
  }
  return with(std::move(layer));
}

std::uint64_t View::base_sample(std::uint64_t sample) const {
  for (auto layer = layers_.rbegin(); layer != layers_.rend(); ++layer)
    sample = (*layer)->wider_sample(sample);
  return sample;
}

void View::to_base(std::span<std::uint64_t> rows) const {
  for (auto layer = layers_.rbegin(); layer != layers_.rend(); ++layer) (*layer)->to_wider(rows);
}

Range View::rows_within(Range base_rows) const {
  Range rows = base_rows;
  for (const auto& layer : layers_) rows = {layer->rows_before(rows.first), layer->rows_before(rows.end)};
  return rows;
}

std::uint64_t View::bytes() const {
  std::uint64_t bytes = columns_->size() * sizeof(std::size_t) + (layers_.empty() ? catalog_->bytes() : 0);
  for (const auto& layer : layers_) bytes += layer->bytes();
  return bytes;
}

std::unique_ptr<Reader> View::open() const {
  return std::make_unique<ViewReader>(*this, *catalog_, *base_, *columns_);
}

std::string View::describe(std::size_t entry) const {
  return base_->describe(base_->catalog().entry_of_sample(base_sample(catalog_->entry_samples(entry).first)));
}

Needs View::needs() const {
  Needs needs = base_->needs();
  needs.push_back({"view", bytes(), ViewReader::bytes(*base_)});
  return needs;
}

std::optional<Range> View::local_rows() const {
  const std::optional<Range> local = base_->local_rows();
  return local ? std::optional(rows_within(*local)) : std::nullopt;
}

}  // namespace mixtide::engine
