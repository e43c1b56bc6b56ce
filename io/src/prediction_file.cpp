#include <mixtide/io/prediction_file.hpp>

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "draft.hpp"
#include "hdf5.hpp"

namespace mixtide::io {
namespace {

using hdf5::Handle;

constexpr std::uint64_t piece_bytes = 1 << 18;

const char* name_of(ScoreKind score) {
  return score == ScoreKind::log_likelihood ? "log_likelihood" : "squared_distance";
}

std::size_t longest_key(const engine::Context& context, const engine::Source& source) {
  std::size_t longest = 1;
  for (std::uint64_t sample = 0; sample < source.catalog().samples(); ++sample) {
    context.check_cancelled();
    longest = std::max(longest, source.key(sample).size());
  }
  return longest;
}

void write_samples(hid_t file, const engine::Source& source, std::size_t key_bytes) {
  const engine::Catalog& catalog = source.catalog();
  const Handle key_type = hdf5::text_type(key_bytes);
  const Handle keys = hdf5::create_dataset(file, "keys", key_type, {catalog.samples()});
  const Handle offsets = hdf5::create_dataset(file, "offsets", H5T_STD_I64LE, {catalog.samples() + 1});
  const std::uint64_t step = piece_bytes / (key_bytes + sizeof(std::uint64_t)) + 1;
  for (std::uint64_t first = 0; first < catalog.samples(); first += step) {
    const std::uint64_t count = std::min(step, catalog.samples() - first);
    std::string texts(count * key_bytes, '\0');
    std::vector<std::uint64_t> starts(count);
    for (std::uint64_t i = 0; i < count; ++i) {
      source.key(first + i).copy(&texts[i * key_bytes], key_bytes);
      starts[i] = catalog.sample_rows(first + i).first;
    }
    hdf5::write_rows(keys, key_type, first, count, texts.data());
    hdf5::write_rows(offsets, H5T_NATIVE_UINT64, first, count, starts.data());
  }
  const std::uint64_t end = catalog.rows();
  hdf5::write_rows(offsets, H5T_NATIVE_UINT64, catalog.samples(), 1, &end);
}

/// Writes all but the rows. One rank does it alone, so that the bytes do not depend on the number of ranks.
void lay_out(const engine::Context& context, Draft& draft, const engine::Source& source,
             const PredictionSpec& spec) {
  const std::uint64_t rows = source.catalog().rows();
  const std::size_t key_bytes = longest_key(context, source);
  // HDF5 cannot close a file cleanly once the disk is full, so the space is proved first.
  draft.reserve(rows * (12 + 8 * spec.posteriors) + source.catalog().samples() * (key_bytes + 8) + (1 << 14));
  naming("cannot write " + spec.path.string(), [&] {
    const hdf5::Lock lock;
    Handle file = hdf5::create_file(draft.path(), hdf5::file_access());
    hdf5::write_attribute(file, "format_version", prediction_format_version);
    hdf5::write_attribute(file, "kind", "predictions");
    hdf5::create_dataset(file, "assignments", H5T_STD_I32LE, {rows});
    hdf5::create_dataset(file, name_of(spec.score), H5T_IEEE_F64LE, {rows});
    if (spec.posteriors > 0) {
      hdf5::create_dataset(file, "posteriors", H5T_IEEE_F32LE, {rows, spec.posteriors});
      hdf5::create_dataset(file, "posterior_components", H5T_STD_I32LE, {rows, spec.posteriors});
    }
    write_samples(file, source, key_bytes);
    file.close();
  });
  draft.reserve(std::filesystem::file_size(draft.path()));
}

/// The laid-out file, open on all ranks. Opening, syncing and closing are collective; each rank writes its
/// rows independently.
class RowWriter {
 public:
  RowWriter(engine::Communicator& ranks, const PredictionSpec& spec) : ranks_(ranks), spec_(spec) {}
  RowWriter(const RowWriter&) = delete;
  RowWriter& operator=(const RowWriter&) = delete;

  /// Closes a file that is given up. The ranks have agreed on the failure, so all are here.
  ~RowWriter() {
    if (file_ >= 0) with_library([&](int /*group*/) { close_datasets(), file_ = Handle(); });
  }

