#include <mixtide/io/bob_files.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include <mixtide/engine/stall.hpp>

#include "bob_format.hpp"
#include "csv_table.hpp"
#include "file_list.hpp"
#include "model_datasets.hpp"

namespace mixtide::io {
namespace {

namespace fs = std::filesystem;

/// The models that an enrolment list names, in the order of their first rows.
struct Enrolled {
  StringTable names;
  StringTable subjects;

  void read(const File& list) {
    constexpr std::array<std::string_view, 2> ids = {"template_id", "reference_id"};
    constexpr std::array<std::string_view, 4> labels = {"subject_id", "speaker", "reference_id", "label"};
    const std::optional<CsvHeader> header = find_csv_header(list, std::vector<ColumnNames>{labels});
    if (!header) throw Error("it has no header with a column named subject_id, speaker or reference_id");
    const std::size_t label = header->column(labels);
    const std::size_t id = header->has(ids) ? header->column(ids) : label;
    std::set<std::string> seen;
    read_csv_rows(list, *header, [&](CsvCells cells, std::uint64_t line) {
      if (cells[id].empty())
        throw Error(fmt::format("line {} has no {}; fill it in", line, header->names[id]));
      if (!seen.emplace(cells[id]).second) return;
      names.add(cells[id]);
      subjects.add(cells[label]);
    });
    if (seen.empty()) throw Error("the list is empty");
  }
  void transfer(engine::Archive& archive) { archive(names, subjects); }
};

GmmModel read_bob_reference(hid_t file) {
  if (std::optional<GmmModel> model = read_bob_mixture(file)) return std::move(*model);
  throw Error("it holds no GMM of Bob's; the files must be all Bob's mixtures, or all Bob's statistics");
}

}  // namespace

struct BobFiles::Listed {
  fs::path path(std::uint64_t item) const {
    return files ? files->path(item) : folder / bob_reference_name(enrolled.names[item]);
  }

  template <class Read>
  void open(std::uint64_t item, const Read& read) {
    const auto name = [&] { return path(item).string(); };
    const engine::Vigil vigil([&] { return "reading " + name(); });
    try {
      retries.run(name, [&](bool /*again*/) { with_model_file(path(item), read); });
    } catch (const Error& error) {
      throw Error(fmt::format("{}: {}{}", name(), error.what(), files ? files->provenance(item) : ""));
    }
  }

  void read_header(hid_t file) {
    statistics = holds_bob_statistics(file);
    const Matrix sized = statistics ? read_bob_sums(file).first : read_bob_reference(file).means;
    header.components = sized.rows;
    header.columns = sized.columns;
    header.provenance = read_bob_provenance(file);
  }

  void require_like_first(hid_t file, const Matrix& sized) const {
    if (sized.rows != header.components || sized.columns != header.columns) {
      throw Error(fmt::format("it has {} components of {} columns, but {} has {} of {}; convert them apart",
                              sized.rows, sized.columns, path(0).string(), header.components,
                              header.columns));
    }
    for (const auto& [name, text] : read_bob_provenance(file)) {
      const auto first = header.provenance.find(name);
      if (first != header.provenance.end() && first->second != text)
        throw Error(fmt::format("it comes from another {} than {}; convert them apart",
                                name == "ubm" ? "UBM" : "front end", path(0).string()));
    }
  }

  /// Its path in its list or folder, less the file's extension.
  std::string name(std::uint64_t item) const {
    std::string text(files->cell(item, statistics ? "key" : "template_id"));
    if (!text.empty()) return text;
    text = files->checkpoint_name(item);
    const fs::path file = files->name(item);
    if (fs::path(text).filename() == file) text.resize(text.size() - file.extension().native().size());
    constexpr std::string_view prefix = "template_";
    if (statistics) return text;
    if (text.starts_with(prefix)) return text.substr(prefix.size());
    return file.native().starts_with(prefix) ? fs::path(text).filename().string().substr(prefix.size())
                                             : text;
  }

  Retries retries;
  std::optional<FileList> files;  ///< Or else `enrolled` names them.
  fs::path folder;
  Enrolled enrolled;
  StackHeader header;
  bool statistics = false;
};

BobFiles::BobFiles(engine::Context& context, InputSpec spec, const fs::path& subjects)
    : listed_(std::make_unique<Listed>()) {
  Listed& listed = *listed_;
  engine::Communicator& ranks = context.ranks();
  if (subjects.empty()) {
    spec.keep_columns = true;
    spec.default_extension = ".h5";
    listed.files.emplace(context, spec, listed.retries);
  } else {
    listed.folder = spec.paths.at(0);
    ranks.together([&] {
      if (!ranks.is_root()) return;
      std::error_code ignored;
      if (spec.paths.size() > 1 || !fs::is_directory(listed.folder, ignored))
        throw UsageError("with --subjects, the input must be one folder of Bob's references");
      naming(subjects, [&] { listed.enrolled.read(File(subjects)); });
    });
    ranks.share(listed.enrolled);
  }
  listed.header.count = listed.files ? listed.files->size() : listed.enrolled.names.size();
  ranks.together([&] { listed.open(0, [&](hid_t file) { listed.read_header(file); }); });
  if (!listed.statistics || !listed.files) return;
  listed.header.cell_names = listed.files->columns();
  std::erase(listed.header.cell_names, "path");
}

BobFiles::~BobFiles() = default;

bool BobFiles::hold_statistics() const { return listed_->statistics; }
const StackHeader& BobFiles::header() const { return listed_->header; }
fs::path BobFiles::path(std::uint64_t item) const { return listed_->path(item); }

Caption BobFiles::caption(std::uint64_t item) const {
  const std::optional<FileList>& files = listed_->files;
  if (!files)
    return {std::string(listed_->enrolled.names[item]), std::string(listed_->enrolled.subjects[item])};
  const std::string_view subject = files->cell(item, "subject_id");
  Caption caption{listed_->name(item), std::string(subject.empty() ? files->label(item) : subject)};
  for (const std::string& column : header().cell_names) caption.cells.emplace_back(files->cell(item, column));
  return caption;
}

Statistics BobFiles::statistics(std::uint64_t item) const {
  Statistics sums;
  listed_->open(item, [&](hid_t file) {
    sums = read_bob_sums(file);
    listed_->require_like_first(file, sums.first);
  });
  return sums;
}

GmmModel BobFiles::model(std::uint64_t item) const {
  GmmModel mixture;
  listed_->open(item, [&](hid_t file) {
    mixture = read_bob_reference(file);
    listed_->require_like_first(file, mixture.means);
  });
  return mixture;
}

std::uint64_t BobFiles::bytes() const {
  // Reading an enrolment list also takes a set of its names.
  const Enrolled& enrolled = listed_->enrolled;
  return listed_->files ? listed_->files->bytes()
                        : 3 * (enrolled.names.bytes() + enrolled.subjects.bytes()) + 80 * header().count;
}

}  // namespace mixtide::io
