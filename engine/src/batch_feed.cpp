#include <mixtide/engine/batch_feed.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include <mixtide/engine/checked_read.hpp>
#include <mixtide/engine/stall.hpp>
#include <mixtide/engine/tasks.hpp>

#include "block_cache.hpp"

namespace mixtide::engine {
namespace {

void read_across_entries(const Source& source, Reader& reader, Range rows, std::byte* out) {
  const Catalog& catalog = source.catalog();
  for (std::uint64_t row = rows.first; row < rows.end;) {
    const std::size_t entry = catalog.entry_of_row(row);
    const Range held = catalog.entry_rows(entry);
    const Range part{row - held.first, std::min(rows.end, held.end) - held.first};
    read_checked(source, reader, entry, part,
                 {out + (row - rows.first) * catalog.row_bytes(), part.size() * catalog.row_bytes()});
    row += part.size();
  }
}

}  // namespace

/// Puts runs side by side, for one thread at a time.
class BatchFeed::Gatherer {
 public:
  Gatherer(BatchFeed& feed, const BatchPlan& plan, std::uint64_t batch)
      : feed_(feed), data_(feed.data_), plan_(plan), batch_(batch) {}

  /// Either target may be null.
  void gather(Range places, std::byte* rows, std::byte* weights) {
    const std::size_t row_bytes = data_.catalog().row_bytes();
    for (std::uint64_t done = 0; done < places.size();) {
      Range run = plan_.run_from(batch_, places.first + done);
      const std::uint64_t block = data_.layout().block_of(run.first);
      run.end = std::min({run.end, run.first + places.size() - done, data_.layout().rows_of(block).end});
      take(block, run, rows != nullptr ? rows + done * row_bytes : nullptr,
           weights != nullptr ? weights + done * sizeof(double) : nullptr);
      done += run.size();
    }
  }

 private:
  void take(std::uint64_t index, Range run, std::byte* rows, std::byte* weights) {
    const Source& source = data_.source();
    if (!reader_) reader_ = source.open();
    if (!weight_reader_ && data_.weighted()) weight_reader_ = source.weights()->open();
    if (!data_.is_cached(index) && (rows == nullptr || !feed_.claim_whole(index))) {
      if (rows != nullptr) read_across_entries(source, *reader_, run, rows);
      if (weights != nullptr) read_across_entries(*source.weights(), *weight_reader_, run, weights);
      return;
    }
    std::shared_ptr<Pages> keep_alive;
    const Block block = data_.load(index, *reader_, memory_, keep_alive, weight_reader_.get());
    const std::size_t row_bytes = data_.catalog().row_bytes();
    const std::uint64_t skipped = run.first - block.first_row;
    if (rows != nullptr)
      std::memcpy(rows, static_cast<const std::byte*>(block.data) + skipped * row_bytes,
                  run.size() * row_bytes);
    if (weights != nullptr) std::memcpy(weights, block.weights + skipped, run.size() * sizeof(double));
  }

  BatchFeed& feed_;
  Dataset& data_;
  const BatchPlan& plan_;
  std::uint64_t batch_;
  std::unique_ptr<Reader> reader_;
  std::unique_ptr<Reader> weight_reader_;
  std::shared_ptr<Pages> memory_;
};

/// The rows of a batch, or their weights.
class BatchFeed::BatchSource : public Source {
 public:
  BatchSource(BatchFeed& feed, const BatchPlan& plan, std::uint64_t batch, bool of_weights)
      : feed_(feed),
        plan_(plan),
        batch_(batch),
        of_weights_(of_weights),
        catalog_(of_weights ? Catalog(1, ElementType::float64)
                            : Catalog(feed.data_.columns(), feed.data_.catalog().type())) {
    catalog_.add(plan.rows_in(batch));
    if (!of_weights && feed.data_.weighted())
      weights_ = std::make_unique<BatchSource>(feed, plan, batch, true);
  }

  const Catalog& catalog() const override { return catalog_; }
  std::unique_ptr<Reader> open() const override { return std::make_unique<BatchReader>(*this); }
  std::string describe(std::size_t /*entry*/) const override { return "a sample of the rows"; }
  std::string key(std::uint64_t /*sample*/) const override { return "sample"; }
  Needs needs() const override { return {}; }
  const Source* weights() const override { return weights_.get(); }

 private:
  class BatchReader : public CheckedReader {
   public:
    explicit BatchReader(const BatchSource& source)
        : of_weights_(source.of_weights_), gatherer_(source.feed_, source.plan_, source.batch_) {}

    void read(std::size_t /*entry*/, Range rows, std::span<std::byte> out) override {
      gatherer_.gather(rows, of_weights_ ? nullptr : out.data(), of_weights_ ? out.data() : nullptr);
    }

   private:
    bool of_weights_;
    Gatherer gatherer_;
  };

