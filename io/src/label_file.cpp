#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_map>

#include <mixtide/engine/stall.hpp>
#include <mixtide/io/inputs.hpp>
#include <mixtide/io/label_codes.hpp>

#include "csv_table.hpp"
#include "format.hpp"
#include "text.hpp"
#include "text_arrays.hpp"
#include "text_numbers.hpp"

namespace mixtide::io {
namespace {

/// The first three are no likely label themselves, so they also head a file of one column.
constexpr std::array<std::string_view, 8> label_headings = {"label", "labels",  "class",      "target",
                                                            "y",     "speaker", "subject_id", "reference_id"};

/// Adds labels as a file spells them.
class LabelAdder {
 public:
  LabelAdder(const engine::Context& context, const std::filesystem::path& path, LabelCodes& codes)
      : context_(context), path_(path), codes_(codes) {
    watch();
  }

  /// `line` is 0 in an array.
  void add(std::string_view text, std::uint64_t line = 0) {
    if (text != latest_ || codes_.size() == 0) {
      latest_ = text;
      const auto found = spelled_.find(latest_);
      code_ = found != spelled_.end() ? found->second : learn(line);
    }
    codes_.add(code_);
    if (codes_.size() % (1 << 16) == 0) watch();
  }

 private:
  void watch() {
    context_.check_cancelled();
    vigil_.reset();
    vigil_.emplace([this] { return "reading " + path_.string(); });
  }

  LabelCodes::Code learn(std::uint64_t line) {
    const std::string place =
        line > 0 ? fmt::format("line {}", line) : fmt::format("item {} (counted from 0)", codes_.size());
    return naming(place, [&] {
      const std::string_view name = trimmed(latest_);
      if (name == "nan" || name == "NaN") throw Error("the label is NaN; give every row one");
      const LabelCodes::Code code = codes_.code_of(plain_label(name));
      if (spelled_.size() < 4096) spelled_.emplace(latest_, code);
      return code;
    });
  }

