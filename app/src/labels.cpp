#include "labels.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <set>

#include <mixtide/engine/random.hpp>
#include <mixtide/io/label_codes.hpp>
#include <mixtide/io/skipped_rows.hpp>

#include "graph_call.hpp"

namespace mixtide::app {
namespace {

using io::LabelCodes;

constexpr std::size_t labels_at_once = 4096;

/// Calls `visit` with stretches of the stored codes.
template <class Visit>
void for_stored_codes(const LabelCodes& codes, engine::Range items, const Visit& visit) {
  std::array<LabelCodes::Code, labels_at_once> buffer{};
  for (std::uint64_t first = items.first; first < items.end; first += buffer.size()) {
    const std::span part = std::span(buffer).first(std::min<std::uint64_t>(buffer.size(), items.end - first));
    codes.read(first, part);
    visit(part);
  }
}

/// Whether the first label is a word that never comes again.
bool begins_with_heading(const LabelCodes& codes) {
  if (codes.size() < 2 || io::label_number(codes.names()[0])) return false;
  bool again = false;
  for_stored_codes(codes, {1, codes.size()},
                   [&](auto part) { again = again || std::ranges::count(part, 0) > 0; });
  return !again;
}

void warn_of_similar_labels(const engine::Context& context, const Labels& labels) {
  std::map<std::string, const std::string*> seen;
  for (const std::string& name : labels.names()) {
    std::string small = name;
    for (char& c : small) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    const auto [earlier, fresh] = seen.emplace(std::move(small), &name);
    if (fresh) continue;
    context.warn(fmt::format("{}: {} and {} differ only in letter case, and count as two labels",
                             labels.origin(), quoted_label(*earlier->second), quoted_label(name)));
    return;
  }
}

}  // namespace

std::string quoted_label(const std::string& name) {
  const std::string escaped = fmt::format("{:?}", name);
  return "'" + escaped.substr(1, escaped.size() - 2) + "'";
}

Labels::Labels(engine::Context& context, const std::filesystem::path& name, const io::Inputs& rows,
               const RunOptions& run)
    : catalog_(rows.catalog()), origin_(name.string()), codes_(std::make_unique<LabelCodes>(run.scratch)) {
  const std::size_t colon = origin_.rfind(':');
  std::error_code ignored;
  bool names_part = colon != std::string::npos && !std::filesystem::exists(name, ignored) &&
                    std::filesystem::exists(origin_.substr(0, colon), ignored);
  context.ranks().share(names_part);
  file_ = names_part ? origin_.substr(0, colon) : origin_;
  const std::string part = names_part ? origin_.substr(colon + 1) : "";
  io::read_label_file(context, file_, part, *codes_);
  bool among_rows = context.ranks().is_root() && rows.includes(file_);
  context.ranks().share(among_rows);
  if (among_rows) column_ = io::label_column_among(rows.column_names(), part);
  context.ranks().together([&] {
    keep_in_step(rows);
    sort_names();
  });
  warn_of_similar_labels(context, *this);
}

Labels::Labels(engine::Context& context, const io::Inputs& rows, const RunOptions& run)
    : catalog_(rows.catalog()),
      origin_("the list"),
      per_sample_(true),
      codes_(std::make_unique<LabelCodes>(run.scratch)) {
  context.ranks().together([&] {
    for (std::uint64_t sample = 0; sample < catalog_.samples(); ++sample) {
      try {
        codes_->add(codes_->code_of(rows.label(sample)));
      } catch (const Error& error) {
        throw Error(fmt::format("the list's row for {}: {}", rows.key(sample), error.what()));
      }
    }
    sort_names();
  });
  warn_of_similar_labels(context, *this);
}

Labels::Labels(engine::Context& context, const Array& array, const engine::Catalog& rows,
               const RunOptions& run)
    : catalog_(rows), origin_("the array"), names_(array.label_names), array_(array.labels) {
  engine::Communicator& ranks = context.ranks();
  if (ranks.sum(array.labels == nullptr && array.rows > 0 ? 1 : 0) > 0)
    throw UsageError("some ranks give Array::labels and others do not; all that have rows must");
  if (ranks.size() > 1 && std::ranges::count(ranks.gather(names_), names_) != ranks.size())
    throw UsageError("the ranks' Array::label_names differ; give all of them on every rank");
  if (std::set(names_.begin(), names_.end()).size() != names_.size() ||
      names_.size() > LabelCodes::most_names)
    throw UsageError(
        fmt::format("Array::label_names must be different, and at most {}", LabelCodes::most_names));
  const auto bound = static_cast<std::int32_t>(names_.empty() ? LabelCodes::most_names : names_.size());
  std::int32_t highest = 0;
  ranks.together([&] {
    for (std::uint64_t row = 0; row < array.rows; ++row) {
      highest = std::max(highest, array.labels[row]);
      if (array.labels[row] >= 0 && array.labels[row] < bound) continue;
      throw Error(fmt::format("the label of row {} of the array is {}, but must be from 0 to {}", row,
                              array.labels[row], bound - 1));
    }
  });
  const std::int64_t numbered = names_.empty() ? ranks.max(highest) + 1 : 0;
  for (std::int64_t label = 0; label < numbered; ++label) names_.push_back(std::to_string(label));
  if (array.local && ranks.size() > 1) gather_labels(context, array.rows, run);
}

Labels::~Labels() = default;

void Labels::gather_labels(engine::Context& context, std::uint64_t mine, const RunOptions& run) {
  engine::Communicator& ranks = context.ranks();
  codes_ = std::make_unique<LabelCodes>(run.scratch);
  label_of_code_.resize(names_.size());
  std::iota(label_of_code_.begin(), label_of_code_.end(), 0);
  const std::vector<std::uint64_t> counts = ranks.gather(mine);
  std::vector<LabelCodes::Code> piece;
  ranks.together([&] {
    for (int rank = 0; rank < ranks.size(); ++rank) {
      for (std::uint64_t first = 0; first < counts[rank]; first += piece.size()) {
        piece.resize(std::min<std::uint64_t>(counts[rank] - first, 1 << 18));
        if (rank == ranks.rank()) std::copy_n(array_ + first, piece.size(), piece.begin());
        ranks.broadcast(std::as_writable_bytes(std::span(piece)), rank);
        for (const LabelCodes::Code code : piece) codes_->add(code);
      }
    }
  });
  array_ = nullptr;
}

void Labels::keep_in_step(const io::Inputs& rows) {
  const std::span<const io::SkippedRows> gaps = io::skipped_rows(rows);
  const bool countable = std::ranges::all_of(gaps, &io::SkippedRows::counted);
  std::uint64_t all_rows = catalog_.rows();
  for (const io::SkippedRows& gap : gaps) all_rows += gap.rows;
  const std::uint64_t all_samples = catalog_.samples() + rows.skipped();

  for (const std::uint64_t heading : {0, 1}) {
    const std::uint64_t given = codes_->size() - heading;
    per_sample_ = given == catalog_.samples() || given == all_samples;
    if (!per_sample_ && given != catalog_.rows() && !(countable && given == all_rows)) continue;
    if (heading > 0 && !begins_with_heading(*codes_)) continue;
    shifts_ = {{0, heading}};
    if (given == (per_sample_ ? catalog_.samples() : catalog_.rows())) return;
    for (const io::SkippedRows& gap : gaps) {
      shifts_.emplace_back(per_sample_ ? gap.sample_place : gap.place,
                           shifts_.back().second + (per_sample_ ? gap.samples : gap.rows));
    }
    return;
  }
  throw Error(
      fmt::format("{} has {}, but the data has {}{} in {}. Give one label for each row or for each sample, "
                  "in the order of "
                  "the inputs, and before any --holdout or --subsample. Empty lines do not count; a header "
                  "should say `label`, "
                  "and other lines above the labels begin with #.",
                  origin_, counted(codes_->size(), "label"), counted(all_rows, "row"),
                  countable ? "" : " that could be counted", counted(all_samples, "sample")));
}

void Labels::sort_names() {
  const std::vector<std::string>& stored = codes_->names();
  const std::uint64_t items = per_sample_ ? catalog_.samples() : catalog_.rows();
  std::vector<char> used(stored.size());
  for (std::size_t i = 0; i < shifts_.size(); ++i) {
    const auto [first, shift] = shifts_[i];
    const std::uint64_t end = i + 1 < shifts_.size() ? shifts_[i + 1].first : items;
    for_stored_codes(*codes_, {first + shift, end + shift}, [&](auto part) {
      for (const LabelCodes::Code code : part) {
        used[code] = 1;
        hash_ = (hash_ + code + 1) * 0x9e3779b97f4a7c15 + (hash_ >> 32);
      }
    });
  }

  std::vector<std::pair<double, std::size_t>> order;
  bool numbers = true;
  for (std::size_t code = 0; code < stored.size(); ++code) {
    if (used[code] == 0) continue;
    const std::optional<double> number = io::label_number(stored[code]);
    numbers = numbers && number.has_value();
    order.emplace_back(number.value_or(0), code);
  }
  std::ranges::sort(order, [&](const auto& one, const auto& other) {
    return numbers && one.first != other.first ? one.first < other.first
                                               : stored[one.second] < stored[other.second];
  });
  label_of_code_.resize(stored.size());
  for (const auto& [number, code] : order) {
    label_of_code_[code] = static_cast<std::int32_t>(names_.size());
    names_.push_back(stored[code]);
    for (const char letter : stored[code])
      hash_ = engine::Random(hash_).bits(static_cast<unsigned char>(letter));
    hash_ = engine::Random(hash_).bits(code);
  }
}

std::vector<std::int32_t> Labels::places_among(std::span<const std::string> others) const {
  std::map<std::string, std::int32_t> places;
  for (std::size_t i = 0; i < others.size(); ++i) places[others[i]] = static_cast<std::int32_t>(i);
  for (std::size_t i = 0; i < others.size(); ++i) places.emplace(io::plain_label(others[i]), i);
  std::vector<std::int32_t> found;
  for (const std::string& name : names_) {
    const auto place = places.find(places.contains(name) ? name : io::plain_label(name));
    found.push_back(place != places.end() ? place->second : -1);
  }
  return found;
}

engine::Need Labels::need() const {
  return {"labels", (codes_ ? codes_->bytes() : 0) + names_.size() * 64 + shifts_.size() * 32,
          labels_at_once * 32};
}

std::int32_t Labels::of_sample(std::uint64_t sample) const {
  std::int32_t label = 0;
  read_items({&sample, 1}, {&label, 1});
  return label;
}

void Labels::read(std::span<const std::uint64_t> rows, std::span<std::int32_t> out) const {
  if (!per_sample_) {
    read_items(rows, out);
    return;
  }
  std::vector<std::uint64_t> samples;
  std::vector<std::ptrdiff_t> ends{0};
  for (auto row = rows.begin(); row != rows.end(); ends.push_back(row - rows.begin())) {
    samples.push_back(catalog_.sample_of_row(*row));
    row = std::lower_bound(row, rows.end(), catalog_.sample_rows(samples.back()).end);
  }
  std::vector<std::int32_t> labels(samples.size());
  read_items(samples, labels);
  for (std::size_t i = 0; i < labels.size(); ++i)
    std::fill(out.begin() + ends[i], out.begin() + ends[i + 1], labels[i]);
}

void Labels::read_items(std::span<const std::uint64_t> items, std::span<std::int32_t> out) const {
  if (array_ != nullptr) {
    for (std::size_t i = 0; i < items.size(); ++i) out[i] = array_[items[i]];
    return;
  }
  std::array<LabelCodes::Code, labels_at_once> codes;
  while (!items.empty()) {
    const auto next = std::ranges::upper_bound(shifts_, items[0], {}, &Shift::first);
    const std::uint64_t end =
        std::min(items[0] + codes.size(), next != shifts_.end() ? next->first : UINT64_MAX);
    const auto count = static_cast<std::size_t>(std::ranges::lower_bound(items, end) - items.begin());
    codes_->read(items[0] + next[-1].second, std::span(codes).first(items[count - 1] - items[0] + 1));
    for (std::size_t i = 0; i < count; ++i) out[i] = label_of_code_[codes[items[i] - items[0]]];
    items = items.subspan(count);
    out = out.subspan(count);
  }
}

}  // namespace mixtide::app