  BatchFeed& feed_;
  BatchPlan plan_;
  std::uint64_t batch_;
  bool of_weights_;
  Catalog catalog_;
  std::unique_ptr<Source> weights_;
};

Need BatchFeed::need(const Catalog& catalog, std::size_t block_rows) {
  // A thread has a block that it fills, and one that it reads whole.
  const std::size_t block_bytes = block_rows * (catalog.row_bytes() + sizeof(double));
  return {"batches", catalog.rows() / block_rows / 8 + 8, 2 * Pages::footprint(block_bytes)};
}

BatchFeed::BatchFeed(Dataset& data, const FeedOptions& options)
    : data_(data), options_(options), claimed_(data.layout().blocks() / 64 + 1), buffers_(data.threads()) {}

bool BatchFeed::claim_whole(std::uint64_t block) {
  const bool cacheable = block - data_.my_blocks().first < data_.cacheable_blocks();
  if (!cacheable && !options_.source_keeps_rows) return false;
  const std::uint64_t bit = std::uint64_t{1} << block % 64;
  return (claimed_[block / 64].fetch_or(bit) & bit) == 0;
}

std::size_t BatchFeed::block_rows_for(std::uint64_t batch_rows) const {
  // Enough blocks for many threads, but none so short that adding its sums costs as much as making them.
  constexpr std::uint64_t wanted_blocks = 64;
  constexpr std::uint64_t shortest = 1024;
  const std::uint64_t whole = data_.layout().block_rows();
  if (options_.whole_blocks) return whole;
  return std::min(std::max(batch_rows / wanted_blocks / shortest * shortest, shortest), whole);
}

ExactSums BatchFeed::reduce(Context& context, const BatchPlan& plan, std::uint64_t batch, SumKernel& kernel) {
  Communicator& ranks = context.ranks();
  const std::uint64_t rows = plan.rows_in(batch);
  const std::size_t block_rows = block_rows_for(rows);
  const std::uint64_t blocks = (rows + block_rows - 1) / block_rows;
  // Runs ascend, so a rank's blocks come from about the part of the list that it caches.
  const auto start_of = [&](int rank) {
    return blocks * static_cast<std::uint64_t>(rank) / static_cast<std::uint64_t>(ranks.size());
  };
  const Range mine{start_of(ranks.rank()), start_of(ranks.rank() + 1)};

  std::vector<Gatherer> gatherers;
  while (gatherers.size() < data_.threads()) gatherers.emplace_back(*this, plan, batch);
  std::atomic<double> read_seconds = 0;
  const TaskWork work = [&](std::size_t worker, std::uint64_t task) {
    const std::uint64_t number = mine.first + task;
    const Range places{number * block_rows, std::min(rows, (number + 1) * block_rows)};
    Buffer& buffer = buffers_[worker];
    buffer.rows.resize(block_rows * data_.catalog().row_bytes());
    buffer.weights.resize(data_.weighted() ? block_rows : 0);
    double* weights = data_.weighted() ? buffer.weights.data() : nullptr;
    {
      const Trace::Scope scope(context.trace(), "read", static_cast<std::int64_t>(number));
      const Stopwatch clock;
      gatherers[worker].gather(places, buffer.rows.data(), reinterpret_cast<std::byte*>(weights));
      read_seconds += clock.seconds();
    }
    const Trace::Scope scope(context.trace(), "compute", static_cast<std::int64_t>(number));
    const Vigil vigil([&] { return fmt::format("computing block {} of batch {}", number, batch); });
    const Block block{data_.layout().blocks() + number, places.first,       places.size(), data_.columns(),
                      data_.catalog().type(),           buffer.rows.data(), weights};
    kernel.process(worker, {&block, 1});
  };

  Effort effort{.rows = std::min(rows, mine.end * block_rows) - std::min(rows, mine.first * block_rows)};
  const Stopwatch clock;
  ranks.together([&] {
    context.check_cancelled();
    if (mine.size() == 1) work(0, 0);  // Waking a thread may take longer than a small batch.
    if (mine.size() > 1) run_local_tasks(context, mine.size(), data_.threads(), work);
    const Vigil vigil([&] { return fmt::format("finishing batch {}", batch); });
    kernel.finish();
    effort.busy = clock.seconds();
  });
  effort.read = std::min(read_seconds / static_cast<double>(data_.threads()), effort.busy);
  effort.compute = effort.busy - effort.read;
  effort.wait = clock.seconds() - effort.busy;
  ExactSums sums = kernel.reduce(ranks);
  effort.reduce = clock.seconds() - effort.busy - effort.wait;
  context.job().effort.add(effort);
  return sums;
}

std::unique_ptr<Source> BatchFeed::source_of(const BatchPlan& plan, std::uint64_t batch) {
  return std::make_unique<BatchSource>(*this, plan, batch, false);
}

}  // namespace mixtide::engine
