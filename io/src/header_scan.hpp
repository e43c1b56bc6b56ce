#pragma once

#include <cstdint>
#include <unordered_map>

#include "file_list.hpp"
#include "findings.hpp"
#include "retries.hpp"

namespace mixtide::io {

/// Finds the arrays in files: among earlier findings if the file is as it was, or else by opening it.
class HeaderScan {
 public:
  HeaderScan(const InputSpec& spec, const FileList& files, Retries& retries, Findings earlier);

  /// A bad file is an Error, unless the InputSpec says to skip such; then it is a rejected array.
  Findings run(const engine::Context& context, engine::Range files) const;

 private:
  bool recall(std::uint32_t file, Findings& findings) const;
  /// Tells the file's state, and the part of it that its list names, from all others.
  std::uint64_t identity(std::uint32_t file, std::uint64_t of_file) const;
  Findings open(const engine::Context& context, std::uint32_t file) const;
  Findings read_headers(const engine::Context& context, std::uint32_t file) const;

  const InputSpec& spec_;
  const FileList& files_;
  Retries& retries_;
  Findings earlier_;
  std::unordered_map<std::uint64_t, engine::Range> arrays_by_identity_;
};

/// For the end of a message about one bad sample. Empty if skipping could leave nothing.
std::string skipping_advice(const InputSpec& spec, const FileList& files, std::uint64_t samples = 1);

}  // namespace mixtide::io
