#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include <mixtide/algorithms/mixture_sums.hpp>

#include "cpu/bound_store.hpp"
#include "cpu/kernels.hpp"
#include "cpu/list_kernel.hpp"

namespace mixtide::algorithms {
namespace {

class CpuKernels : public Kernels, public ShortlistKernels {
 public:
  CpuKernels(const cpu::Setting& setting, const engine::Dataset& data, const Workload& workload)
      : setting_(setting),
        precision_(workload.precision),
        block_rows_(data.layout().block_rows()),
        bounds_(data, workload) {}

  std::unique_ptr<ColumnKernel> column_sums(std::span<const double> origin) override {
    return cpu::make_column_kernel(setting_, origin);
  }
  std::unique_ptr<engine::SumKernel> cluster_sums(const Matrix& centres, Moments moments) override {
    return cpu::make_cluster_kernel(setting_, centres, moments, nullptr, &bounds_);
  }
  std::unique_ptr<engine::SumKernel> nearest(const Matrix& centres, RowSink sink) override {
    // Re-seeding asks about some of the centres, and the bounds are for all.
    return cpu::make_cluster_kernel(setting_, centres, Moments::none, std::move(sink),
                                    centres.rows < bounds_.centres() ? nullptr : &bounds_);
  }
  void keep_bounds(const engine::Context& context) override { bounds_.open(context); }
  void drop_bounds(const engine::Context& context) override { bounds_.close(context); }
  std::unique_ptr<engine::SumKernel> mixture_sums(const GmmModel& model, Moments moments,
                                                  std::span<const std::uint32_t> careful) override {
    return mixture(model, {precision_, moments, careful});
  }
  std::unique_ptr<engine::SumKernel> mixture_scores(const GmmModel& model, std::size_t posteriors,
                                                    RowSink sink) override {
    return mixture(model, {.precision = precision_, .posteriors = posteriors, .sink = std::move(sink)});
  }
  std::unique_ptr<engine::SumKernel> listed_sums(const GmmModel& model,
                                                 const ShortlistRequest& request) override {
    const auto make = [&](const GmmModel& form) {
      return cpu::make_list_kernel(setting_, form, request, precision_, block_rows_);
    };
    return model.covariance == Covariance::spherical ? spherical_kernel(model, make) : make(model);
  }

 private:
  std::unique_ptr<engine::SumKernel> mixture(const GmmModel& model, const cpu::MixtureRequest& request) {
    if (model.covariance == Covariance::full) return cpu::make_full_kernel(setting_, model, request);
    if (model.covariance == Covariance::tied) return cpu::make_tied_kernel(setting_, model, request);
    const auto diagonal = [&](const GmmModel& form) {
      return cpu::make_mixture_kernel(setting_, form, request);
    };
    return model.covariance == Covariance::spherical ? spherical_kernel(model, diagonal) : diagonal(model);
  }

  cpu::Setting setting_;
  Precision precision_;
  std::size_t block_rows_;
  cpu::BoundStore bounds_;
};

class CpuSampleKernels : public SampleKernels {
 public:
  CpuSampleKernels(const cpu::Setting& setting, Precision precision)
      : setting_(setting), precision_(precision) {}

  std::size_t workers() const override { return setting_.threads; }
  std::unique_ptr<SampleKernel> open(std::size_t /*worker*/, const GmmModel& model,
                                     Moments moments) override {
    return cpu::make_sample_kernel(setting_.routines, model, precision_, moments);
  }

 private:
  cpu::Setting setting_;
  Precision precision_;
};

class CpuDevice : public Device {
 public:
  explicit CpuDevice(const cpu::Routines& routines) : routines_(routines) {}

  std::string kind() const override { return "cpu"; }
  std::string description() const override {
    const std::string_view name = routines_.instruction_set;
    return fmt::format("{}, {}-bit vectors", name == "AVX3" ? "AVX-512" : name, routines_.vector_bits);
  }

  engine::Needs needs(const Workload& workload) const override {
    engine::Needs each{cpu::column_need(workload.columns)};
    if (workload.centres > 0) {
      each.push_back(
          cpu::cluster_need({workload.centres, workload.columns, Moments::count}, workload.block_rows));
    }
    if (workload.clusters > 0) {
      each.push_back(
          cpu::cluster_need({workload.clusters, workload.columns, Moments::second}, workload.block_rows));
    }
    if (workload.components > 0) {
      each.push_back(cpu::mixture_need(workload));
      if (workload.covariance == Covariance::spherical) {  // Its diagonal form.
        each.back().bytes += workload.components * (2 * workload.columns + 1) * sizeof(double);
      }
      if (workload.covariance == Covariance::full) each.push_back(cpu::full_need(workload));
      if (workload.covariance == Covariance::tied) each.push_back(cpu::tied_need(workload));
      if (workload.shortlist) each.push_back(cpu::list_need(workload));
    }
    // One kernel exists at a time.
    return {{"kernels and sums", std::ranges::max(each, {}, &engine::Need::bytes).bytes,
             std::ranges::max(each, {}, &engine::Need::bytes_per_thread).bytes_per_thread}};
  }

  std::unique_ptr<Kernels> bind(engine::Context& /*context*/, const engine::Dataset& data,
                                const Workload& workload) override {
    return std::make_unique<CpuKernels>(cpu::Setting{routines_, data.threads()}, data, workload);
  }

  engine::Need sample_need(const Workload& workload) const override {
    const SumLayout layout{workload.components, workload.columns, Moments::second};
    return {"kernels", 0,
            cpu::mixture_need(workload).total(1) - layout.size() * engine::ExactSums::bytes_per_sum};
  }

  std::unique_ptr<SampleKernels> bind_samples(const Workload& workload, std::size_t workers) override {
    return std::make_unique<CpuSampleKernels>(cpu::Setting{routines_, workers}, workload.precision);
  }

 private:
  const cpu::Routines& routines_;
};

}  // namespace

const cpu::Routines& cpu::default_routines() {
  const char* value = std::getenv("MIXTIDE_VECTOR_BITS");
  const std::string text = value != nullptr && *value != '\0' ? value : "512";
  if (text != "128" && text != "256" && text != "512") {
    throw UsageError(
        fmt::format("MIXTIDE_VECTOR_BITS is '{}'. Set it to 128, 256 or 512, or unset it.", text));
  }
  return routines_for(std::stoul(text));
}

std::unique_ptr<Device> make_cpu_device(std::size_t vector_bits) {
  return std::make_unique<CpuDevice>(vector_bits == 0 ? cpu::default_routines()
                                                      : cpu::routines_for(vector_bits));
}

}  // namespace mixtide::algorithms
