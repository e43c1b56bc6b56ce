#include "station.hpp"

#include <algorithm>
#include <utility>

namespace mixtide::gpu {
namespace {

/// A batch's results lie side by side, so that one copy fetches them.
RowOutputs outputs_at(std::byte* start, std::size_t rows, std::size_t posteriors) {
  RowOutputs outputs;
  outputs.scores = reinterpret_cast<double*>(start);
  outputs.assignments = reinterpret_cast<std::int32_t*>(outputs.scores + rows);
  outputs.posterior_components = outputs.assignments + rows;
  outputs.posteriors = reinterpret_cast<float*>(outputs.posterior_components + rows * posteriors);
  return outputs;
}

template <class Pieces>
std::size_t rows_in(const Pieces& pieces) {
  std::size_t rows = 0;
  for (const auto& piece : pieces) rows += piece.rows;
  return rows;
}

}  // namespace

Station::Station(Card& card, const ArenaPlan& plan, std::uint64_t blocks)
    : card_(card),
      plan_(plan),
      first_cached_(blocks - plan.cached_blocks),
      arena_(card.allocate(Place::device, plan.bytes())),
      copy_(card.make_stream()),
      compute_(card.make_stream()),
      uploaded_(card.make_event()),
      held_(plan.cached_blocks) {
  std::byte* next = arena_.get();
  const auto carve = [&](std::size_t bytes) { return std::exchange(next, next + bytes); };
  buffers_.parameters = carve(plan.program.parameters);
  buffers_.accumulator = carve(plan.program.accumulator);
  buffers_.scratch = carve(plan.program.scratch);
  results_ = carve(plan.results);
  const auto carve_slots = [&](std::size_t bytes, std::uint64_t count) {
    std::byte* start = carve(bytes);
    return Slot{start, start + count * plan.weight_bytes};
  };
  for (Flight& flight : flights_) {
    flight.staging = carve_slots(plan.staging, plan.batch_blocks);
    flight.done = card.make_event();
  }
  cache_ = carve_slots(plan.cache, plan.cached_blocks);
}

void Station::begin(const Task& task, const std::byte* parameters) {
  task_ = &task;
  failure_ = nullptr;
  filling_ = nullptr;
  gathering_.clear();
  if (task.sink && !pinned_results_) pinned_results_ = card_.allocate(Place::pinned, flights * plan_.results);
  for (std::size_t i = 0; i < flights; ++i) {
    flights_[i].pieces.clear();
    flights_[i].results = task.sink ? pinned_results_.get() + i * plan_.results : nullptr;
  }
  compute_->upload(arena_.get(), parameters, task.program->parameters().size());
  compute_->zero(buffers_.accumulator, task.program->accumulator().bytes());
}

/// A failure may have lost blocks that were gathered earlier, so nothing of the pass can be used after it.
template <class Work>
void Station::guarded(Work work) {
  const std::lock_guard lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
  try {
    work();
  } catch (...) {
    failure_ = std::current_exception();
    throw;
  }
}

bool Station::holds(std::uint64_t position) const {
  return has_place(position) && held_[position - first_cached_];
}

void Station::add(std::uint64_t position, const engine::Block& block, const Upload& upload) {
  const Piece piece{position, block.first_row, block.rows};
  guarded([&] {
    type_ = block.type;
    row_bytes_ = block.columns * engine::element_bytes(block.type);
    if (has_place(position)) {
      cache(piece, upload);
    } else {
      stage(piece, upload);
    }
  });
}

void Station::stage(const Piece& piece, const Upload& upload) {
  if (filling_ == nullptr) filling_ = &free_flight();
  send(slot_after(filling_->staging, filling_->pieces.size()), piece, upload);
  filling_->pieces.push_back(piece);
  if (filling_->pieces.size() == plan_.batch_blocks || is_short(piece)) launch_staged();
}

void Station::cache(const Piece& piece, const Upload& upload) {
  const std::uint64_t place = piece.position - first_cached_;
  if (upload.rows != nullptr) {
    send(cached_slot(piece.position), piece, upload);
    held_[place] = true;
  }
  const std::uint64_t batch = place / plan_.batch_blocks;
  std::vector<Piece>& pieces = gathering_[batch];
  pieces.push_back(piece);
  if (pieces.size() < plan_.batch_blocks) return;
  launch_cached(pieces);
  gathering_.erase(batch);
}

Station::Slot Station::slot_after(const Slot& first, std::uint64_t blocks) const {
  return {first.weights + blocks * plan_.weight_bytes, first.rows + blocks * plan_.block_bytes};
}

void Station::send(const Slot& target, const Piece& piece, const Upload& upload) {
  copy_->upload(target.rows, upload.rows, piece.rows * row_bytes_);
  if (plan_.weight_bytes > 0) copy_->upload(target.weights, upload.weights, piece.rows * sizeof(double));
  copy_->record(*upload.done);
}

void Station::launch_staged() {
  Flight& flight = *std::exchange(filling_, nullptr);
  launch(flight, flight.staging);
}

/// A launch takes neighbours of which only the last may be short.
void Station::launch_cached(std::vector<Piece>& pieces) {
  std::ranges::sort(pieces, {}, &Piece::position);
  for (auto first = pieces.begin(); first != pieces.end();) {
    auto end = first + 1;
    while (end != pieces.end() && end->position == end[-1].position + 1 && !is_short(end[-1])) ++end;
    Flight& flight = free_flight();
    flight.pieces.assign(first, end);
    launch(flight, cached_slot(first->position));
    first = end;
  }
}

void Station::launch(Flight& flight, const Slot& first) {
  Batch batch{first.rows, type_, rows_in(flight.pieces)};
  if (plan_.weight_bytes > 0) batch.weights = reinterpret_cast<const double*>(first.weights);
  if (task_->sink) batch.outputs = outputs_at(results_, batch.rows, task_->posteriors);
  copy_->record(*uploaded_);
  compute_->wait(*uploaded_);
  task_->program->enqueue(*compute_, buffers_, batch);
  if (task_->sink) {
    compute_->download(flight.results, results_, batch.rows * result_bytes_per_row(task_->posteriors));
  }
  compute_->record(*flight.done);
}

Station::Flight& Station::free_flight() {
  do {
    latest_ = (latest_ + 1) % flights;
  } while (&flights_[latest_] == filling_);
  land(flights_[latest_]);
  return flights_[latest_];
}

void Station::land(Flight& flight) {
  if (flight.pieces.empty()) return;
  card_.wait(*flight.done, Manner::eager);
  if (task_->sink) {
    const std::size_t best = task_->posteriors;
    const RowOutputs outputs = outputs_at(flight.results, rows_in(flight.pieces), best);
    std::size_t row = 0;
    for (const Piece& piece : flight.pieces) {
      task_->sink({piece.first_row,
                   {outputs.assignments + row, piece.rows},
                   {outputs.scores + row, piece.rows},
                   {outputs.posteriors + row * best, piece.rows * best},
                   {outputs.posterior_components + row * best, piece.rows * best}});
      row += piece.rows;
    }
  }
  flight.pieces.clear();
}

void Station::flush() {
  guarded([&] {
    if (filling_ != nullptr) launch_staged();
    for (auto& batch : gathering_) launch_cached(batch.second);
    gathering_.clear();
  });
}

void Station::finish() {
  flush();
  guarded([&] {
    for (std::size_t i = 0; i < flights; ++i) free_flight();
    card_.wait(*compute_);
  });
}

void Station::settle() noexcept {
  card_.settle(*copy_);
  card_.settle(*compute_);
}

}  // namespace mixtide::gpu
