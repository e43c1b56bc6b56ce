#include "device.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <map>
#include <stdexcept>
#include <utility>

#include "arena.hpp"
#include "sample_lanes.hpp"
#include "station.hpp"

namespace mixtide::gpu {
namespace {

using algorithms::Moments;
using engine::SumKernel;

/// One worker's way to the cards: two pinned buffers of a block, so that it fills one while the other is
/// sent.
class Porter {
 public:
  static constexpr std::size_t buffers = 2;

  Upload carry(Card& card, const engine::Block& block, const ArenaPlan& plan) {
    if (!pinned_) pinned_ = card.allocate(Place::pinned, buffers * (plan.weight_bytes + plan.block_bytes));
    turn_ = (turn_ + 1) % buffers;
    Buffer& buffer = buffers_[turn_];
    if (buffer.last != nullptr) buffer.last->wait(*buffer.sent[buffer.last], Manner::calm);
    if (!buffer.sent[&card]) buffer.sent[&card] = card.make_event();
    buffer.last = &card;
    std::byte* weights = pinned_.get() + turn_ * plan.weight_bytes;
    std::byte* rows = pinned_.get() + buffers * plan.weight_bytes + turn_ * plan.block_bytes;
    std::memcpy(rows, block.data, block.bytes());
    if (block.weights != nullptr) {
      std::memcpy(weights, block.weights, block.rows * sizeof(double));
    } else if (plan.weight_bytes > 0) {
      std::fill_n(reinterpret_cast<double*>(weights), block.rows, 1.0);
    }
    return {rows, weights, buffer.sent[&card].get()};
  }

 private:
  struct Buffer {
    Card* last = nullptr;
    std::map<Card*, std::unique_ptr<Event>> sent;
  };
  Memory pinned_;
  std::array<Buffer, buffers> buffers_;
  std::size_t turn_ = 0;
};

/// One job on this rank's cards, which take its blocks in turn.
class Crew {
 public:
  Crew(engine::Context& context, const DeviceSetup& setup, const engine::Dataset& data, const Target& target)
      : cards_(setup.cards),
        blocks_(data.my_blocks()),
        workload_(target.workload),
        row_bytes_(data.catalog().row_bytes()),
        reducer_(Reducer::lease(context.ranks(), setup.reducer)),
        porters_(data.threads()) {
    context.ranks().together([&] {
      for (std::size_t i = 0; i < cards_.size(); ++i) {
        plans_.push_back(plan_arena(*cards_[i], target, row_bytes_, largest_batch(target, setup.batch_blocks),
                                    setup.cache ? blocks_of(i) : 0));
      }
    });
  }

  void begin(const Task& task) {
    const Footprint& sizes = plans_[0].program;
    if (task.program->parameters().size() > sizes.parameters ||
        task.program->accumulator().bytes() > sizes.accumulator) {
      throw std::logic_error("a model is larger than the GPU's memory was planned for");
    }
    if (!transfer_)
      transfer_ = cards_[0]->allocate(Place::pinned, std::max(sizes.parameters, sizes.accumulator));
    for (std::size_t i = stations_.size(); i < cards_.size(); ++i) {
      stations_.emplace_back(*cards_[i], plans_[i], blocks_of(i));
    }
    std::ranges::copy(task.program->parameters(), transfer_.get());
    for (Station& station : stations_) station.begin(task, transfer_.get());
  }

  bool holds(std::uint64_t block) const { return stations_[card_of(block)].holds(position_of(block)); }
  bool keeps_blocks() const {
    return std::ranges::any_of(plans_, [](const ArenaPlan& plan) { return plan.cached_blocks > 0; });
  }

  void add(std::size_t worker, const engine::Block& block) {
    if (block.rows > workload_.block_rows ||
        block.columns * engine::element_bytes(block.type) != row_bytes_ ||
        (block.weights != nullptr && !workload_.weighted)) {
      throw std::logic_error("a block is not of the kind that the GPU's memory was planned for");
    }
    Station& station = stations_[card_of(block.index)];
    const Upload upload =
        block.data == nullptr ? Upload() : porters_[worker].carry(station.card(), block, plans_[0]);
    station.add(position_of(block.index), block, upload);
  }

