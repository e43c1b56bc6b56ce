#include "src/guest_kernels.hpp"

namespace mixtide::algorithms {
namespace {

class GuestColumns : public GuestKernel<ColumnKernel> {
 public:
  using GuestKernel::GuestKernel;
  std::vector<double> minimum() const override { return kernel().minimum(); }
  std::vector<double> maximum() const override { return kernel().maximum(); }
};

class GuestKernels : public Kernels {
 public:
  explicit GuestKernels(const Workspace& work)
      : host_(work.kernels), first_index_(work.data.layout().blocks()) {}

  std::unique_ptr<ColumnKernel> column_sums(std::span<const double> origin) override {
    return std::make_unique<GuestColumns>(host_.column_sums(origin), first_index_);
  }
  std::unique_ptr<engine::SumKernel> cluster_sums(const Matrix& centres, Moments moments) override {
    return guest(host_.cluster_sums(centres, moments));
  }
  std::unique_ptr<engine::SumKernel> nearest(const Matrix& centres, RowSink sink) override {
    return guest(host_.nearest(centres, std::move(sink)));
  }
  std::unique_ptr<engine::SumKernel> mixture_sums(const GmmModel& model, Moments moments,
                                                  std::span<const std::uint32_t> careful) override {
    return guest(host_.mixture_sums(model, moments, careful));
  }
  std::unique_ptr<engine::SumKernel> mixture_scores(const GmmModel& model, std::size_t posteriors,
                                                    RowSink sink) override {
    return guest(host_.mixture_scores(model, posteriors, std::move(sink)));
  }

 private:
  std::unique_ptr<engine::SumKernel> guest(std::unique_ptr<engine::SumKernel> kernel) const {
    return std::make_unique<GuestKernel<>>(std::move(kernel), first_index_);
  }

  Kernels& host_;
  std::uint64_t first_index_;
};

}  // namespace

std::unique_ptr<Kernels> make_guest_kernels(const Workspace& work) {
  return std::make_unique<GuestKernels>(work);
}

}  // namespace mixtide::algorithms
