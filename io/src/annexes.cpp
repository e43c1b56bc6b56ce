#include "annexes.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "text.hpp"
#include "text_numbers.hpp"

namespace mixtide::io {

void Annexes::add(const engine::Context& context, std::uint32_t file, Annex annex, std::uint64_t columns,
                  const std::function<std::string()>& describe) {
  if (!annex.index.empty()) {
    indexed_files_.push_back(file);
    indexes_.add({reinterpret_cast<const char*>(annex.index.data()), annex.index.size()});
  }
  const auto is_news = [](const std::string& text, std::vector<std::string>& said) {
    constexpr std::size_t most = 10;
    if (text.empty() || said.size() == most || std::ranges::count(said, text) > 0) return false;
    said.push_back(text);
    return true;
  };
  if (is_news(annex.remark, remarks_)) context.note(fmt::format("{}: {}", describe(), annex.remark));
  if (is_news(annex.doubt, doubts_)) context.warn(fmt::format("{}: {}", describe(), annex.doubt));
  if (columns == 0 || annex.column_names.size() != columns) return;
  Names named{std::move(annex.column_names), describe()};
  const auto first = std::ranges::find(names_, columns, [](const Names& one) { return one.names.size(); });
  if (first == names_.end()) {
    names_.push_back(std::move(named));
  } else if (first->names != named.names) {
    compare(context, *first, named);
  }
}

void Annexes::compare(const engine::Context& context, const Names& first, const Names& other) {
  const auto folded = [](std::vector<std::string> names) {
    for (std::string& name : names) name = lower_case(std::move(name));
    return names;
  };
  std::vector<std::string> ours = folded(first.names);
  std::vector<std::string> theirs = folded(other.names);
  const auto column = static_cast<std::size_t>(std::ranges::mismatch(ours, theirs).in1 - ours.begin());
  if (column == ours.size()) return;
  const std::string difference =
      fmt::format("column {} (counted from 0) is {} in {}, but {} in {}", column,
                  excerpt(other.names[column]), other.source, excerpt(first.names[column]), first.source);
  std::ranges::sort(ours);
  std::ranges::sort(theirs);
  if (ours == theirs) throw Error(difference + "; save the columns of all files in the same order");
  if (!std::exchange(warned_, true)) context.warn(difference + "; columns are matched by their places");
}

std::vector<std::string> Annexes::column_names(std::uint64_t columns) const {
  const auto found = std::ranges::find(names_, columns, [](const Names& one) { return one.names.size(); });
  return found == names_.end() ? std::vector<std::string>() : found->names;
}

std::span<const std::byte> Annexes::index(std::uint32_t file) const {
  const auto found = std::ranges::lower_bound(indexed_files_, file);
  if (found == indexed_files_.end() || *found != file) return {};
  const std::string_view bytes = indexes_[static_cast<std::size_t>(found - indexed_files_.begin())];
  return std::as_bytes(std::span(bytes));
}

}  // namespace mixtide::io
