#pragma once

#include <cstdint>
#include <string_view>

#include <mixtide/engine/random.hpp>
#include <mixtide/model.hpp>

namespace mixtide::app {

/// A hash of all that decides a stage's result. The same on every rank and host.
class Fingerprint {
 public:
  Fingerprint& add(std::uint64_t number) {
    value_ = engine::Random(value_).bits(number);
    return *this;
  }
  Fingerprint& add(std::string_view text) {
    for (const char letter : text) add(static_cast<unsigned char>(letter));
    return add(text.size());
  }
  Fingerprint& add(const Provenance& settings) {
    for (const auto& [name, text] : settings) add(name).add(text);
    return *this;
  }
  Fingerprint& add(const Fingerprint& other) { return add(other.value_); }

  bool operator==(const Fingerprint&) const = default;

 private:
  std::uint64_t value_ = 0;
};

}  // namespace mixtide::app
