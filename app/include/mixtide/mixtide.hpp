#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <mixtide/error.hpp>
#include <mixtide/limits.hpp>
#include <mixtide/model.hpp>
#include <mixtide/observer.hpp>
#include <mixtide/training.hpp>

/// Later releases add fields to the ends of these structures, so set fields by name.
namespace mixtide {

/// "major.minor.patch".
std::string_view version();

enum class ValueType { float32, float64 };

/// What becomes of a sample that is missing, damaged, of another width than most, or holds NaN or infinity.
enum class OnError {
  fail,
  skip  ///< Reads all rows once to find them, tells the observer of each, and goes on without them.
};

/// What a view takes or leaves whole. Labels come from CSV lists.
enum class Unit { row, sample, label };

enum class Part { train, holdout };

/// Which rows and columns of the data are used. Nothing is copied, and rows keep their order.
struct View {
  std::vector<std::size_t> columns = {};  ///< In this order; empty for all.
  double holdout = 0;                     ///< The fraction to set aside. Training reports its score.
  std::optional<Unit> holdout_by = {};    ///< By default samples where there are several, else rows.
  bool stratify = false;                  ///< Whether each label gives that fraction.
  std::optional<Part> part = {};          ///< Which side to use. Training and splitting need none.
  /// One of these two keeps only so many rows or samples of the part that is used.
  std::uint64_t subsample_count = 0;
  double subsample_fraction = 0;
  std::optional<Unit> subsample_by = {};  ///< By default rows.
  std::uint64_t seed = 0;
  bool score_holdout = true;  ///< If not, training reads only `part`.
};

/// Data files, folders of them, and lists of them, which every rank can read.
struct Files {
  std::vector<std::filesystem::path> paths;
  std::filesystem::path root = {};  ///< Of listed files; by default the list's folder.
  std::string extension = {};       ///< Appended to listed files.
  std::string dataset = {};         ///< The array within each file; `*` matches many.
  std::string format = {};          ///< Overrides the guess.
  OnError on_error = OnError::fail;
  int feature_axis = -1;  ///< The axis of each array that holds the columns; negative from the end.
  View view = {};
  /// Whether a listed file lies under its key, as speaker::extract_features() and Bob store features.
  bool by_key = false;
  /// A data file with one weight for each row, as the rows are before the view.
  std::filesystem::path row_weights = {};
  /// A file with one label for each row or for each sample, likewise. By default a list's label column.
  std::filesystem::path labels = {};
};

/// Values that the caller fetches on demand. Like those of files, they are cached if memory is left.
struct Fetcher {
  ValueType type = ValueType::float64;
  /// Fills `out` with whole rows from `first_row` on. Several threads call it at once.
  std::function<void(std::uint64_t first_row, std::span<std::byte> out)> read;
  std::uint64_t bytes = 0;  ///< What that allocates, for the memory plan.
};

/// Dense, row-major values that the caller keeps alive and unchanged during the call.
struct Array {
  std::variant<const float*, const double*, const Fetcher*> values;
  std::uint64_t rows = 0;
  std::size_t columns = 0;
  /// False if every rank passes the same whole array; true if each passes its own rows, in rank order.
  bool local = false;
  View view = {};
  const double* weights = nullptr;  ///< Null, or one for each row.
  std::uint64_t sample_rows = 0;    ///< Unless 0, the rows are samples of this length, as in a 3-D array.
  const std::int32_t* labels = nullptr;  ///< Null, or for each row an index into `label_names`.
  std::vector<std::string> label_names = {};
};

struct Input {
  std::variant<Files, Array> source;
};

enum class DeviceChoice { automatic, cpu, gpu };

/// What SessionOptions::memory caps.
enum class MemoryScope {
  session,  ///< What the session adds to the process.
  process   ///< The peak resident memory of a process that does nothing else.
};

struct SessionOptions {
  std::uint64_t memory = 0;  ///< Bytes per rank; 0 for half of its share of the tightest limit.
  std::size_t threads = 0;   ///< Per rank; 0 for its share of the cores.
  MemoryScope memory_scope = MemoryScope::session;
  DeviceChoice device = DeviceChoice::automatic;
  std::uint64_t gpu_memory = 0;  ///< Bytes per rank on each of its cards; 0 for its share of what is free.
  /// Seconds, at least 1. If during a call a rank is silent, or hangs in a read or a block, for this long,
  /// the process prints which and exits with status 75: a thread that hangs cannot be made to throw.
  /// With infinity it waits.
  double stall_timeout = 600;
  bool alone = false;  ///< Use this process only, even under a launcher.
  /// Otherwise, MPI_Comm_c2f() of the ranks to use; by default all. Silent ranks are noticed only by default.
  std::optional<int> communicator = {};
};

/// Training on Files saves checkpoints beside its output, as OUTPUT.checkpoint: at these times and when it is
/// stopped. The same call resumes from them, on any number of ranks, and removes them on success.
struct CheckpointOptions {
  enum class When { periodically, each_iteration, never };
  When when = When::periodically;
  double seconds = 60;
  bool fresh = false;  ///< Discard a checkpoint that exists.
};

/// How one call runs. None of this changes its result.
struct RunOptions {
  Observer* observer = nullptr;
  std::stop_token stop = {};  ///< A request on any rank makes all throw Stopped.
  bool dry_run = false;       ///< Plans, reading no rows and writing no `output`; only the Report is filled.
  std::filesystem::path output = {};  ///< For the model or the predictions.
  std::filesystem::path graph = {};   ///< For the stages, in Graphviz's language.
  std::filesystem::path trace = {};   ///< For a timeline of all ranks, in Chrome's trace format.
  /// Where the given model or start was read from: named in messages, and guarded like the inputs.
  std::filesystem::path model_file = {};
  double time_limit = 0;  ///< Seconds until the call stops as if requested; 0 for no limit.
  CheckpointOptions checkpoint = {};
  std::filesystem::path scratch = {};  ///< A folder for caches; by default the user's cache folder.
};

struct Reservation {
  std::string name;
  std::uint64_t bytes = 0;
};

/// What a rank holds on one of its cards.
struct GpuPlan {
  std::string card;
  std::uint64_t memory = 0;  ///< The cap.
  std::vector<Reservation> reservations;
};

/// Where the time in passes over the data went: seconds on the wall clock, averaged over the ranks.
struct TimeSpent {
  double read = 0;  ///< Reading and decoding that computing did not hide.
  double compute = 0;
  double wait = 0;    ///< For other ranks and threads to end a pass.
  double reduce = 0;  ///< Adding up the ranks' sums.
  bool limited_by_storage = false;

