#include <malloc.h>
#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <limits>
#include <mutex>
#include <thread>

#include <mixtide/engine/block.hpp>

#include "binding.hpp"
#include "cli/values.hpp"
#include "src/resources.hpp"

namespace mixtide::python {
namespace {

constexpr std::chrono::milliseconds poll_interval(50);

// The GIL guards these.
std::size_t excursions = 0;
std::optional<std::thread::id> exiting_thread;

void check_for_exit() {
  if (!exiting_thread || exiting_thread == std::this_thread::get_id()) return;
  PyErr_SetNone(PyExc_SystemExit);
  throw nb::python_error();
}

void end_excursions() {
  exiting_thread = std::this_thread::get_id();
  while (excursions > 0) {
    const nb::gil_scoped_release released;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

/// Keeps what the engine's threads say until the caller's thread passes it on: a notebook shows output by
/// the thread that wrote it, and warnings name that thread's line.
class Relay : public Observer {
 public:
  void message(Severity severity, std::string_view text) override {
    if (severity == Severity::detail) return;
    const std::lock_guard lock(mutex_);
    messages_.emplace_back(severity == Severity::warning, text);
  }

  void progress(const Progress& progress) override {
    std::unique_lock lock(mutex_);
    latest_ = {std::string(progress.label), std::string(progress.unit), progress.done, progress.total};
    lock.unlock();
    if (on_progress) on_progress();
  }

  std::function<void()> on_progress;

  void end() {
    const std::lock_guard lock(mutex_);
    ended_ = true;
    changed_.notify_one();
  }

  /// For a moment, without the GIL. True once the work has ended.
  bool wait() {
    const nb::gil_scoped_release released;
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, poll_interval, [this] { return ended_; });
  }

  void tell(const nb::object& listener) {
    std::unique_lock lock(mutex_);
    const auto messages = std::exchange(messages_, {});
    const Step step = std::exchange(latest_, {});
    const bool ended = ended_;
    lock.unlock();
    for (const auto& [is_warning, text] : messages) listener.attr("message")(is_warning, to_text(text));
    if (step.total > 0 && !ended)
      listener.attr("progress")(to_text(step.label), step.unit, step.done, step.total);
  }

 private:
  struct Step {
    std::string label;
    std::string unit;
    std::uint64_t done = 0;
    std::uint64_t total = 0;
  };

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::pair<bool, std::string>> messages_;
  Step latest_;
  bool ended_ = false;
};

/// A session, whose budget also counts what using it first adds to the process: pages of code, stacks and
/// what the allocator keeps.
struct OpenSession {
  explicit OpenSession(const SessionOptions& options) : session(options) {}

  Session session;
  engine::Budget::Reservation pages =
      app::Resources::of(session).runtime().budget().record("code and allocator", 16 << 20);
};

std::shared_ptr<Session> open_session(std::uint64_t memory, std::size_t threads, const std::string& device,
                                      std::uint64_t gpu_memory, std::optional<int> communicator) {
  const auto choice = static_cast<DeviceChoice>(cli::parse_word("device", device, {"auto", "cpu", "gpu"}));
  const auto open = std::make_shared<OpenSession>(SessionOptions{
      .memory = memory,
      .threads = threads,
      .device = choice,
      .gpu_memory = gpu_memory,
      .stall_timeout = std::numeric_limits<double>::infinity(),  // A stall would end the interpreter.
      .alone = !communicator,
      .communicator = communicator});
  return {open, &open->session};
}

bool is_one_block(const HeldInput& held) {
  const auto* array = std::get_if<Array>(&held.input.source);
  return array != nullptr && !held.fetcher && array->rows <= engine::default_block_rows(array->columns);
}

/// Each place, with its cap and the bytes that it holds for each purpose.
nb::list holdings_of(Session& session) {
  app::Resources& resources = app::Resources::of(session);
  const auto by_name = [](const auto& holdings) {
    std::map<std::string, std::uint64_t> bytes;
    for (const auto& holding : holdings) {
      if (holding.bytes > 0) bytes[holding.name] += holding.bytes;
    }
    return bytes;
  };
  nb::list places;
  const engine::Budget& budget = resources.runtime().budget();
  places.append(nb::make_tuple("host", budget.capacity(), by_name(budget.holdings())));
  for (const GpuPlan& card : resources.devices().holdings())
    places.append(nb::make_tuple(card.card, card.memory, by_name(card.reservations)));
  return places;
}

}  // namespace

Excursion::Excursion() {
  check_for_exit();
  ++excursions;
}

Excursion::~Excursion() { --excursions; }

void Call::run(const std::function<void(Session&, RunOptions&)>& work, const HeldInput* rows) const {
  const Excursion excursion;
  Relay relay;
  std::stop_source stop;
  std::exception_ptr failure;
  std::exception_ptr interruption;
  const auto perform = [&] {
    try {
      RunOptions options{.observer = &relay, .stop = stop.get_token(), .scratch = scratch};
      work(*session, options);
    } catch (...) {
      failure = std::current_exception();
    }
    relay.end();
  };
  const auto attend = [&] {
    if (interruption) return;
    try {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      check_for_exit();
      relay.tell(listener);
    } catch (const std::exception&) {
      interruption = std::current_exception();
      stop.request_stop();
    }
  };

  if (rows != nullptr && session->ranks() == 1 && is_one_block(*rows)) {
    relay.on_progress = [&, latest = std::chrono::steady_clock::now()]() mutable {
      if (std::chrono::steady_clock::now() - latest < poll_interval) return;
      const nb::gil_scoped_acquire held;
      attend();
      latest = std::chrono::steady_clock::now();
    };
    const nb::gil_scoped_release released;
    perform();
  } else {
    const std::jthread worker(perform);
    while (!relay.wait()) attend();
  }
  attend();
  if (interruption || failure) std::rethrow_exception(interruption ? interruption : failure);
}

void bind_calls(nb::module_& module) {
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(end_excursions));
  pthread_atfork(nullptr, nullptr, [] { excursions = 0; });
  nb::class_<Session>(module, "Session")
      .def_prop_ro("memory",
                   [](Session& session) { return app::Resources::of(session).runtime().budget().capacity(); })
      .def("holdings", holdings_of);
  module.def("open_session", open_session, nb::arg("memory"), nb::arg("threads"), nb::arg("device"),
             nb::arg("gpu_memory"), nb::arg("communicator").none(),
             nb::call_guard<Excursion, nb::gil_scoped_release>());
  nb::class_<Call>(module, "Call")
      .def(nb::init<std::shared_ptr<Session>, nb::object, std::filesystem::path>());
  module.def("parse_size",
             [](const std::string& name, const std::string& text) { return cli::parse_size(name, text); });
  module.def("mpi_library", engine::mpi_library);
  module.def("resident_bytes", engine::resident_bytes);
  module.def("trim_heap", [] { malloc_trim(0); });
}

}  // namespace mixtide::python
