#include "src/batches.hpp"

#include <algorithm>
#include <string>

#include <mixtide/engine/unit_rows.hpp>

#include "src/guest_kernels.hpp"

namespace mixtide::algorithms {
namespace {

class SampleObserver : public Observer {
 public:
  explicit SampleObserver(const engine::Context& context) : context_(context) {}

  void message(Severity severity, std::string_view text) override {
    if (severity == Severity::note) return context_.note(marked(text));
    context_.detail(marked(text));
  }
  void progress(const Progress& progress) override {
    const std::string label = marked(progress.label);
    Progress relabelled = progress;
    relabelled.label = label;
    context_.progress(relabelled);
  }

 private:
  static std::string marked(std::string_view text) { return std::string("sample, ").append(text); }

  const engine::Context& context_;
};

/// A start makes some tens of passes, which on a 32nd of the data cost about as much as one on all.
std::uint64_t wanted_sample_rows(const Batches::Sizes& sizes, std::uint64_t rows) {
  constexpr std::uint64_t smallest = 1 << 14;
  const std::uint64_t most_each = std::max<std::uint64_t>(1024, 4 * sizes.least_rows);
  return std::max(
      smallest, std::clamp(rows / 32, 2 * sizes.least_rows * sizes.components, most_each * sizes.components));
}

/// The dataset's cache has taken what memory was left, but the sample's rows are read far more often.
void make_room_for_sample(engine::Context& context, const engine::Source& sample, std::size_t block_rows) {
  constexpr std::uint64_t page = 1 << 13;
  const auto ranks = static_cast<std::uint64_t>(context.ranks().size());
  const std::uint64_t blocks = sample.catalog().rows() / block_rows / ranks + 2;
  const std::uint64_t block_bytes = block_rows * (sample.catalog().row_bytes() + sizeof(double)) + page;
  const std::uint64_t bytes = std::min(blocks * block_bytes, context.budget().available());
  if (bytes > 0) context.budget().plan({{"sample", bytes}}, 1);
}

}  // namespace

Batches::Batches(const Workspace& work, const Sizes& sizes, const engine::FeedOptions& options,
                 engine::Random random)
    : data_(work.data), sizes_(sizes), feed_(work.data, options) {
  if (data_.source().local_rows() && work.context.ranks().size() > 1) {
    throw UsageError(
        "--batch-rows draws each batch from all rows, so every rank must be able to read them all. Give "
        "files, "
        "or the whole array on each rank, in place of a local array.");
  }
  draw_sample(work, random);
}

engine::BatchPlan Batches::plan(engine::Random random) const {
  // Some hundreds of runs make a batch like the whole; more would only cost reads.
  const std::uint64_t rows = sizes_.batch_rows;
  const std::uint64_t shortest = std::clamp<std::uint64_t>(rows / 16, 1, 16);
  return {data_.rows(), rows, std::clamp<std::uint64_t>(rows / 256, shortest, 1024), random};
}

void Batches::draw_sample(const Workspace& work, engine::Random random) {
  constexpr std::uint64_t run_rows = 8;
  const std::uint64_t counting = data_.weight_summary().positive_rows;
  const std::uint64_t wanted = wanted_sample_rows(sizes_, counting);
  if (counting <= 2 * wanted) return;
  const auto rows = static_cast<std::uint64_t>(__uint128_t{wanted} * data_.rows() / counting);
  sample_source_ = feed_.source_of({data_.rows(), rows, run_rows, random}, 0);
  if (engine::has_unit_rows(data_.source())) unit_rows_ = engine::make_unit_rows(*sample_source_);
  const engine::Source& source = unit_rows_ ? *unit_rows_ : *sample_source_;
  work.context.ranks().together(
      [&] { make_room_for_sample(work.context, source, data_.layout().block_rows()); });
  sample_ = std::make_unique<engine::Dataset>(work.context, source, data_);
  if (sample_->weight_summary().positive_rows < sizes_.components) sample_.reset();
  sample_kernels_ = make_guest_kernels(work);
}

void Batches::on_sample(const Workspace& work, const std::function<void(const Workspace&)>& use) {
  work.context.check_cancelled();
  engine::Job& job = work.context.job();
  SampleObserver observer(work.context);
  engine::Job marked{job.runtime, &observer, job.trace, job.stop, job.deadline};
  engine::Context context(marked, work.context.ranks());
  use({context, sample_ ? *sample_ : work.data, sample_ ? *sample_kernels_ : work.kernels, work.journal});
  job.effort.add(marked.effort.total());
}

}  // namespace mixtide::algorithms
