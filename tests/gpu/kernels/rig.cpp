#include "rig.hpp"

#include <algorithm>
#include <stdexcept>

namespace mixtide::gpu::testing {
namespace {

template <class T>
class Output {
 public:
  Output(Backend& backend, std::size_t count)
      : backend_(backend), count_(count), memory_(backend.allocate(count * sizeof(T))) {}

  T* at(std::size_t index) const { return static_cast<T*>(memory_.get()) + index; }

  /// Empty if the program wrote nothing.
  std::vector<T> fetch() const {
    std::vector<T> values(count_);
    if (count_ == 0) return values;
    backend_.copy(values.data(), memory_.get(), count_ * sizeof(T));
    const auto untouched = [](std::byte byte) { return byte == std::byte{0xff}; };
    if (std::ranges::all_of(std::as_bytes(std::span(values)), untouched)) values.clear();
    return values;
  }

 private:
  Backend& backend_;
  std::size_t count_;
  Backend::Memory memory_;
};

}  // namespace

Result run_pass(Backend& backend, const Target& target, const Program& program, const Matrix& rows,
                const Feed& feed) {
  const Footprint sizes = footprint(target, feed.batch_blocks);
  if (program.parameters().size() > sizes.parameters || program.accumulator().bytes() > sizes.accumulator) {
    throw std::logic_error("the program exceeds its footprint");
  }
  Result result;
  result.words.resize(program.accumulator().bytes() / sizeof(std::int64_t));
  const auto parameters = upload(backend, program.parameters(), sizes.parameters);
  const auto accumulator = upload<std::int64_t>(backend, result.words, sizes.accumulator);
  const auto scratch = backend.allocate(sizes.scratch);
  const std::size_t wanted = target.workload.posteriors;
  const Output<std::int32_t> assignments(backend, rows.rows);
  const Output<double> scores(backend, rows.rows);
  const Output<float> posteriors(backend, rows.rows * wanted);
  const Output<std::int32_t> components(backend, rows.rows * wanted);

  const std::size_t batch_rows = feed.batch_blocks * target.workload.block_rows;
  std::vector<Backend::Memory> batches;
  for (std::size_t first = 0; first < rows.rows; first += batch_rows) {
    const std::size_t count = std::min(batch_rows, rows.rows - first);
    const auto values = std::span(rows.values).subspan(first * rows.columns, count * rows.columns);
    const auto weights = feed.weights.empty() ? nullptr : upload(backend, feed.weights.subspan(first, count));
    batches.push_back(weights);
    batches.push_back(feed.type == engine::ElementType::float64
                          ? upload(backend, values)
                          : upload<float>(backend, std::vector<float>(values.begin(), values.end())));
    program.enqueue(backend, {parameters.get(), accumulator.get(), scratch.get()},
                    {batches.back().get(),
                     feed.type,
                     count,
                     {assignments.at(first), scores.at(first), posteriors.at(first * wanted),
                      components.at(first * wanted)},
                     static_cast<const double*>(weights.get())});
  }
  result.words.resize(program.accumulator().agreed_offset());
  backend.copy(result.words.data(), accumulator.get(), result.words.size() * sizeof(std::int64_t));
  result.assignments = assignments.fetch();
  result.scores = scores.fetch();
  result.posteriors = posteriors.fetch();
  result.posterior_components = components.fetch();
  return result;
}

}  // namespace mixtide::gpu::testing
