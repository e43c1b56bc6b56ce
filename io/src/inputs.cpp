#include <mixtide/io/inputs.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <deque>
#include <utility>

#include <mixtide/io/decoded_span.hpp>
#include <mixtide/io/skipped_rows.hpp>
#include <mixtide/limits.hpp>

#include "annexes.hpp"
#include "array_choice.hpp"
#include "array_reader.hpp"
#include "catalog_cache.hpp"
#include "front_end_record.hpp"
#include "header_scan.hpp"
#include "row_check.hpp"
#include "skipped.hpp"

namespace mixtide::io {
namespace {

namespace fs = std::filesystem;

/// What the formats' libraries keep once they have been used.
constexpr std::uint64_t library_bytes = 8 << 20;

/// After so many files on each, the ranks hear of progress and failures.
constexpr std::uint64_t round_files_per_rank = 256;

/// Where a catalog entry is stored: a whole array, or the samples between two that were skipped.
struct Entry {
  std::uint64_t offset = 0;  ///< ArrayHeader::offset if it is plain, or else ArrayHeader::position.
  std::uint32_t file = 0;
  std::uint32_t name = 0;
  std::uint32_t stamp = 0;
  std::uint32_t linked_stamp = 0;
  std::uint32_t first_sample = 0;
  std::uint32_t stored_samples = 0;
  std::uint16_t columns = 0;
  Element element;
  std::uint8_t format = 0;
  bool stacked : 1 = false;
  bool plain : 1 = false;
  bool linked : 1 = false;
};

static_assert(limits::columns <= UINT16_MAX && limits::samples <= UINT32_MAX);

/// The largest of some figure, and the first array that has it.
struct Extreme {
  std::uint64_t value = 0;
  Entry entry;

  void offer(std::uint64_t other, const Entry& at) {
    if (other > value) *this = {other, at};
  }
};

/// The samples that have rows of one width.
struct Width {
  std::uint64_t samples = 0;
  std::size_t first_entry = 0;
  engine::ElementType type = engine::ElementType::float32;
  Extreme decoding = {};
  Extreme window = {};  ///< Of the arrays whose windows cut their chunks, and so share the Band.
  Extreme band = {};
  std::uint64_t span = 0;   ///< See decoded_span().
  ArrayHeader widest = {};  ///< The one with that band.
};

class FileInputs final : public Inputs {
 public:
  FileInputs(engine::Context& context, const InputSpec& spec) : spec_(spec), files_(context, spec, retries_) {
    scan(context);
    make_catalog(context);
    retries_.warn(context);
    skipped_.finish(context, catalog_.samples());
    if (spec_.reads_rows && width_.band.value > 0) widen_band(context);
  }

  const engine::Catalog& catalog() const override { return catalog_; }
  std::unique_ptr<engine::Reader> open() const override { return std::make_unique<Reader>(*this); }

  std::string describe(std::size_t number) const override {
    const Entry& entry = entries_[number];
    const std::uint64_t samples = catalog_.entry_samples(number).size();
    return describe(entry, {entry.first_sample, entry.first_sample + samples});
  }

  std::string key(std::uint64_t sample) const override {
    const std::size_t number = catalog_.entry_of_sample(sample);
    const Entry& entry = entries_[number];
    if (data_formats()[entry.format]->keyed && !names_[entry.name].empty())
      return std::string(names_[entry.name]);
    std::string text = files_.key(entry.file) + array_suffix(entry);
    if (!entry.stacked) return text;
    return fmt::format("{}[{}]", text, entry.first_sample + sample - catalog_.entry_samples(number).first);
  }

  engine::Needs needs() const override {
    engine::Needs all{{"catalog", catalog_bytes()},
                      {"file readers", library_bytes, ArrayReader::buffer_bytes}};
    const Extreme& decoding = width_.decoding;
    if (decoding.value > 0 && spec_.reads_rows) {
      all.push_back({"decoding of " + describe(decoding.entry), width_.window.value, decoding.value});
    }
    return all;
  }

  std::map<std::string, std::uint64_t> stored_types() const override {
    return count_samples([](const Entry& entry) { return entry.element.name(); });
  }
  std::map<std::string, std::uint64_t> formats() const override {
    return count_samples([](const Entry& entry) { return data_formats()[entry.format]->name; });
  }

  std::vector<std::string> column_names() const override { return annexes_.column_names(catalog_.columns()); }

  std::string label(std::uint64_t sample) const override {
    return std::string(files_.label(entries_[catalog_.entry_of_sample(sample)].file));
  }

  std::vector<std::string> list_columns() const override { return files_.columns(); }
  std::string cell(std::uint64_t sample, std::string_view column) const override {
    return std::string(files_.cell(entries_[catalog_.entry_of_sample(sample)].file, column));
  }
  const std::string& front_end() const override { return front_end_.settings(); }

