#pragma once

#include <mixtide/algorithms/sample_kernels.hpp>

#include "device.hpp"

namespace mixtide::gpu {

/// Gives each worker a stream and memory of its own on one of the cards, so that their samples overlap.
/// Throws Error if not even one fits.
std::unique_ptr<algorithms::SampleKernels> make_sample_lanes(const DeviceSetup& setup,
                                                             const algorithms::Workload& workload,
                                                             std::size_t workers);

/// Host memory for each worker.
std::uint64_t sample_lane_bytes(const DeviceSetup& setup, const algorithms::Workload& workload);

}  // namespace mixtide::gpu
