#include <mixtide/gpu/driver.hpp>

namespace mixtide::gpu {

std::shared_ptr<Driver> cuda_driver() { return nullptr; }

}  // namespace mixtide::gpu
