#include <fmt/format.h>

#include <array>
#include <cmath>
#include <string_view>
#include <vector>

#include <mixtide/engine/dataset.hpp>
#include <mixtide/engine/pass.hpp>
#include <mixtide/engine/source.hpp>
#include <mixtide/error.hpp>

#include "device.hpp"

namespace mixtide::gpu {
namespace {

using algorithms::Moments;

// No size is a multiple of a tile's.
constexpr std::size_t probe_rows = 75;
constexpr std::size_t probe_columns = 19;
constexpr std::size_t probe_components = 11;

/// Irregular values from -1 to 1.
double wobble(std::size_t index) { return std::sin(static_cast<double>(index * index)); }

/// Components that overlap enough to share rows, while each row has one clearly nearest mean.
GmmModel probe_model() {
  GmmModel model{std::vector(probe_components, 1.0 / probe_components),
                 Matrix(probe_components, probe_columns), Matrix(probe_components, probe_columns)};
  for (std::size_t i = 0; i < probe_components * probe_columns; ++i) {
    model.means.values[i] = 3 + wobble(i);
    model.covariances.values[i] = 3 + wobble(i + 1000);
  }
  return model;
}

/// The sums of each kind of kernel.
std::vector<engine::ExactSums> probe(algorithms::Device& device) {
  const GmmModel model = probe_model();
  std::vector<float> values(probe_rows * probe_columns);
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<float>(model.means.values[i % (probe_components * probe_columns)] +
                                   0.3 * wobble(i + 2000));
  }
  engine::Runtime runtime(std::uint64_t{1} << 30, 1);
  engine::Job job{runtime};
  engine::Communicator alone;
  engine::Context context(job, alone);
  const auto source =
      engine::make_array_source({values.data(), engine::ElementType::float32, probe_rows, probe_columns});
  engine::Dataset data(context, *source, {.block_rows = probe_rows});
  const auto kernels = device.bind(
      context, data, {probe_columns, probe_rows, probe_components, probe_components, probe_components});

  std::vector<engine::ExactSums> sums;
  const auto run = [&](std::unique_ptr<engine::SumKernel> kernel) {
    sums.push_back(engine::reduce_blocks(context, data, {"check"}, *kernel));
  };
  run(kernels->column_sums(model.means.row(0)));
  run(kernels->cluster_sums(model.means, Moments::first));
  run(kernels->mixture_sums(model, Moments::second, {}));
  return sums;
}

}  // namespace

void check_against_cpu(Card& card, Tier tier) {
  constexpr double tolerance = 1e-4;
  const std::array<std::string_view, 3> names{"column statistics", "k-means", "E-step"};
  const auto expected = probe(*algorithms::make_cpu_device());
  const auto found = probe(*make_device({.cards = {&card}, .tier = tier, .batch_blocks = 1}));
  for (std::size_t kernel = 0; kernel < names.size(); ++kernel) {
    for (std::size_t i = 0; i < expected[kernel].size(); ++i) {
      const double truth = expected[kernel][i];
      if (std::fabs(found[kernel][i] - truth) <= tolerance * (1 + std::fabs(truth))) continue;
      throw Error(
          fmt::format("{}, {}, computes wrongly: in the start-up check of its {}, sum {} is {:.9g} but "
                      "{:.9g} on the CPU. Leave "
                      "it out with CUDA_VISIBLE_DEVICES, or use --device cpu.",
                      card.info().label(), card.info().uuid, names[kernel], i, found[kernel][i], truth));
    }
  }
}

}  // namespace mixtide::gpu
