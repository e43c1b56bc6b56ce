#pragma once

// The code of every kernel in AllKernels.
#include "clusters.hpp"
#include "cross_moments.hpp"
#include "full_tile.hpp"
#include "operands.hpp"
#include "plain_mixture.hpp"
#include "sums.hpp"
#include "tensor_mixture.hpp"
#include "tensor_nearest.hpp"
#include "tied_moments.hpp"
#include "weights.hpp"