  bool includes(const fs::path& file) const override {
    std::error_code ignored;
    if (!fs::is_regular_file(file, ignored)) return false;
    const auto same = [&](const fs::path& other) { return fs::equivalent(file, other, ignored); };
    for (std::size_t i = 0; i < files_.size(); ++i) {
      if (same(files_.path(i))) return true;
    }
    for (std::size_t number = 0; number < entries_.size(); ++number) {
      const Entry& entry = entries_[number];
      const auto needs_file = data_formats()[entry.format]->needs_file;
      if (entry.linked && needs_file != nullptr && needs_file(place_of(number), file)) return true;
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
      const std::array<std::uint64_t, 6> figures{static_cast<std::uint64_t>(spec_.feature_axis),
                                                 entry.stamp,
                                                 entry.linked_stamp,
                                                 entry.first_sample,
                                                 catalog_.entry_samples(number).size(),
                                                 catalog_.sample_length(number)};
      mix(files_.name(entry.file));
      mix(files_.part(entry.file));
      mix(names_[entry.name]);
      mix(std::as_bytes(std::span(figures)));
    }
    return hash;
  }

  std::uint64_t skipped() const override { return skipped_.samples(); }
  const std::vector<SkippedSamples>& first_skipped() const override { return skipped_.first(); }
  std::span<const SkippedRows> gaps() const { return gaps_; }
  std::uint64_t span() const { return width_.span; }
  bool needs_decoding() const override { return decodes_; }
  void warn_of_retries(engine::Context& context) const override { retries_.warn(context); }

 private:
  class Reader : public engine::Reader {
   public:
    explicit Reader(const FileInputs& inputs) : inputs_(inputs), reader_(inputs.windows_, inputs.retries_) {}

    void read(std::size_t number, engine::Range rows, std::span<std::byte> out) override {
      if (rows.size() == 0) return;
      const Entry& entry = inputs_.entries_[number];
      // The parts of an array share what is open and decoded.
      const std::size_t array = std::size_t{entry.file} << 32 | entry.name;
      const std::uint64_t before = entry.first_sample * inputs_.catalog_.sample_length(number);
      try {
        reader_.read(
            array, [&] { return inputs_.place_of(number); }, {before + rows.first, before + rows.end},
            inputs_.catalog_.type(), out);
      } catch (const StorageError& error) {
        throw Error(inputs_.describe(entry) + ": " + error.what());
      } catch (const Error& error) {
        throw Error(inputs_.describe(entry) + ": " + error.what() +
                    skipping_advice(inputs_.spec_, inputs_.files_, entry.stored_samples));
      }
    }

   private:
    const FileInputs& inputs_;
    SteadyReader reader_;
  };

  void scan(engine::Context& context) {
    engine::Communicator& ranks = context.ranks();
    const engine::Stopwatch clock;
    CatalogCache cache(context, spec_, files_);
    for (engine::Range shard; shard.end < files_.size(); shard.first = shard.end) {
      Findings findings;
      if (ranks.is_root()) {
        shard.end = cache.shard_end(shard.first);
        findings = cache.load(shard.first);
      }
      ranks.share(shard.end);
      ranks.share(findings);
      findings =
          read_headers(context, HeaderScan(spec_, files_, retries_, std::move(findings)), shard, clock);
      const auto save = [&] { cache.save(shard.first, findings); };
      if (spec_.bad_samples == BadSamples::skip)
        check_rows(context, files_, retries_, needs(), findings, save);
      save();
      for (std::size_t array = 0; array < findings.arrays.size(); ++array) add(context, findings, array);
      make_room(context, findings);
    }
  }

  Findings read_headers(engine::Context& context, const HeaderScan& headers, engine::Range shard,
                        const engine::Stopwatch& clock) {
    const auto ranks = static_cast<std::uint64_t>(context.ranks().size());
    const auto rank = static_cast<std::uint64_t>(context.ranks().rank());
    Findings all;
    for (std::uint64_t done = shard.first; done < shard.end;) {
      const std::uint64_t count = std::min(shard.end - done, round_files_per_rank * ranks);
      Findings mine;
      context.ranks().together([&] {
        mine = headers.run(context, {done + count * rank / ranks, done + count * (rank + 1) / ranks});
      });
      for (const Findings& theirs : context.ranks().gather(std::move(mine))) all.append(theirs);
      make_room(context, all);
      done += count;
      context.progress({"scan", "files", done, files_.size(), clock.seconds()});
    }
    return all;
  }

  void make_room(const engine::Context& context, const Findings& findings) {
    findings_bytes_ = std::max(findings_bytes_, findings.bytes());
    require_catalog_fits(context, catalog_bytes());
  }

