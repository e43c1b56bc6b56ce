#include <mixtide/engine/dataset.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include <mixtide/engine/checked_read.hpp>

#include "balancer.hpp"
#include "block_cache.hpp"

namespace mixtide::engine {
namespace {

/// In a block's memory, the weights follow the rows.
std::size_t offset_of_weights(std::size_t row_bytes) {
  return (row_bytes + sizeof(double) - 1) / sizeof(double) * sizeof(double);
}

}  // namespace

Dataset::Dataset(Context& context, const Source& source, const DatasetOptions& options)
    : source_(source),
      layout_(source.catalog(), options.cut,
              options.block_rows > 0 ? options.block_rows : default_block_rows(source.catalog().columns())),
      batch_blocks_(options.batch_blocks) {
  Communicator& ranks = context.ranks();
  share_out(ranks);
  std::uint64_t largest_block = block_bytes();
  std::uint64_t batch = std::min(batch_blocks_, balancer_ ? layout_.blocks() : my_blocks_.size());
  if (options.companion != nullptr) {
    largest_block = bytes_of(layout_.block_rows());
    batch = std::max(batch,
                     std::min(batch_blocks_, options.companion->catalog().rows() / layout_.block_rows() + 1));
  }

  // One batch more than there are threads, so that it is read while they all compute.
  const std::uint64_t batch_bytes = Pages::footprint(largest_block) * batch;
  Needs needs = source.needs();
  needs.insert(needs.end(), options.needs.begin(), options.needs.end());
  if (weighted()) {
    Need& weights = needs.emplace_back(Need{"row weights"});
    for (const Need& need : source.weights()->needs()) {
      weights.bytes += need.bytes;
      weights.bytes_per_thread += need.bytes_per_thread;
    }
  }
  needs.push_back({"read buffers", batch_bytes, batch_bytes});
  if (source.local_rows())
    needs.push_back({"rows shared with other ranks", (options.companion != nullptr ? 4 : 2) * largest_block});
  if (options.cut == Cut::within_samples) needs.push_back({"block index", 8 * catalog().entries()});
  ranks.together([&] { plan_ = context.budget().plan(needs, context.job().runtime.threads()); });
  prepare(context, options.cache);
}

Dataset::Dataset(Context& context, const Source& source, const Dataset& main)
    : source_(source),
      layout_(source.catalog(), Cut::across_samples, main.layout_.block_rows()),
      batch_blocks_(main.batch_blocks_),
      plan_{main.threads(), {}} {
  share_out(context.ranks());
  prepare(context, main.cache_ != nullptr);
}

void Dataset::share_out(const Communicator& ranks) {
  const std::optional<Range> local = source_.local_rows();
  my_blocks_ = local ? layout_.blocks_starting_in(*local) : layout_.share(ranks.rank(), ranks.size());
  if (!local && ranks.size() > 1 && layout_.blocks() > static_cast<std::uint64_t>(ranks.size())) {
    balancer_ = std::make_unique<Balancer>(layout_, ranks.size());
  }
}

void Dataset::prepare(Context& context, bool cache) {
  // A pass over a single block would spend much of its time on mapping a buffer.
  if (cache && (source_.worth_caching() || layout_.blocks() == 1)) {
    cache_ = std::make_unique<BlockCache>(context.budget(), my_blocks_, block_bytes());
  }
  if (const std::optional<Range> local = source_.local_rows())
    context.ranks().together([&] { exchange_boundary_rows(context.ranks(), *local); });
  weights_ = {.total = static_cast<double>(rows()), .positive_rows = rows()};
  if (weighted()) context.ranks().together([&] { weigh(context); });
}

void Dataset::weigh(Context& context) {
  WeightTally tally;
  const std::unique_ptr<Reader> reader = source_.weights()->open();
  std::vector<double> weights;
  for (std::uint64_t block = my_blocks_.first; block < my_blocks_.end; ++block) {
    context.check_cancelled();
    const Range range = layout_.rows_of(block);
    weights.resize(range.size());
    read_rows(*source_.weights(), *reader, range, std::as_writable_bytes(std::span(weights)));
    tally.add(range.first, weights);
  }
  weights_ = tally.reduce(context.ranks());
}

Dataset::~Dataset() = default;

std::size_t Dataset::block_bytes() const {
  return bytes_of(std::min<std::uint64_t>(layout_.block_rows(), rows()));
}

std::size_t Dataset::bytes_of(std::size_t rows) const {
  const std::size_t bytes = rows * catalog().row_bytes();
  return weighted() ? offset_of_weights(bytes) + rows * sizeof(double) : bytes;
}

std::uint64_t Dataset::cacheable_blocks() const { return cache_ ? cache_->capacity() : 0; }
std::uint64_t Dataset::cached_blocks() const { return cache_ ? cache_->size() : 0; }
bool Dataset::is_cached(std::uint64_t block) const { return cache_ && cache_->find(block); }

void Dataset::rebalance(Communicator& ranks, const Effort& mine, bool allowed) {
  if (!balancer_) return;
  const auto size = static_cast<std::size_t>(ranks.size());
  std::vector<std::int64_t> table(2 * size + 1);
  table[ranks.rank()] = static_cast<std::int64_t>(mine.rows);
  table[size + ranks.rank()] = static_cast<std::int64_t>(mine.busy * 1e6);
  table.back() = allowed ? 0 : 1;
  ranks.sum(table);
  std::vector<Balancer::Work> work(size);
  for (std::size_t rank = 0; rank < size; ++rank) work[rank] = {table[rank], table[size + rank]};
  if (table.back() > 0 || !balancer_->learn(work)) return;
  my_blocks_ = balancer_->share(ranks.rank());
  if (cache_) cache_->move_to(my_blocks_);
}

Block Dataset::describe(std::uint64_t block) const {
  const Range range = layout_.rows_of(block);
  return {block, range.first, range.size(), columns(), catalog().type(), nullptr};
}

void Dataset::exchange_boundary_rows(Communicator& ranks, Range local) {
  // A rank's rows before its first block belong to the last block of an earlier rank.
  const std::vector<Range> heads =
      ranks.gather(Range{local.first, std::min(layout_.first_row(my_blocks_.first), local.end)});
  const Range wanted{local.end, my_blocks_.size() > 0 ? layout_.first_row(my_blocks_.end) : local.end};
  for (int rank = 0; rank < ranks.size(); ++rank) {
    const Range head = heads[rank];
    if (head.size() == 0) continue;
    const auto lend = [&](const Source& source, Bytes& borrowed) {
      Bytes bytes(head.size() * source.catalog().row_bytes());
      if (rank == ranks.rank()) read_rows(source, *source.open(), head, bytes);
      ranks.broadcast(bytes, rank);
      if (wanted.contains(head.first)) borrowed.insert(borrowed.end(), bytes.begin(), bytes.end());
    };
    lend(source_, borrowed_);
    if (weighted()) lend(*source_.weights(), borrowed_weights_);
  }
  borrowed_rows_ = wanted;
}

void Dataset::read_rows(const Source& source, Reader& reader, Range wanted, std::span<std::byte> out) const {
  const Bytes& borrowed = &source == &source_ ? borrowed_ : borrowed_weights_;
  const std::size_t row_bytes = source.catalog().row_bytes();
  for (std::uint64_t row = wanted.first; row < wanted.end;) {
    const std::size_t entry = source.catalog().entry_of_row(row);
    const Range held = source.catalog().entry_rows(entry);
    std::uint64_t end = std::min(wanted.end, held.end);
    if (row < borrowed_rows_.first) end = std::min(end, borrowed_rows_.first);  // Ranks may share an entry.
    const Range part{row - held.first, end - held.first};
    const std::span<std::byte> target =
        out.subspan((row - wanted.first) * row_bytes, part.size() * row_bytes);
    if (borrowed_rows_.contains(row)) {
      std::copy_n(&borrowed[(row - borrowed_rows_.first) * row_bytes], target.size(), target.begin());
    } else {
      read_checked(source, reader, entry, part, target);
    }
    row += part.size();
  }
}

Block Dataset::load(std::uint64_t index, Reader& reader, std::shared_ptr<Pages>& memory,
                    std::shared_ptr<Pages>& keep_alive, Reader* weight_reader) {
  Block block = describe(index);
  const std::size_t offset = offset_of_weights(block.bytes());
  keep_alive = cache_ ? cache_->find(index) : nullptr;
  if (!keep_alive) {
    const Stopwatch clock;
    const bool keep = cache_ && cache_->wants(index);
    if (!keep && !memory) memory = std::make_shared<Pages>(block_bytes());
    keep_alive = keep ? std::make_shared<Pages>(bytes_of(block.rows)) : memory;
    read_rows(source_, reader, layout_.rows_of(index), {keep_alive->data(), block.bytes()});
    if (const Source* weights = source_.weights()) {
      const std::unique_ptr<Reader> opened = weight_reader == nullptr ? weights->open() : nullptr;
      read_rows(*weights, opened ? *opened : *weight_reader, layout_.rows_of(index),
                {keep_alive->data() + offset, block.rows * sizeof(double)});
    }
    if (keep) cache_->keep(index, keep_alive);
    read_seconds_ += clock.seconds();
    ++reads_;
  }
  block.data = keep_alive->data();
  if (weighted()) block.weights = reinterpret_cast<const double*>(keep_alive->data() + offset);
  return block;
}

std::vector<double> Dataset::gather_rows(Context& context, std::span<const std::uint64_t> wanted) {
  std::vector<std::size_t> order(wanted.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t i) { return wanted[i]; });
  if (!order.empty() && wanted[order.back()] >= rows()) {
    throw Error(fmt::format("row {} was asked for, but the data has {} rows", wanted[order.back()], rows()));
  }

  // Each row has one owner and is zero elsewhere, so summing the bit patterns copies it.
  std::vector<std::int64_t> bits(wanted.size() * columns());
  const std::unique_ptr<Reader> reader = source_.open();
  Bytes stored(catalog().row_bytes());
  for (const std::size_t i : order) {
    const std::uint64_t index = layout_.block_of(wanted[i]);
    if (!my_blocks_.contains(index)) continue;
    context.check_cancelled();
    Block row = describe(index);
    const std::shared_ptr<Pages> cached = cache_ ? cache_->find(index) : nullptr;
    if (!cached) read_rows(source_, *reader, {wanted[i], wanted[i] + 1}, stored);
    row.data = cached ? cached->data() + (wanted[i] - row.first_row) * stored.size() : stored.data();
    row.visit([&](const auto* values) {
      std::transform(values, values + columns(), &bits[i * columns()],
                     [](double value) { return std::bit_cast<std::int64_t>(value); });
    });
  }
  context.ranks().sum(bits);
  std::vector<double> values(bits.size());
  std::ranges::transform(bits, values.begin(),
                         [](std::int64_t value) { return std::bit_cast<double>(value); });
  return values;
}

}  // namespace mixtide::engine
