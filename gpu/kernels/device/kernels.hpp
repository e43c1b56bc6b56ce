#pragma once

// The code of every kernel in AllKernels.
#include "clusters.hpp"
#include "operands.hpp"
#include "plain_mixture.hpp"
#include "sums.hpp"
#include "tensor_mixture.hpp"
#include "tensor_nearest.hpp"