  void finish() {
    for (Station& station : stations_) station.flush();
    for (Station& station : stations_) station.finish();
  }

  void settle() noexcept {
    for (Station& station : stations_) station.settle();
  }

  engine::ExactSums reduce(engine::Communicator& ranks, const Program& program) {
    finish();
    if (reducer_) {
      std::vector<Reducer::Member> members;
      for (const Station& station : stations_) members.push_back({station.accumulator(), &station.stream()});
      reducer_->reduce(ranks, program, members);
      return program.read(fetch(0, program));
    }
    engine::ExactSums sums = program.read(fetch(0, program));
    for (std::size_t i = 1; i < cards_.size(); ++i) sums.merge(program.read(fetch(i, program)));
    sums.allreduce(ranks);
    return sums;
  }

  /// After finish().
  Extremes extremes(const Program& program) {
    Extremes all = program.read_extremes(fetch(0, program));
    for (std::size_t i = 1; i < cards_.size(); ++i) {
      const Extremes more = program.read_extremes(fetch(i, program));
      for (std::size_t d = 0; d < all.minimum.size(); ++d) {
        all.minimum[d] = std::min(all.minimum[d], more.minimum[d]);
        all.maximum[d] = std::max(all.maximum[d], more.maximum[d]);
      }
    }
    return all;
  }

 private:
  std::size_t card_of(std::uint64_t block) const { return (block - blocks_.first) % cards_.size(); }
  std::uint64_t position_of(std::uint64_t block) const {
    return blocks_.contains(block) ? (block - blocks_.first) / cards_.size() : Station::visitor;
  }
  std::uint64_t blocks_of(std::size_t card) const {
    return (blocks_.size() + cards_.size() - 1 - card) / cards_.size();
  }

  /// A card's accumulator, valid until the next call.
  std::span<const std::int64_t> fetch(std::size_t card, const Program& program) {
    const std::span words(reinterpret_cast<std::int64_t*>(transfer_.get()),
                          program.accumulator().agreed_offset());
    Station& station = stations_[card];
    station.stream().download(words.data(), station.accumulator(), words.size_bytes());
    station.card().wait(station.stream());
    return words;
  }

  std::vector<Card*> cards_;
  engine::Range blocks_;
  algorithms::Workload workload_;
  std::size_t row_bytes_;
  Reducer::Lease reducer_;
  std::vector<ArenaPlan> plans_;
  Memory transfer_;  ///< Pinned: the parameters on their way in, then the sums on their way out.
  std::vector<Porter> porters_;
  std::deque<Station> stations_;  ///< Last, so that they settle before any pinned memory goes.
};

template <class Interface>
class PassKernel : public Interface {
 public:
  PassKernel(Crew& crew, Task task) : crew_(crew), task_(std::move(task)) {
    try {
      crew_.begin(task_);
    } catch (...) {
      crew_.settle();
      throw;
    }
  }
  ~PassKernel() override { crew_.settle(); }

  bool holds(std::uint64_t block) const override { return crew_.holds(block); }
  bool keeps_blocks() const override { return crew_.keeps_blocks(); }
  void process(std::size_t worker, std::span<const engine::Block> batch) override {
    for (const engine::Block& block : batch) crew_.add(worker, block);
  }
  void finish() override { crew_.finish(); }
  engine::ExactSums reduce(engine::Communicator& ranks) override {
    return crew_.reduce(ranks, *task_.program);
  }

 protected:
  Crew& crew_;
  Task task_;
};

class ColumnPass : public PassKernel<algorithms::ColumnKernel> {
 public:
  using PassKernel::PassKernel;

  void finish() override {
    crew_.finish();
    extremes_ = crew_.extremes(*task_.program);
  }
  std::vector<double> minimum() const override { return extremes_.minimum; }
  std::vector<double> maximum() const override { return extremes_.maximum; }