  void open(const std::string& path) {
    with_library([&](int group) {
      const Handle access = hdf5::file_access();
      if (ranks_.size() > 1) hdf5::check(H5Pset_fapl_mpio(access, MPI_Comm_f2c(group), MPI_INFO_NULL));
      file_ = Handle(H5Fopen(path.c_str(), H5F_ACC_RDWR, access));
      const auto dataset = [&](const char* name) { return Handle(H5Dopen2(file_, name, H5P_DEFAULT)); };
      assignments_ = dataset("assignments");
      scores_ = dataset(name_of(spec_.score));
      if (spec_.posteriors == 0) return;
      posteriors_ = dataset("posteriors");
      components_ = dataset("posterior_components");
    });
  }

  void write(const PredictedRows& rows) {
    const std::size_t count = rows.assignments.size();
    with_library([&](int /*group*/) {
      if (rows.scores.size() != count || rows.posteriors.size() != count * spec_.posteriors ||
          rows.posterior_components.size() != rows.posteriors.size()) {
        throw Error(fmt::format("the results from row {} differ in length", rows.first_row));
      }
      hdf5::write_rows(assignments_, H5T_NATIVE_INT32, rows.first_row, count, rows.assignments.data());
      hdf5::write_rows(scores_, H5T_NATIVE_DOUBLE, rows.first_row, count, rows.scores.data());
      if (spec_.posteriors == 0) return;
      hdf5::write_rows(posteriors_, H5T_NATIVE_FLOAT, rows.first_row, count, rows.posteriors.data());
      hdf5::write_rows(components_, H5T_NATIVE_INT32, rows.first_row, count,
                       rows.posterior_components.data());
    });
    written_ += count;
  }

  void sync() {
    with_library([&](int /*group*/) { hdf5::check(H5Fflush(file_, H5F_SCOPE_LOCAL)); });
  }
  void close() {
    with_library([&](int /*group*/) { close_datasets(), file_.close(); });
  }
  std::uint64_t written() const { return written_; }

 private:
  void with_library(const std::function<void(int)>& call) const {
    const auto locked = [&](int group) {
      const hdf5::Lock lock;
      naming("cannot write " + spec_.path.string(), [&] { call(group); });
    };
    ranks_.size() > 1 ? ranks_.on_mpi_thread(locked) : locked(0);
  }

  void close_datasets() {
    for (Handle* dataset : {&assignments_, &scores_, &posteriors_, &components_}) *dataset = Handle();
  }

  engine::Communicator& ranks_;
  const PredictionSpec& spec_;
  Handle file_;
  Handle assignments_;
  Handle scores_;
  Handle posteriors_;
  Handle components_;
  std::atomic<std::uint64_t> written_ = 0;
};

}  // namespace

engine::Need prediction_writing_need(int ranks) {
  // MPI loads its file layer on first use.
  return {"output file", std::uint64_t{ranks > 1 ? 8U : 2U} << 20};
}

void write_predictions(engine::Context& context, const engine::Source& source, const PredictionSpec& spec,
                       const std::function<void(const PredictionSink&)>& predict) {
  engine::Communicator& ranks = context.ranks();
  std::optional<Draft> draft;
  std::string path;
  ranks.together([&] {
    if (!ranks.is_root()) return;
    lay_out(context, draft.emplace(spec.path), source, spec);
    path = std::filesystem::absolute(draft->path());
  });
  ranks.share(path);
  // Open MPI 4 crashes on a path of some 240 bytes, so the file is named through its open folder.
  const std::filesystem::path place(path);
  const Descriptor folder(::open(place.parent_path().c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  path = fmt::format("/proc/self/fd/{}/{}", folder.get(), place.filename().string());
  ranks.together([&] {
    if (::access(path.c_str(), R_OK | W_OK) == 0) return;
    throw Error(fmt::format("cannot write {} from rank {}: {}; choose a folder that all hosts share",
                            spec.path.string(), ranks.rank(), system_message()));
  });

  RowWriter writer(ranks, spec);
  ranks.together([&] { writer.open(path); });
  ranks.together([&] {
    predict([&](const PredictedRows& rows) { writer.write(rows); });
    const auto written = static_cast<std::uint64_t>(ranks.sum(static_cast<std::int64_t>(writer.written())));
    if (written != source.catalog().rows()) {
      throw Error(fmt::format("cannot write {}: results came for {} of {} rows", spec.path.string(), written,
                              source.catalog().rows()));
    }
  });
  ranks.together([&] { writer.sync(); });
  ranks.together([&] { writer.close(); });
  ranks.together([&] {
    if (draft) draft->commit();
  });
}

}  // namespace mixtide::io