  std::string slowest_host;  ///< That of the rank with the fewest rows per second of work.
  std::size_t slowest_rank = 0;
  double slowest_speed = 1;  ///< Of that rank, as a fraction of the mean.
};

/// The plan of a call and what it cost; the same on every rank.
struct Report {
  std::uint64_t samples = 0;
  std::uint64_t rows = 0;
  std::size_t columns = 0;
  std::uint64_t blocks = 0;
  std::size_t block_rows = 0;

  std::size_t ranks = 1;
  std::size_t threads = 1;  ///< The most on any rank.
  std::string device;
  std::vector<std::string> stages;

  std::uint64_t memory = 0;               ///< The first rank's cap.
  std::vector<Reservation> reservations;  ///< What the first rank holds of it.
  double cached_fraction = 0;             ///< Of the blocks: those kept in memory between passes.

  std::uint64_t peak_memory_bytes = 0;  ///< Of the largest process, since it started.
  std::uint64_t bytes_read = 0;         ///< By all processes, during the call.
  double seconds = 0;

  std::vector<GpuPlan> gpus;  ///< The first rank's cards; none on the CPU.
  TimeSpent time;
  std::uint64_t skipped = 0;  ///< Samples left out by OnError::skip; `samples` does not count them.
  /// Of a hold-out that is scored or written; `samples` and `rows` describe the other part.
  std::uint64_t holdout_samples = 0;
  std::uint64_t holdout_rows = 0;
  std::optional<double> weight = {};  ///< The sum of the weights of `rows`, if they have any.
};

template <class Kind>
struct Trained {
  Kind model;
  double score = 0;  ///< Of this very model: its inertia, or its mean log-likelihood.
  std::size_t components = 0;
  std::size_t iterations = 0;
  bool converged = false;
  std::size_t reseeded = 0;  ///< How often a component without rows was given a new place.
  std::vector<double> iteration_seconds;
  Report report;
  /// How many of the iterations a checkpoint held; nothing if there was none.
  std::optional<std::size_t> resumed_from_iteration = {};
  std::optional<double> holdout_score = {};  ///< Like `score`, if there is a hold-out.
  std::vector<double> holdout_history = {};  ///< Of the start, and then after each update.
  /// With patience: after how many of the iterations the model was kept. Its history ends there.
  std::optional<std::size_t> best_iteration = {};
  std::optional<ShortlistReport> shortlist = {};  ///< If EM used shortlists.
};

/// What a model makes of consecutive rows.
struct PredictedRows {
  std::uint64_t first_row = 0;
  std::span<const std::int32_t> assignments;
  std::span<const double> scores;  ///< Squared distances, or log-likelihoods.
};

struct PredictOptions {
  std::size_t posteriors = 0;          ///< How many of each row's best components to write.
  std::optional<Precision> precision;  ///< By default the one that the model was trained in.
  /// Hears of each row once, on the rank that scored it: in any order, and from several threads at a time.
  std::function<void(const PredictedRows&)> on_rows = {};
};

struct Prediction {
  double score = 0;  ///< Inertia, or mean log-likelihood.
  Report report;
};

struct ScanOptions {
  bool statistics = false;  ///< Read the rows too.
};

struct Scan {
  std::vector<std::string> stored_types;  ///< Such as "float64" or "int16".
  std::uint64_t shortest_sample = 0;
  std::uint64_t longest_sample = 0;
  std::uint64_t empty_samples = 0;
  /// One value a column, with ScanOptions::statistics.
  std::vector<double> mean, variance, minimum, maximum;
  Report report;
  std::vector<std::string> column_names = {};  ///< Empty unless a file has them.
};

struct SplitOptions {
  std::filesystem::path train = {};
  std::filesystem::path test = {};  ///< For the hold-out.
  bool shuffle = false;             ///< By View::seed.
};

struct Split {
  std::string stored_type;     ///< Such as "float32" or "int16".
  std::uint64_t checksum = 0;  ///< Of all rows with their places in the source, whatever their order.
  Report report;
};

struct SampleOptions {
  std::uint64_t rows = 0;
  std::uint64_t seed = 0;
  ValueType type = ValueType::float64;
};

struct MockOptions {
  std::uint64_t speakers = 20;    ///< In train.csv.
  std::uint64_t utterances = 10;  ///< Of each of those speakers.
  std::uint64_t rows = 500;       ///< In each utterance.
  std::size_t columns = 60;
  ValueType type = ValueType::float64;
  std::uint64_t seed = 0;
  bool audio = false;  ///< WAV files instead of features, with 10 ms for each of `rows`.
};

struct MockFiles {
  std::uint64_t train = 0;
  std::uint64_t enroll = 0;
  std::uint64_t probe = 0;
  std::uint64_t bytes = 0;  ///< Of the rows in all of them.
};

/// Centroids, or a mixture.
using Start = std::variant<Matrix, GmmModel>;

/// The centroids or the means: components x columns.
const Matrix& centres(const Model& model);

/// Akaike's and the Bayesian information criterion; lower is better. Weighted rows count by their weight.
struct Criteria {
  double aic = 0;
  double bic = 0;
};
Criteria information_criteria(const GmmModel& model, double mean_log_likelihood, double rows);

namespace app {
class Resources;
}

/// One memory budget, one set of threads and, under a launcher such as mpirun, all ranks of the job.
///
/// Every rank makes the same calls, construction included, and gets the same result or the same exception.
/// Threads may call one session at the same time and then share its budget, as long as their calls begin in
/// the same order on every rank.
class Session {
 public:
  explicit Session(const SessionOptions& options = {});
  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  ~Session();