  void add(const engine::Context& context, const Findings& findings, std::size_t number) {
    const Findings::Array& array = findings.arrays[number];
    const ArrayHeader& header = array.header;
    const bool plain = header.offset != ArrayHeader::encoded;
    const Entry whole{.offset = plain ? header.offset : header.position,
                      .file = array.file,
                      .name = names_.add_unless_last(findings.names[number]),
                      .stamp = array.stamp,
                      .linked_stamp = header.linked_stamp,
                      .stored_samples = static_cast<std::uint32_t>(header.samples),
                      .columns = static_cast<std::uint16_t>(header.columns),
                      .element = header.element,
                      .format = array.format,
                      .stacked = header.stacked,
                      .plain = plain,
                      .linked = header.linked};
    annexes_.add(context, array.file, findings.annex(number), header.columns,
                 [&] { return describe(whole); });
    std::uint64_t next = 0;
    // The cache also brings flaws that this job was not asked to look for.
    if (array.rejected || spec_.bad_samples == BadSamples::skip) {
      for (const Findings::Flaw& flaw : findings.flaws_of(number)) {
        if (next < flaw.samples.first) keep(whole, header, {next, flaw.samples.first});
        skip(context, whole, flaw.samples, flaw.reason);
        gaps_.push_back({catalog_.rows(), array.rejected ? 0 : flaw.samples.size() * header.length,
                         !array.rejected, catalog_.samples(), flaw.samples.size()});
        next = flaw.samples.end;
      }
    }
    if (next == 0 || next < header.samples) keep(whole, header, {next, header.samples});
  }

  void keep(Entry entry, const ArrayHeader& header, engine::Range samples) {
    entry.first_sample = static_cast<std::uint32_t>(samples.first);
    try {
      catalog_.add(header.length, samples.size());
    } catch (const Error& error) {
      throw Error(fmt::format("with {}, {}", describe(entry), error.what()));
    }
    entries_.push_back(entry);
    decodes_ = decodes_ || (header.rows() > 0 && header.offset == ArrayHeader::encoded);
    if (!front_end_.knows(header.front_end)) {
      const fs::path path = files_.path(entry.file);
      retries_.run([&] { return path.string(); },
                   [&](bool /*again*/) { front_end_.add(header.front_end, path); });
    }
    // Programs save a sample without rows in any width and type.
    if (header.rows() == 0) return width_of_empty_.offer(header.columns, entry);
    if (spec_.bad_samples == BadSamples::fail && !widths_.empty() && !widths_.contains(header.columns)) {
      const Entry& first = entries_[widths_.begin()->second.first_entry];
      throw Error(fmt::format("{} has {} columns{}, but {} has {}; all samples need the same columns{}",
                              describe(entry), header.columns, files_.provenance(entry.file), describe(first),
                              first.columns, skipping_advice(spec_, files_)));
    }
    Width& width =
        widths_.try_emplace(header.columns, Width{.first_entry = entries_.size() - 1}).first->second;
    width.samples += samples.size();
    if (!header.element.fits_float32()) width.type = engine::ElementType::float64;
    if (header.offset == ArrayHeader::encoded)
      width.span = std::max(width.span, header.repeats == 1 ? header.window_bytes() : header.band_bytes());
    if (header.repeats == 1) return width.decoding.offer(header.decoding_bytes(), entry);
    width.decoding.offer(header.decoder_bytes, entry);
    width.window.offer(header.window_bytes(), entry);
    if (header.band_bytes() > width.band.value) width.widest = header;
    width.band.offer(header.band_bytes(), entry);
  }

  /// The plan provides for a band of 32 MiB. What it leaves goes to a larger one before the block cache.
  void widen_band(const engine::Context& context) {
    const std::uint64_t least = width_.window.value;
    const auto set_capacity = [this, least](std::uint64_t more) {
      windows_.band().set_capacity(least + more);
    };
    band_memory_ = context.budget().lend("whole chunks of " + describe(width_.band.entry),
                                         std::max(width_.band.value, least) - least, set_capacity);
    set_capacity(band_memory_.bytes());
    ArrayHeader header = width_.widest;
    header.limit_windows(windows_.band().capacity());
    if (header.repeats == 1) return;
    context.warn(
        fmt::format("{}: its chunks span {} of rows, so within this --memory a pass decodes each {} times or "
                    "more; more memory, or chunks of whole rows, would be faster",
                    describe(width_.band.entry), engine::format_bytes(width_.band.value), header.repeats));
  }

  void skip(const engine::Context& context, const Entry& entry, engine::Range samples,
            const std::string& reason) {
    skipped_.add(context, samples.size(), [&] {
      return SkippedSamples{describe(entry, samples), reason + files_.provenance(entry.file)};
    });
  }

