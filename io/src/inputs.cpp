#include <mixtide/io/inputs.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <deque>

#include "array_reader.hpp"
#include "file_list.hpp"
#include "rounds.hpp"

namespace mixtide::io {
namespace {

namespace fs = std::filesystem;

/// What the formats' libraries keep once they have been used.
constexpr std::uint64_t library_bytes = 8 << 20;

/// Where a catalog entry is stored.
struct Entry {
  std::uint64_t offset = 0;
  std::uint32_t file = 0;
  std::uint32_t name = 0;
  std::uint32_t stamp = 0;
  Element element;
  std::uint8_t format = 0;
  bool stacked = false;
};

/// The arrays that one rank found in one round.
struct Findings {
  struct Array {
    ArrayHeader header;
    std::uint32_t file = 0;
    std::uint32_t stamp = 0;
    std::uint8_t format = 0;
  };
  std::vector<Array> arrays;
  StringTable names;

  void transfer(engine::Archive& archive) { archive(arrays, names); }
};

class FileInputs final : public Inputs {
 public:
  FileInputs(engine::Context& context, const InputSpec& spec) : spec_(spec), files_(context, spec) {
    in_rounds(context, "scan", files_.size(), 256, [&](engine::Range mine) {
      std::uint64_t round_bytes = 0;
      for (const Findings& findings : context.ranks().gather(read_headers(context, mine))) {
        round_bytes += findings.arrays.size() * sizeof(Findings::Array) + findings.names.bytes();
        for (std::size_t i = 0; i < findings.arrays.size(); ++i) add(findings.arrays[i], findings.names[i]);
      }
      exchange_bytes_ = std::max(exchange_bytes_, 4 * round_bytes);
      require_catalog_fits(context, catalog_bytes());
    });
    make_catalog();
    if (most_repeats_.value > 1) {
      context.warn(
          fmt::format("{}: its chunks span so many rows that a pass decodes each up to {} times; chunks "
                      "of whole rows would be faster",
                      describe(most_repeats_.entry), most_repeats_.value));
    }
  }

  const engine::Catalog& catalog() const override { return catalog_; }
  std::unique_ptr<engine::Reader> open() const override { return std::make_unique<Reader>(*this); }

  std::string describe(std::size_t entry) const override {
    return files_.path(entries_[entry].file).string() + array_suffix(entry);
  }

  std::string key(std::uint64_t sample) const override {
    const std::size_t entry = catalog_.entry_of_sample(sample);
    std::string text = files_.key(entries_[entry].file) + array_suffix(entry);
    if (entries_[entry].stacked) text += fmt::format("[{}]", sample - catalog_.entry_samples(entry).first);
    return text;
  }

  engine::Needs needs() const override {
    engine::Needs all{{"catalog", catalog_bytes()},
                      {"file readers", library_bytes, ArrayReader::buffer_bytes}};
    if (decoding_.value > 0) all.push_back({"decoding of " + describe(decoding_.entry), 0, decoding_.value});
    return all;
  }

  std::map<std::string, std::uint64_t> stored_types() const override {
    return count_samples([](const Entry& entry) { return entry.element.name(); });
  }
  std::map<std::string, std::uint64_t> formats() const override {
    return count_samples([](const Entry& entry) { return data_formats()[entry.format]->name; });
  }

  std::string label(std::uint64_t sample) const override {
    return std::string(files_.label(entries_[catalog_.entry_of_sample(sample)].file));
  }

  bool includes(const fs::path& file) const override {
    std::error_code ignored;
    if (!fs::is_regular_file(file, ignored)) return false;
    const auto same = [&](const fs::path& other) { return fs::equivalent(file, other, ignored); };
    for (std::size_t i = 0; i < files_.size(); ++i) {
      if (same(files_.path(i))) return true;
    }
    return std::ranges::any_of(spec_.paths, same);
  }

  void require_rows() const override {
    if (catalog_.rows() > 0) return;
    if (entries_.size() == 1) throw Error(fmt::format("no rows were found: {} is empty", describe(0)));
    throw Error(fmt::format("no rows were found in {}{}: all {} arrays are empty, from {} on",
                            spec_.paths[0].string(), spec_.paths.size() > 1 ? " or the other inputs" : "",
                            entries_.size(), describe(0)));
  }

  std::uint64_t fingerprint() const override {
    std::uint64_t hash = catalog_.columns();
    const auto mix = [&](auto bytes) { hash = XXH3_64bits_withSeed(bytes.data(), bytes.size(), hash); };
    for (std::size_t number = 0; number < entries_.size(); ++number) {
      const Entry& entry = entries_[number];
      const std::array<std::uint64_t, 3> figures{entry.stamp, catalog_.entry_samples(number).size(),
                                                 catalog_.sample_length(number)};
      mix(files_.path(entry.file).filename().native());
      mix(names_[entry.name]);
      mix(std::as_bytes(std::span(figures)));
    }
    return hash;
  }

 private:
  class Reader : public engine::Reader {
   public:
    explicit Reader(const FileInputs& inputs) : inputs_(inputs), array_(inputs.windows_) {}

    void read(std::size_t entry, engine::Range rows, std::span<std::byte> out) override {
      if (rows.size() == 0) return;
      try {
        if (entry_ != entry) {
          entry_.reset();
          inputs_.open_entry(entry, array_);
          entry_ = entry;
        }
        array_.read(rows, inputs_.catalog_.type(), out);
      } catch (const Error& error) {
        throw Error(inputs_.describe(entry) + ": " + error.what());
      }
    }