  int rank() const;
  int ranks() const;

  Scan scan(const Input& input, const ScanOptions& options = {}, const RunOptions& run = {});
  Trained<KMeansModel> train_kmeans(const Input& input, KMeansOptions options, const RunOptions& run = {});
  Trained<GmmModel> train_gmm(const Input& input, GmmOptions options, const RunOptions& run = {});
  /// Scores the rows and, if RunOptions::output is set, writes the result for each.
  Prediction predict(const Model& model, const Input& input, const PredictOptions& options = {},
                     const RunOptions& run = {});
  /// Writes both sides of the input's hold-out as HDF5, and checks what it wrote. Both files appear or
  /// neither.
  Split split(const Input& input, const SplitOptions& options, const RunOptions& run = {});

  /// Draws rows from a mixture, and writes them and their components to RunOptions::output.
  Report sample(const GmmModel& model, const SampleOptions& options, const RunOptions& run = {});

  Model load_model(const std::filesystem::path& path);
  /// From a model file, a mixture saved by Bob, an HDF5 file with just a model's datasets, or a K x D array.
  Start load_start(const std::filesystem::path& path);
  void save_model(const Model& model, const std::filesystem::path& path);

  /// Writes a seeded speaker data set with the lists train.csv, enroll.csv and probe.csv. Of `run`,
  /// only the observer and the stop token apply.
  MockFiles mock(const std::filesystem::path& folder, const MockOptions& options = {},
                 const RunOptions& run = {});

 private:
  friend class app::Resources;
  std::unique_ptr<app::Resources> resources_;
};

}  // namespace mixtide
