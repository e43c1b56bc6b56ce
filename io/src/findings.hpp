#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "format.hpp"
#include "string_table.hpp"

namespace mixtide::io {

/// What is known of the arrays in some consecutive files. Ranks exchange it and CatalogCache stores it, so
/// raise the version there when its layout or its meaning changes.
struct Findings {
  struct Array {
    ArrayHeader header;
    std::uint64_t identity = 0;  ///< FileState::identity; 0 if what is known of the file must not be kept.
    std::uint32_t file = 0;
    std::uint32_t stamp = 0;
    std::uint8_t format = 0;
    bool rejected = false;  ///< It stands for a file or array without a usable header, and has one flaw.
    bool cached = false;    ///< The cache holds all this already.
    std::uint64_t checked_rows = 0;  ///< So many of its first rows have been read, and their flaws are known.

    std::uint64_t unchecked_rows() const { return header.rows() - checked_rows; }
  };
  /// Samples of an array that cannot be used.
  struct Flaw {
    std::uint64_t array = 0;
    engine::Range samples;
    std::string reason;

    void transfer(engine::Archive& archive) { archive(array, samples, reason); }
  };

  std::vector<Array> arrays;
  StringTable names;        ///< One for each array.
  StringTable annexes;      ///< One for each array: its Annex as bytes, or nothing.
  std::vector<Flaw> flaws;  ///< In order, and without overlaps.

  void add(const Array& array, std::string_view name, Annex annex = {}) {
    const engine::Bytes bytes = annex.empty() ? engine::Bytes() : engine::to_bytes(annex);
    arrays.push_back(array);
    names.add(name);
    annexes.add({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  }

  Annex annex(std::uint64_t array) const {
    const std::string_view bytes = annexes[array];
    Annex annex;
    if (!bytes.empty()) engine::from_bytes(std::as_bytes(std::span(bytes)), annex);
    return annex;
  }

  std::span<const Flaw> flaws_of(std::uint64_t array) const {
    return {std::ranges::lower_bound(flaws, array, {}, &Flaw::array),
            std::ranges::upper_bound(flaws, array, {}, &Flaw::array)};
  }

  void append(const Findings& other, engine::Range their_arrays) {
    for (std::uint64_t i = their_arrays.first; i < their_arrays.end; ++i) {
      for (const Flaw& flaw : other.flaws_of(i)) flaws.push_back({arrays.size(), flaw.samples, flaw.reason});
      arrays.push_back(other.arrays[i]);
      names.add(other.names[i]);
      annexes.add(other.annexes[i]);
    }
  }
  void append(const Findings& other) { append(other, {0, other.arrays.size()}); }

  /// With the copies that are held while it grows, is sent or is stored.
  std::uint64_t bytes() const {
    constexpr std::uint64_t flaw_bytes = sizeof(Flaw) + 160;
    return 5 * (arrays.size() * sizeof(Array) + names.bytes() + annexes.bytes() + flaws.size() * flaw_bytes);
  }

  void transfer(engine::Archive& archive) { archive(arrays, names, annexes, flaws); }
};

}  // namespace mixtide::io
