#pragma once

#include <memory>

#include <mixtide/algorithms/kernels.hpp>
#include <mixtide/mixtide.hpp>

namespace mixtide::app {

/// Collective. The device for one call, of the same kind on every rank.
std::unique_ptr<algorithms::Device> choose_device(engine::Context& context, const SessionOptions& options);

}  // namespace mixtide::app
