#include "runtime.hpp"

#include <fmt/format.h>
#include <sys/resource.h>

#include <cstdlib>
#include <filesystem>
#include <string_view>

#include <mixtide/error.hpp>

namespace mixtide::gpu {
namespace {

/// The runtime would report the same failure again at the next launch, unless it is read.
void forget_error() { static_cast<void>(cudaGetLastError()); }

std::string explain(cudaError_t status) {
  forget_error();
  std::string text = fmt::format("{} (CUDA error {})", cudaGetErrorString(status), static_cast<int>(status));
  rlimit space{};
  if (status == cudaErrorMemoryAllocation && getrlimit(RLIMIT_AS, &space) == 0 &&
      space.rlim_cur != RLIM_INFINITY) {
    text += "; CUDA maps far more than it uses, so lift the limit on address space (ulimit -v, h_vmem)";
  }
  return text;
}

void check(int card, std::string_view action, cudaError_t status) {
  if (status != cudaSuccess)
    throw Error(fmt::format("GPU {} failed to {}: {}", card, action, explain(status)));
}

bool finished(int card, cudaError_t status) {
  if (status == cudaErrorNotReady) return false;
  check(card, "finish its work", status);
  return true;
}

std::string version_text(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

/// 0 without a driver.
int driver_version() {
  int version = 0;
  return cudaDriverGetVersion(&version) == cudaSuccess ? version : 0;
}

std::string why_no_card(cudaError_t status) {
  const std::string words = explain(status);
  if (driver_version() == 0) return "no NVIDIA driver is installed";
  if (status == cudaErrorInsufficientDriver) {
    return fmt::format(
        "the driver supports CUDA {} and this build needs {}; update it, or build mixtide with an older CUDA",
        version_text(driver_version()), CUDART_VERSION / 1000);
  }
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES"); visible != nullptr) {
    return fmt::format("with CUDA_VISIBLE_DEVICES='{}', {}", visible, words);
  }
  return "the driver says: " + words;
}

CardInfo describe_card(int card) {
  cudaDeviceProp about{};
  check(card, "describe itself", cudaGetDeviceProperties(&about, card));
  std::string uuid = "GPU";
  for (int i = 0; i < 16; ++i) {
    const bool dash = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
    uuid += fmt::format("{}{:02x}", dash ? "-" : "", static_cast<unsigned char>(about.uuid.bytes[i]));
  }
  return {.index = card,
          .name = about.name,
          .uuid = uuid,
          .bus = fmt::format("{:08x}:{:02x}:{:02x}", about.pciDomainID, about.pciBusID, about.pciDeviceID),
          .capability = 10 * about.major + about.minor,
          .memory = about.totalGlobalMem};
}

class CudaEvent : public Event {
 public:
  explicit CudaEvent(int card) : card_(card) {
    select_card(card);
    check(card, "make an event", cudaEventCreateWithFlags(&handle_, cudaEventDisableTiming));
  }
  ~CudaEvent() override {
    if (cudaSetDevice(card_) == cudaSuccess) cudaEventDestroy(handle_);
  }

  bool done() override {
    select_card(card_);
    return finished(card_, cudaEventQuery(handle_));
  }
  cudaEvent_t handle() const { return handle_; }

 private:
  int card_;
  cudaEvent_t handle_ = nullptr;
};

class CudaStream : public Stream {
 public:
  explicit CudaStream(int card) : card_(card) {
    select_card(card);
    check(card, "make a stream", cudaStreamCreateWithFlags(&handle_, cudaStreamNonBlocking));
  }
  ~CudaStream() override {
    if (cudaSetDevice(card_) == cudaSuccess) cudaStreamDestroy(handle_);
  }