 private:
  Extremes extremes_;
};

class GpuKernels : public algorithms::Kernels {
 public:
  GpuKernels(engine::Context& context, const DeviceSetup& setup, const engine::Dataset& data,
             const Target& target)
      : target_(target), crew_(context, setup, data, target) {}

  std::unique_ptr<algorithms::ColumnKernel> column_sums(std::span<const double> origin) override {
    return std::make_unique<ColumnPass>(crew_, Task{column_program(target_, origin)});
  }
  std::unique_ptr<SumKernel> cluster_sums(const Matrix& centres, Moments moments) override {
    return start({cluster_sums_program(target_, centres, moments)});
  }
  std::unique_ptr<SumKernel> nearest(const Matrix& centres, algorithms::RowSink sink) override {
    return start({nearest_program(target_, centres), std::move(sink)});
  }
  std::unique_ptr<SumKernel> mixture_sums(const GmmModel& model, Moments moments,
                                          std::span<const std::uint32_t> careful) override {
    return start({mixture_sums_program(target_, model, moments, careful)});
  }
  std::unique_ptr<SumKernel> mixture_scores(const GmmModel& model, std::size_t posteriors,
                                            algorithms::RowSink sink) override {
    return start({mixture_scores_program(target_, model, posteriors), std::move(sink), posteriors});
  }

 private:
  std::unique_ptr<SumKernel> start(Task task) {
    return std::make_unique<PassKernel<SumKernel>>(crew_, std::move(task));
  }

  Target target_;
  Crew crew_;
};

class GpuDevice : public algorithms::Device {
 public:
  explicit GpuDevice(DeviceSetup setup) : setup_(std::move(setup)) {}

  const DeviceSetup& setup() const { return setup_; }
  std::string kind() const override { return "gpu"; }

  std::string description() const override {
    std::vector<std::string> labels;
    for (const Card* card : setup_.cards) labels.push_back(card->info().label());
    return fmt::format("{}; {}{}", fmt::join(labels, ", "), describe(setup_.tier),
                       setup_.reducer != nullptr ? "; NCCL" : "");
  }

  engine::Needs needs(const algorithms::Workload& workload) const override {
    const Target target{workload, setup_.tier};
    const Footprint sizes = footprint(target, 1);
    const std::size_t block =
        workload.block_rows * workload.columns * sizeof(double) + weight_bytes(workload);
    const std::size_t results = flights * largest_batch(target, setup_.batch_blocks) * workload.block_rows *
                                result_bytes_per_row(workload.posteriors);
    return {
        {"pinned buffers for rows", 0, pinned_footprint(Porter::buffers * block)},
        {"pinned buffers for results", setup_.cards.size() * pinned_footprint(results) +
                                           pinned_footprint(std::max(sizes.parameters, sizes.accumulator))},
        {"packed model", sizes.parameters},
        {"sums", 2 * sizes.accumulator}};
  }

  std::unique_ptr<algorithms::Kernels> bind(engine::Context& context, const engine::Dataset& data,
                                            const algorithms::Workload& workload) override {
    return std::make_unique<GpuKernels>(context, setup_, data, Target{workload, setup_.tier});
  }

  engine::Need sample_need(const algorithms::Workload& workload) const override {
    return {"pinned buffers and sums", 0, sample_lane_bytes(setup_, workload)};
  }

  std::unique_ptr<algorithms::SampleKernels> bind_samples(const algorithms::Workload& workload,
                                                          std::size_t workers) override {
    return make_sample_lanes(setup_, workload, workers);
  }

 private:
  DeviceSetup setup_;
};

}  // namespace

std::unique_ptr<algorithms::Device> make_device(DeviceSetup setup) {
  return std::make_unique<GpuDevice>(std::move(setup));
}

const DeviceSetup& setup_of(const algorithms::Device& device) {
  return dynamic_cast<const GpuDevice&>(device).setup();
}

std::string describe(Tier tier) { return tier == Tier::plain ? "plain kernels" : "tensor-core kernels"; }

}  // namespace mixtide::gpu
