#include "page.hpp"

#include <fmt/format.h>

#include <fstream>

namespace mixtide::io::report {
namespace {

constexpr std::string_view generator_tag = R"(<meta name="generator" content="mixtide )";

Html entry_pairs(std::span<const ReportEntry> entries) {
  Html pairs;
  for (const ReportEntry& entry : entries) {
    pairs += element("div", element("dt", entry.name) + element("dd", entry.value));
  }
  return pairs;
}

}  // namespace

std::string page(const Heading& heading, const Html& sections) {
  const std::string& title = heading.title.empty() ? heading.kind : heading.title;
  const Html header = element("header", element(R"(p class="kind")", heading.kind) + element("h1", title) +
                                            element(R"(dl class="facts")", entry_pairs(heading.facts)));
  return fmt::format(
      R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
{}{}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta name="format-version" content="1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
{}
<style>{}</style>
</head>
<body class="mixtide">
{}
</body>
</html>
)",
      generator_tag, heading.command, element("title", title + " \u00b7 mixtide").source, style_sheet,
      element("main", header + sections + element("footer", "mixtide " + heading.version)).source);
}

Html section(std::string_view title, const Html& content) {
  if (content.source.empty()) return {};
  return Html{"\n"} + element("section", element("h2", title) + content);
}

Html columns(const Html& cards) {
  return cards.source.empty() ? cards : element(R"(div class="columns")", cards);
}

Html card(std::string_view title, std::string_view remark, const Html& content) {
  Html inside;
  if (!title.empty()) inside += element("h3", title);
  if (!remark.empty()) inside += element(R"(p class="remark")", remark);
  return Html{"\n"} + element(R"(div class="card")", inside + content);
}

Html tile(std::string_view name, std::string_view value, std::string_view remark, bool leading) {
  return element(leading ? R"(div class="tile leading")" : R"(div class="tile")",
                 element("span", name) + element("b", value) + element("small", remark));
}

Html tile_row(const Html& tiles) { return element(R"(div class="tiles")", tiles); }

Html notice(std::string_view sentence) { return element(R"(p class="notice")", sentence); }

Html entry_list(std::span<const ReportEntry> entries) {
  return element(R"(dl class="entries")", entry_pairs(entries));
}

}  // namespace mixtide::io::report

std::string mixtide::io::command_of_report(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return "";
  std::string head(256, '\0');
  std::ifstream(path).read(head.data(), static_cast<std::streamsize>(head.size()));
  const std::size_t tag = head.find(report::generator_tag);
  if (tag == std::string::npos) return "";
  const std::size_t first = tag + report::generator_tag.size();
  return head.substr(first, head.find('"', first) - first);
}