   private:
    const FileInputs& inputs_;
    ArrayReader array_;
    std::optional<std::size_t> entry_;
  };

  /// The largest of some figure, and the first entry that has it.
  struct Extreme {
    std::uint64_t value = 0;
    std::size_t entry = 0;

    void offer(std::uint64_t other, std::size_t at) {
      if (other > value) *this = {other, at};
    }
  };

  Findings read_headers(const engine::Context& context, engine::Range range) const {
    Findings findings;
    for (auto number = static_cast<std::uint32_t>(range.first); number < range.end; ++number) {
      context.check_cancelled();
      try {
        const File file(files_.path(number));
        const Format& format = identify(file, format_named(spec_.format));
        const auto index =
            static_cast<std::uint8_t>(std::ranges::find(data_formats(), &format) - data_formats().begin());
        format.scan(file, spec_.dataset, [&](const std::string& name, const ArrayHeader& header) {
          findings.arrays.push_back({header, number, file.stamp(), index});
          findings.names.add(name);
        });
      } catch (const Error& error) {
        throw Error(
            fmt::format("{}: {}{}", files_.path(number).string(), error.what(), files_.provenance(number)));
      }
    }
    return findings;
  }

  void add(const Findings::Array& array, std::string_view name) {
    const ArrayHeader& header = array.header;
    const std::size_t entry = entries_.size();
    entries_.push_back({header.offset, array.file, names_.add_unless_last(name), array.stamp, header.element,
                        array.format, header.stacked});
    try {
      catalog_.add(header.length, header.samples);
    } catch (const Error& error) {
      throw Error(fmt::format("with {}, {}", describe(entry), error.what()));
    }
    // Programs save a sample without rows in any width and type.
    if (header.rows() == 0) return width_of_empty_.offer(header.columns, entry);
    if (width_.value != 0 && header.columns != width_.value) {
      throw Error(fmt::format("{} has {} columns{}, but {} has {}; all samples need the same columns",
                              describe(entry), header.columns, files_.provenance(array.file),
                              describe(width_.entry), width_.value));
    }
    width_.offer(header.columns, entry);
    if (!header.element.fits_float32()) type_ = engine::ElementType::float64;
    if (header.offset != ArrayHeader::encoded) return;
    decoding_.offer(header.window_bytes() + header.decoder_bytes, entry);
    most_repeats_.offer(header.repeats, entry);
  }

  /// The width and the type are known only once all headers are read.
  void make_catalog() {
    engine::Catalog whole(width_.value != 0 ? width_.value : width_of_empty_.value, type_);
    whole.reserve(entries_.size());
    for (std::size_t entry = 0; entry < entries_.size(); ++entry) {
      whole.add(catalog_.sample_length(entry), catalog_.entry_samples(entry).size());
    }
    catalog_ = std::move(whole);
  }

  std::uint64_t catalog_bytes() const {
    return files_.bytes() + 2 * (names_.bytes() + catalog_.bytes()) + entries_.size() * sizeof(Entry) +
           exchange_bytes_;
  }

  std::string array_suffix(std::size_t entry) const {
    const std::string_view name = names_[entries_[entry].name];
    return spec_.dataset.find('*') == std::string::npos || name.empty() ? "" : fmt::format(":{}", name);
  }

  std::map<std::string, std::uint64_t> count_samples(std::string_view (*kind_of)(const Entry&)) const {
    std::map<std::string, std::uint64_t> counts;
    for (std::size_t entry = 0; entry < entries_.size(); ++entry) {
      counts[std::string(kind_of(entries_[entry]))] += catalog_.entry_samples(entry).size();
    }
    return counts;
  }

  void open_entry(std::size_t number, ArrayReader& reader) const {
    const Entry& entry = entries_[number];
    File file(files_.path(entry.file));
    if (file.stamp() != entry.stamp) refuse_changed_file();
    const ArrayHeader header{.samples = catalog_.entry_samples(number).size(),
                             .length = catalog_.sample_length(number),
                             .columns = catalog_.columns(),
                             .element = entry.element,
                             .stacked = entry.stacked,
                             .offset = entry.offset};
    reader.open(std::move(file), *data_formats()[entry.format], std::string(names_[entry.name]), header,
                number);
  }

  InputSpec spec_;
  FileList files_;
  StringTable names_;
  std::deque<Entry> entries_;
  engine::Catalog catalog_{1, engine::ElementType::float32};  ///< Counts rows alone until make_catalog().
  engine::ElementType type_ = engine::ElementType::float32;
  std::uint64_t exchange_bytes_ = 0;  ///< The copies of the largest round of findings on their way.
  Extreme width_;
  Extreme width_of_empty_;
  Extreme decoding_;
  Extreme most_repeats_;
  mutable WindowCache windows_;
};

}  // namespace

std::unique_ptr<Inputs> scan_inputs(engine::Context& context, const InputSpec& spec) {
  const std::vector<std::string> known = input_formats();
  if (!spec.format.empty() && std::ranges::count(known, spec.format) == 0) {
    throw UsageError(
        fmt::format("--format {} is unknown; choose from {}", spec.format, fmt::join(known, ", ")));
  }
  if (spec.paths.empty()) throw UsageError("no input is given");
  std::unique_ptr<Inputs> inputs;
  context.ranks().together([&] { inputs = std::make_unique<FileInputs>(context, spec); });
  return inputs;
}

}  // namespace mixtide::io