  /// The width and the type are known only once all headers are read. Of equally common widths, the first
  /// wins.
  void make_catalog(const engine::Context& context) {
    std::size_t columns = width_of_empty_.value;
    for (const auto& [number, width] : widths_) {
      if (std::pair(width.samples, width_.first_entry) <= std::pair(width_.samples, width.first_entry))
        continue;
      columns = number;
      width_ = width;
    }
    engine::Catalog whole(columns, width_.type);
    whole.reserve(entries_.size());
    const std::vector<SkippedRows> flawed = std::exchange(gaps_, {});
    auto gap = flawed.begin();
    const auto move_gaps = [&](std::uint64_t up_to) {
      for (; gap != flawed.end() && gap->sample_place <= up_to; ++gap)
        gaps_.push_back({whole.rows(), gap->rows, gap->counted, whole.samples(), gap->samples});
    };
    for (std::size_t number = 0; number < entries_.size(); ++number) {
      move_gaps(catalog_.entry_samples(number).first);
      const Entry entry = entries_[number];
      const std::uint64_t samples = catalog_.entry_samples(number).size();
      if (entry.columns == columns || catalog_.entry_rows(number).size() == 0) {
        entries_[whole.entries()] = entry;
        whole.add(catalog_.sample_length(number), samples);
      } else {
        skip(context, entry, {entry.first_sample, entry.first_sample + samples},
             fmt::format("it has {} columns, but most samples have {}", entry.columns, columns));
        gaps_.push_back({whole.rows(), catalog_.entry_rows(number).size(), true, whole.samples(), samples});
      }
    }
    move_gaps(catalog_.samples());
    entries_.resize(whole.entries());
    catalog_ = std::move(whole);
  }

  std::uint64_t catalog_bytes() const {
    return files_.bytes() + 2 * (names_.bytes() + catalog_.bytes()) + entries_.size() * sizeof(Entry) +
           annexes_.bytes() + findings_bytes_ + 2 * gaps_.capacity() * sizeof(SkippedRows);
  }

  std::string describe(const Entry& entry) const {
    return files_.path(entry.file).string().append(files_.part(entry.file)) + array_suffix(entry);
  }

  /// Names some samples of an array as NumPy would.
  std::string describe(const Entry& entry, engine::Range samples) const {
    if (samples.size() == entry.stored_samples) return describe(entry);
    if (samples.size() == 1) return fmt::format("{}[{}]", describe(entry), samples.first);
    return fmt::format("{}[{}:{}]", describe(entry), samples.first, samples.end);
  }

  std::string array_suffix(const Entry& entry) const {
    const std::string_view name = names_[entry.name];
    const bool several = is_pattern(spec_.dataset) || data_formats()[entry.format]->keyed;
    return !several || name.empty() ? "" : fmt::format(":{}", name);
  }

  std::map<std::string, std::uint64_t> count_samples(std::string_view (*kind_of)(const Entry&)) const {
    std::map<std::string, std::uint64_t> counts;
    for (std::size_t entry = 0; entry < entries_.size(); ++entry) {
      counts[std::string(kind_of(entries_[entry]))] += catalog_.entry_samples(entry).size();
    }
    return counts;
  }

  ArrayPlace place_of(std::size_t number) const {
    const Entry& entry = entries_[number];
    const std::span<const std::byte> index = annexes_.index(entry.file);
    return {files_.path(entry.file),
            entry.stamp,
            data_formats()[entry.format],
            std::string(names_[entry.name]),
            {.samples = entry.stored_samples,
             .length = catalog_.sample_length(number),
             .columns = catalog_.columns(),
             .element = entry.element,
             .stacked = entry.stacked,
             .linked_stamp = entry.linked_stamp,
             .offset = entry.plain ? entry.offset : ArrayHeader::encoded,
             .position = entry.offset},
            files_.selection(entry.file),
            {index.begin(), index.end()}};
  }

  InputSpec spec_;
  mutable Retries retries_;
  FileList files_;
  StringTable names_;
  std::deque<Entry> entries_;
  engine::Catalog catalog_{1, engine::ElementType::float32};  ///< Counts rows alone until make_catalog().
  std::uint64_t findings_bytes_ = 0;                          ///< The most that one shard's have taken.
  std::map<std::size_t, Width> widths_;
  Width width_;  ///< The one that make_catalog() chose.
  Extreme width_of_empty_;
  FrontEndRecord front_end_;
  Skipped skipped_;
  std::vector<SkippedRows> gaps_;
  Annexes annexes_;
  bool decodes_ = false;
  mutable WindowCache windows_;
  engine::Budget::Reservation band_memory_;
};

}  // namespace

std::span<const SkippedRows> skipped_rows(const Inputs& inputs) {
  return dynamic_cast<const FileInputs&>(inputs).gaps();
}

std::uint64_t decoded_span(const Inputs& inputs) { return dynamic_cast<const FileInputs&>(inputs).span(); }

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
