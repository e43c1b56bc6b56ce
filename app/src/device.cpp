#include "device.hpp"

namespace mixtide::app {

std::unique_ptr<algorithms::Device> choose_device(engine::Context& /*context*/,
                                                  const SessionOptions& options) {
  if (options.device == DeviceChoice::gpu)
    throw Error("--device gpu: this build cannot use a GPU. Use --device cpu.");
  return algorithms::make_cpu_device();
}

}  // namespace mixtide::app
