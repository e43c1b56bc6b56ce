#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <string>

#include <mixtide/gpu/driver.hpp>

namespace mixtide::gpu {

/// Makes the card the calling thread's current device.
void select_card(int card);

/// `stream` must come from cuda_driver().
cudaStream_t native_handle(Stream& stream);

/// See Driver::load_nccl.
std::unique_ptr<Nccl> load_nccl_library(const std::string& path);

}  // namespace mixtide::gpu
