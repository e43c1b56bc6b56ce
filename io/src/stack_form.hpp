#pragma once

#include <mixtide/io/stack_file.hpp>

#include "shared_file.hpp"

namespace mixtide::io {

inline constexpr int stack_format_version = 1;

/// How one kind of stack is stored.
struct StackFile::Form {
  struct Array {
    const char* name;
    std::size_t axes;  ///< Of an item: 0 for a number, 1 for K of them, 2 for K x D.
  };

  std::string_view kind;
  const char* maker;  ///< The command that writes it.
  const char* names;  ///< The dataset of the items' names.
  std::vector<Array> arrays;

  /// Takes an item's rows, and its values in each of the arrays.
  using Sink =
      std::function<void(std::uint64_t, std::int64_t, std::initializer_list<std::span<const double>>)>;
  /// As write_shared_file().
  void write(engine::Context& context, const StackSpec& spec,
             const std::function<void(const Sink&)>& produce) const;
};

}  // namespace mixtide::io
