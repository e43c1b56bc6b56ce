#pragma once

#include <cstddef>
#include <cstdint>

#include <mixtide/model.hpp>

namespace mixtide::testing {

struct Blobs {
  std::size_t rows = 1000;
  std::size_t columns = 6;
  std::size_t components = 8;
  double separation = 1;  ///< The deviation of the components' means; a component's own is near 1.
  double offset = 0;      ///< Added to every value.
  std::size_t tight = 0;  ///< How many components, from the first, are narrower by `tightness`.
  double tightness = 1e5;
  std::uint64_t seed = 1;
};

struct Synthetic {
  Matrix rows;
  GmmModel truth;  ///< What the rows were drawn from.
  GmmModel start;  ///< The truth, with every parameter moved by a fraction of its own scale.
};

Synthetic make_blobs(const Blobs& blobs);

}  // namespace mixtide::testing
