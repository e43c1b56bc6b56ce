#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "utterances.hpp"

namespace mixtide::app {

/// Samples pooled by name into models or probes, in the order of their first appearance.
class Templates {
 public:
  enum class Role : std::uint8_t {
    model,  ///< Named by template_id, reference_id or label. Throws if a sample has none.
    probe   ///< Named by template_id, key or path.
  };

  /// The utterances outlive it.
  Templates(const Utterances& utterances, Role role);

  const Utterances& utterances() const { return utterances_; }
  std::size_t size() const { return pools_.size(); }
  std::span<const std::uint32_t> samples(std::size_t index) const;
  std::uint64_t rows(std::size_t index) const;
  /// Of the template that a sample belongs to.
  std::string name_of(std::uint64_t sample) const;
  std::optional<std::uint32_t> find(std::string_view name) const;

  /// The columns of the lists that name neither a file, nor a template, nor a speaker.
  const std::vector<std::string>& cell_names() const { return cell_names_; }
  /// From its first sample.
  io::Caption caption(std::size_t index) const;
  engine::Need need() const;

 private:
  struct Pool {
    std::uint64_t hash = 0;            ///< Of its name.
    std::uint32_t first = 0, end = 0;  ///< In samples_.
  };
  void pool_by_name();
  bool repeats(std::uint32_t sample, std::uint32_t earlier) const;

  const Utterances& utterances_;
  Role role_;
  std::vector<std::string> cell_names_;
  std::vector<std::uint32_t> samples_;
  std::vector<Pool> pools_;
  std::vector<std::uint32_t> by_hash_;
};

}  // namespace mixtide::app