  const engine::Context& context_;
  const std::filesystem::path& path_;
  LabelCodes& codes_;
  std::optional<engine::Vigil> vigil_;
  std::unordered_map<std::string, LabelCodes::Code> spelled_;
  std::string latest_;
  LabelCodes::Code code_ = 0;
};

/// As CsvHeader spells it.
std::string heading_of(const std::string& name) {
  std::string heading = lower_case(name);
  std::ranges::replace_if(
      heading, [](char c) { return c == ' ' || c == '-'; }, '_');
  return heading;
}

CsvHeader header_of_one_label_column(const File& file) {
  CsvHeader header{.names = {"label"}};
  for_opening_lines(file, [&](std::string_view line, std::uint64_t number) {
    if (is_comment_line(line)) return true;
    for (const char separator : {'\t', ';', ','}) {
      CsvSplitter splitter(separator);
      if (!splitter.add_line(line) || splitter.cells().size() < 2) continue;
      header.separator = separator;
      if (!std::ranges::all_of(splitter.cells().begin() + 1, splitter.cells().end(),
                               [](const std::string& cell) { return cell.empty(); })) {
        throw Error(
            fmt::format("line {} has several cells, and no header calls a column `label`. Give one label a "
                        "line, or name the column as {}:COLUMN.",
                        number, file.path().filename().string()));
      }
    }
    return false;
  });
  return header;
}

void read_label_text(const File& file, const std::string& part, LabelAdder& labels) {
  refuse_archive(file);
  const std::string wanted = heading_of(part);
  const std::array<std::string_view, 1> given{wanted};
  const ColumnNames choices = part.empty() ? ColumnNames(label_headings) : ColumnNames(given);
  std::optional<CsvHeader> header = find_csv_header(file, [&](const CsvHeader& one) {
    if (!part.empty()) return one.has(choices);
    return one.separator != ' ' && one.has(one.names.size() > 1 ? choices : choices.first(3));
  });
  if (!header && !part.empty()) throw Error(fmt::format("no header names a column {}", excerpt(part)));
  if (!header) header = header_of_one_label_column(file);
  const std::size_t column = header->column(choices);
  read_csv_rows(file, *header, [&](CsvCells cells, std::uint64_t line) { labels.add(cells[column], line); });
}

/// Empty if the file leaves it open.
std::string usual_label_dataset(hid_t root) {
  for (const std::string_view name : label_headings) {
    if (hdf5::exists(root, std::string(name))) return std::string(name);
  }
  H5G_info_t group;
  hdf5::check(H5Gget_info(root, &group));
  if (group.nlinks != 1) return "";
  std::array<char, 1024> name{};
  hdf5::check(
      H5Lget_name_by_idx(root, ".", H5_INDEX_NAME, H5_ITER_INC, 0, name.data(), name.size(), H5P_DEFAULT));
  return H5Iget_type(hdf5::Handle(H5Oopen(root, name.data(), H5P_DEFAULT))) == H5I_DATASET ? name.data() : "";
}

/// False if they are an array of numbers; `part` may then name it.
bool read_spelled_labels(const std::filesystem::path& path, std::string& part, LabelAdder& labels) {
  const File file = open_data(path);
  const Format* format = format_of_contents(file);
  if (format == nullptr || format->like_a_list) {
    if (format_of_extension(path) != nullptr) return false;
    read_label_text(file, part, labels);
    return true;
  }
  const TextVisitor add = [&](std::string_view text) { labels.add(text); };
  if (format == format_named("npy")) return read_npy_texts(file, add);
  if (format != format_named("hdf5")) return false;
  const hdf5::Lock lock;
  const hdf5::Handle root = hdf5::open_file(path);
  if (part.empty()) part = usual_label_dataset(root);
  if (part.empty() || !hdf5::exists(root, part)) return false;
  const hdf5::Handle object(H5Oopen(root, part.c_str(), H5P_DEFAULT));
  return H5Iget_type(object) == H5I_DATASET && read_hdf5_texts(object, add);
}

template <class Number>
void read_label_numbers(const engine::Context& context, const Inputs& stored, LabelCodes& codes) {
  std::unordered_map<Number, LabelCodes::Code> known;
  const auto learn = [&](std::size_t entry, std::uint64_t item, Number number) {
    return naming(fmt::format("{}: item {} (counted from 0)", stored.describe(entry), item), [&] {
      if (!std::isfinite(number)) throw Error("the label is NaN or infinite; give every row one");
      if (std::fabs(number) >= 0x1p53)
        throw Error("the label has too many digits for a number; save them as strings");
      const bool whole = number == std::floor(number);
      return known[number] = codes.code_of(whole ? fmt::to_string(number + 0.0) : fmt::to_string(number));
    });
  };
  const std::unique_ptr<engine::Reader> reader = stored.open();
  std::vector<Number> numbers;
  for (std::size_t entry = 0; entry < stored.catalog().entries(); ++entry) {
    const std::uint64_t count = stored.catalog().entry_rows(entry).size();
    for (std::uint64_t first = 0; first < count; first += numbers.size()) {
      context.check_cancelled();
      const engine::Vigil vigil([&] { return "reading " + stored.describe(entry); });
      numbers.resize(std::min<std::uint64_t>(count - first, 1 << 16));
      reader->read(entry, {first, first + numbers.size()}, std::as_writable_bytes(std::span(numbers)));
      for (std::size_t i = 0; i < numbers.size(); ++i) {
        const auto found = known.find(numbers[i]);
        codes.add(found != known.end() ? found->second : learn(entry, first + i, numbers[i]));
      }
    }
  }
}

}  // namespace

std::optional<std::string> label_column_among(std::span<const std::string> names, const std::string& part) {
  const std::string wanted = heading_of(part);
  const std::array<std::string_view, 1> given{wanted};
  for (const std::string_view choice : part.empty() ? ColumnNames(label_headings) : ColumnNames(given)) {
    for (const std::string& name : names) {
      if (heading_of(name) == choice) return name;
    }
  }
  return std::nullopt;
}

void read_label_file(engine::Context& context, const std::filesystem::path& path, const std::string& part,
                     LabelCodes& codes) {
  std::string dataset = part;
  bool done = false;
  context.ranks().together([&] {
    LabelAdder labels(context, path, codes);
    done = naming(path, [&] { return read_spelled_labels(path, dataset, labels); });
  });
  if (done) return;
  const std::unique_ptr<Inputs> stored = scan_inputs(context, {.paths = {path}, .dataset = dataset});
  stored->require_rows();
  if (stored->catalog().columns() != 1) {
    throw Error(
        fmt::format("{} has {} columns, but labels are a 1-D array. Name another array as FILE:ARRAY; of "
                    "one-hot rows, save the argmax.",
                    stored->describe(0), stored->catalog().columns()));
  }
  context.ranks().together([&] {
    const engine::Budget::Plan plan = context.budget().plan(stored->needs(), 1);
    if (stored->catalog().type() == engine::ElementType::float32) {
      read_label_numbers<float>(context, *stored, codes);
    } else {
      read_label_numbers<double>(context, *stored, codes);
    }
  });
}

}  // namespace mixtide::io
