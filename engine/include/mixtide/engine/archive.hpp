#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include <mixtide/error.hpp>

namespace mixtide::engine {

using Bytes = std::vector<std::byte>;

/// Copies state into bytes or back out of them, in the host's byte order. One function describes both
/// directions: give a type `void transfer(Archive& archive) { archive(first, second); }`, or a free
/// `transfer(Archive&, Type&)`. Trivially copyable types, strings and vectors work as they are.
class Archive {
 public:
  /// An archive that saves.
  Archive() = default;
  /// An archive that loads from `bytes`, which must outlive it.
  explicit Archive(std::span<const std::byte> bytes) : loading_(true), unread_(bytes) {}

  template <class... Values>
  void operator()(Values&... values) {
    (one(values), ...);
  }

  bool loading() const { return loading_; }
  Bytes take() { return std::move(saved_); }

 private:
  template <class Value>
  void one(Value& value) {
    if constexpr (requires { value.transfer(*this); }) {
      value.transfer(*this);
    } else if constexpr (std::is_trivially_copyable_v<Value>) {
      raw(&value, sizeof value);
    } else if constexpr (requires { value.resize(0); }) {
      sequence(value);
    } else {
      transfer(*this, value);
    }
  }

  template <class Sequence>
  void sequence(Sequence& values) {
    using Item = typename Sequence::value_type;
    constexpr bool flat = std::is_trivially_copyable_v<Item>;
    std::uint64_t size = values.size();
    one(size);
    if (loading_) {
      require(size <= unread_.size() / (flat ? sizeof(Item) : 1));
      values.resize(size);
    }
    if constexpr (flat) {
      raw(values.data(), size * sizeof(Item));
    } else {
      for (Item& item : values) one(item);
    }
  }

  void raw(void* data, std::size_t size);
  static void require(bool enough_bytes);

  bool loading_ = false;
  std::span<const std::byte> unread_;
  Bytes saved_;
};

template <class Value>
Bytes to_bytes(Value& value) {
  Archive archive;
  archive(value);
  return archive.take();
}

template <class Value>
void from_bytes(std::span<const std::byte> bytes, Value& value) {
  Archive archive(bytes);
  archive(value);
}

}  // namespace mixtide::engine
