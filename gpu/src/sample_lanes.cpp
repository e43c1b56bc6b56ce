#include "sample_lanes.hpp"

#include <algorithm>
#include <cstring>
#include <deque>

#include <mixtide/gpu/program.hpp>

namespace mixtide::gpu {
namespace {

/// The parts of one worker's memory on a card, in their order.
struct LaneSizes {
  explicit LaneSizes(const Target& target)
      : program(footprint(target, 1)),
        block(target.workload.block_rows * target.workload.columns * sizeof(double)) {}

  std::size_t on_card() const { return program.parameters + program.accumulator + program.scratch + block; }
  /// One buffer carries the parameters, then each block, then the sums.
  std::size_t pinned() const { return std::max({program.parameters, program.accumulator, block}); }

  Footprint program;
  std::size_t block;
};

class SampleLane {
 public:
  SampleLane(Card& card, const LaneSizes& sizes)
      : card_(card),
        arena_(card.allocate(Place::device, sizes.on_card())),
        pinned_(card.allocate(Place::pinned, sizes.pinned())),
        stream_(card.make_stream()),
        passed_(card.make_event()) {
    std::byte* accumulator = arena_.get() + sizes.program.parameters;
    std::byte* scratch = accumulator + sizes.program.accumulator;
    buffers_ = {arena_.get(), accumulator, scratch};
    rows_ = scratch + sizes.program.scratch;
  }
  SampleLane(const SampleLane&) = delete;
  SampleLane& operator=(const SampleLane&) = delete;
  ~SampleLane() { card_.settle(*stream_); }

  void load(const Program& program) { send(arena_.get(), program.parameters()); }

  engine::ExactSums sum(const Program& program, const algorithms::BlockFeed& blocks) {
    stream_->zero(buffers_.accumulator, program.accumulator().bytes());
    while (const std::optional<engine::Block> block = blocks()) {
      send(rows_, {static_cast<const std::byte*>(block->data), block->bytes()});
      program.enqueue(*stream_, buffers_, {rows_, block->type, block->rows});
    }
    const std::span words(reinterpret_cast<std::int64_t*>(pinned_.get()),
                          program.accumulator().agreed_offset());
    stream_->download(words.data(), buffers_.accumulator, words.size_bytes());
    stream_->record(*passed_);
    card_.wait(*passed_, Manner::calm);
    return program.read(words);
  }

 private:
  void send(std::byte* target, std::span<const std::byte> bytes) {
    card_.wait(*passed_, Manner::calm);
    std::memcpy(pinned_.get(), bytes.data(), bytes.size());
    stream_->upload(target, pinned_.get(), bytes.size());
    stream_->record(*passed_);
  }

  Card& card_;
  Memory arena_;
  Memory pinned_;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<Event> passed_;  ///< The pinned buffer is free again.
  Buffers buffers_;
  std::byte* rows_ = nullptr;
};

class LaneKernel : public algorithms::SampleKernel {
 public:
  LaneKernel(SampleLane& lane, std::unique_ptr<Program> program) : lane_(lane), program_(std::move(program)) {
    lane_.load(*program_);
  }

  void add(const algorithms::BlockFeed& blocks, std::span<double> sums) override {
    const engine::ExactSums exact = lane_.sum(*program_, blocks);
    for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += exact[i];
  }

 private:
  SampleLane& lane_;
  std::unique_ptr<Program> program_;
};

class SampleLanes : public algorithms::SampleKernels {
 public:
  SampleLanes(const DeviceSetup& setup, const Target& target, std::size_t workers) : target_(target) {
    const LaneSizes sizes(target);
    for (std::size_t worker = 0; worker < workers; ++worker) {
      Card& card = *setup.cards[worker % setup.cards.size()];
      if (worker > 0 && std::min(card.budget().available(), card.usable_bytes()) < sizes.on_card()) break;
      reservations_.push_back(card.reserve([&](std::uint64_t /*available*/) {
        return engine::Needs{{"one thread's model, rows and sums", sizes.on_card()}};
      }));
      lanes_.emplace_back(card, sizes);
    }
  }

  std::size_t workers() const override { return lanes_.size(); }

  std::unique_ptr<algorithms::SampleKernel> open(std::size_t worker, const GmmModel& model,
                                                 algorithms::Moments moments) override {
    return std::make_unique<LaneKernel>(lanes_[worker], mixture_sums_program(target_, model, moments, {}));
  }

 private:
  Target target_;
  std::vector<engine::Budget::Plan> reservations_;
  std::deque<SampleLane> lanes_;
};

}  // namespace

std::unique_ptr<algorithms::SampleKernels> make_sample_lanes(const DeviceSetup& setup,
                                                             const algorithms::Workload& workload,
                                                             std::size_t workers) {
  return std::make_unique<SampleLanes>(setup, Target{workload, setup.tier}, workers);
}

std::uint64_t sample_lane_bytes(const DeviceSetup& setup, const algorithms::Workload& workload) {
  const LaneSizes sizes({workload, setup.tier});
  return pinned_footprint(sizes.pinned()) + sizes.program.parameters + sizes.program.accumulator;
}

}  // namespace mixtide::gpu
