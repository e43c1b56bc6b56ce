#include <mixtide/engine/communicator.hpp>

#include <array>
#include <new>
#include <numeric>
#include <string>

namespace mixtide::engine {
namespace {

/// An exception as it travels between ranks.
struct Failure {
  enum class Kind : std::uint8_t { error, usage, stopped, out_of_memory };
  Kind kind = Kind::error;
  std::string message;

  void transfer(Archive& archive) { archive(kind, message); }

  static Failure of(const std::exception_ptr& thrown) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Stopped& error) {
      return {Kind::stopped, error.what()};
    } catch (const UsageError& error) {
      return {Kind::usage, error.what()};
    } catch (const std::bad_alloc&) {
      return {Kind::out_of_memory, ""};
    } catch (const std::exception& error) {
      return {Kind::error, error.what()};
    } catch (...) {
      return {Kind::error, "another rank threw something that is not a std::exception"};
    }
  }

  std::exception_ptr to_exception() const {
    if (kind == Kind::stopped) return std::make_exception_ptr(Stopped(message));
    if (kind == Kind::usage) return std::make_exception_ptr(UsageError(message));
    if (kind == Kind::out_of_memory) return std::make_exception_ptr(std::bad_alloc());
    return std::make_exception_ptr(Error(message));
  }
};

/// Collective. The error of the lowest rank that failed. Being stopped is often a mere consequence, so it
/// comes last.
std::exception_ptr first_failure(Transport& transport, const std::exception_ptr& mine) {
  Failure failure = mine ? Failure::of(mine) : Failure();
  const std::int64_t size = transport.size();
  const std::int64_t tier = failure.kind == Failure::Kind::stopped ? 1 : 2;
  std::int64_t claim = mine ? tier * size + (size - 1 - transport.rank()) : 0;
  transport.allreduce({&claim, 1}, Reduction::max);
  const auto root = static_cast<int>(size - 1 - claim % size);

  Bytes bytes = to_bytes(failure);
  std::uint64_t length = bytes.size();
  transport.broadcast(std::as_writable_bytes(std::span(&length, 1)), root);
  bytes.resize(length);
  transport.broadcast(bytes, root);
  if (transport.rank() == root) return mine;
  from_bytes(bytes, failure);
  return failure.to_exception();
}

}  // namespace

Communicator Communicator::world() {
  return started_by_launcher() ? Communicator(mpi_world()) : Communicator();
}

Communicator::Pulse Communicator::agree(const std::exception_ptr& local_failure, const Pulse& mine) {
  if (failure_) std::rethrow_exception(failure_);
  std::array<std::int64_t, 4> votes{local_failure ? 1 : 0, mine.busy_ranks, mine.work_done,
                                    mine.pausing_ranks};
  if (size() > 1) transport_->rendezvous(votes);
  if (votes[0] == 0) return {votes[1], votes[2], votes[3]};
  failure_ = size() > 1 ? first_failure(*transport_, local_failure) : local_failure;
  std::rethrow_exception(failure_);
}

void Communicator::together(const std::function<void()>& work) {
  if (failure_) std::rethrow_exception(failure_);
  std::exception_ptr thrown;
  try {
    work();
  } catch (...) {
    thrown = std::current_exception();
  }
  agree(thrown, {});
}

Communicator::Pulse Communicator::pulse(bool busy, std::int64_t work_done, bool pausing) {
  return agree(nullptr, {busy ? 1 : 0, work_done, pausing ? 1 : 0});
}

void Communicator::reduce(std::span<std::int64_t> values, Reduction reduction) {
  pulse(false, 0);
  if (size() > 1) transport_->allreduce(values, reduction);
}

void Communicator::sum(std::span<std::int64_t> values) { reduce(values, Reduction::sum); }
void Communicator::max(std::span<std::int64_t> values) { reduce(values, Reduction::max); }
std::int64_t Communicator::sum(std::int64_t value) { return pulse(false, value).work_done; }

std::int64_t Communicator::max(std::int64_t value) {
  max({&value, 1});
  return value;
}

void Communicator::broadcast(std::span<std::byte> bytes, int root) {
  pulse(false, 0);
  if (size() > 1) transport_->broadcast(bytes, root);
}

std::vector<Bytes> Communicator::gather_bytes(const Bytes& mine) {
  std::vector<std::int64_t> sizes(static_cast<std::size_t>(size()));
  sizes[rank()] = static_cast<std::int64_t>(mine.size());
  sum(sizes);
  if (size() == 1) return {mine};
  Bytes all(static_cast<std::size_t>(std::reduce(sizes.begin(), sizes.end())));
  pulse(false, 0);
  transport_->allgather(mine, sizes, all);

  std::vector<Bytes> parts;
  auto next = all.begin();
  for (const std::int64_t part_size : sizes) {
    parts.emplace_back(next, next + part_size);
    next += part_size;
  }
  return parts;
}

std::optional<Communicator> Communicator::subgroup(bool member) {
  const bool everyone = sum(member ? 1 : 0) == size();
  std::unique_ptr<Transport> transport;
  if (size() > 1) transport = everyone ? transport_->duplicate() : transport_->subgroup(member);
  if (!member) return std::nullopt;
  return Communicator(std::move(transport));
}

}  // namespace mixtide::engine