  void launch(const Launch& launch) override {
    check(card_, "launch a kernel", static_cast<cudaError_t>(launch_on_stream(launch, selected())));
  }
  void upload(void* device, const void* host, std::size_t bytes) override {
    check(card_, "take a copy", cudaMemcpyAsync(device, host, bytes, cudaMemcpyHostToDevice, selected()));
  }
  void download(void* host, const void* device, std::size_t bytes) override {
    check(card_, "give a copy", cudaMemcpyAsync(host, device, bytes, cudaMemcpyDeviceToHost, selected()));
  }
  void zero(void* device, std::size_t bytes) override {
    check(card_, "clear memory", cudaMemsetAsync(device, 0, bytes, selected()));
  }
  void record(Event& event) override {
    check(card_, "record an event", cudaEventRecord(static_cast<CudaEvent&>(event).handle(), selected()));
  }
  void wait(Event& event) override {
    check(card_, "order its streams",
          cudaStreamWaitEvent(selected(), static_cast<CudaEvent&>(event).handle(), 0));
  }
  bool idle() override { return finished(card_, cudaStreamQuery(selected())); }
  cudaStream_t handle() const { return handle_; }

 private:
  cudaStream_t selected() const {
    select_card(card_);
    return handle_;
  }

  int card_;
  cudaStream_t handle_ = nullptr;
};

class CudaDriver : public Driver {
 public:
  std::uint64_t host_bytes(std::size_t cards, bool nccl) const override {
    std::error_code ignored;
    const bool present =
        std::filesystem::exists("/dev/nvidiactl", ignored) || std::filesystem::exists("/dev/dxg", ignored);
    const std::uint64_t mebibytes = 128 + 160 * cards + (nccl ? 512 + 256 * cards : 0);
    return present ? mebibytes << 20 : 0;
  }

  std::string version() const override {
    const int driver = driver_version();
    return fmt::format("built with {}; {}", version_text(CUDART_VERSION),
                       driver > 0 ? "the driver supports " + version_text(driver) : "no driver");
  }

  std::vector<CardInfo> cards() override {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status != cudaSuccess || count == 0)
      throw Error(why_no_card(status != cudaSuccess ? status : cudaErrorNoDevice));
    std::vector<CardInfo> cards;
    cards.reserve(static_cast<std::size_t>(count));
    for (int card = 0; card < count; ++card) cards.push_back(describe_card(card));
    return cards;
  }

  Tier open(int card) override {
    Tier tier = Tier::plain;
    cudaError_t status = cudaSetDevice(card);
    if (status == cudaSuccess) status = static_cast<cudaError_t>(load_kernels(tier));
    if (status == cudaSuccess) return tier;

    const std::string words = explain(status);
    const CardInfo info = describe_card(card);
    if (status != cudaErrorNoKernelImageForDevice && status != cudaErrorInvalidDeviceFunction &&
        status != cudaErrorUnsupportedPtxVersion) {
      throw Error(fmt::format("{} cannot be opened: {}", info.label(), words));
    }
    throw Error(
        fmt::format("this build has no code for {}; build mixtide with {}-DCMAKE_CUDA_ARCHITECTURES={}",
                    info.label(), info.capability < 75 ? "CUDA 12 and " : "", info.capability));
  }

  std::uint64_t free_bytes(int card) override {
    std::size_t free = 0;
    std::size_t total = 0;
    select_card(card);
    check(card, "tell its free memory", cudaMemGetInfo(&free, &total));
    return free;
  }

  void* allocate(int card, Place place, std::size_t bytes) override {
    void* memory = nullptr;
    select_card(card);
    const cudaError_t status = place == Place::device ? cudaMalloc(&memory, bytes)
                                                      : cudaHostAlloc(&memory, bytes, cudaHostAllocPortable);
    if (status == cudaErrorMemoryAllocation) {
      forget_error();
      return nullptr;
    }
    check(card, "allocate memory", status);
    return memory;
  }

  void release(int card, Place place, void* memory) noexcept override {
    cudaSetDevice(card);
    if ((place == Place::device ? cudaFree(memory) : cudaFreeHost(memory)) != cudaSuccess) forget_error();
  }

  std::unique_ptr<Stream> make_stream(int card) override { return std::make_unique<CudaStream>(card); }
  std::unique_ptr<Event> make_event(int card) override { return std::make_unique<CudaEvent>(card); }
  std::unique_ptr<Nccl> load_nccl(const std::string& path) override { return load_nccl_library(path); }
};

}  // namespace

void select_card(int card) { check(card, "answer", cudaSetDevice(card)); }

cudaStream_t native_handle(Stream& stream) { return static_cast<CudaStream&>(stream).handle(); }

std::shared_ptr<Driver> cuda_driver() { return std::make_shared<CudaDriver>(); }

}  // namespace mixtide::gpu
