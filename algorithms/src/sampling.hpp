#pragma once

#include <cstddef>
#include <string>

#include <mixtide/algorithms/kernels.hpp>
#include <mixtide/engine/random.hpp>

/// Ways to draw rows. All are collective, hold nothing per row, and draw the same rows on any number of
/// ranks. Every probability is also in proportion to the row's share; see row_shares.hpp.
namespace mixtide::algorithms {

/// `count` different rows, or repeats if fewer have a share. It takes a pass only if shares differ.
Matrix draw_uniformly(const Workspace& work, std::size_t count, engine::Random random);

/// One round of k-means||, in one pass: each row joins the centres with probability `expected` d^2 / sum d^2,
/// where d is its distance to the nearest. Equal rows join once, and at most oversampling_limit() in all.
void oversample(const Workspace& work, const engine::Pass& pass, Matrix& centres, std::size_t expected,
                engine::Random random);
std::size_t oversampling_limit(std::size_t expected);

/// One pass of k-means++: adds centres one by one, each with probability in proportion to d^2, until there
/// are `wanted` or the rows proposed in this pass run out. Returns false, having added none, if every row
/// equals a centre.
bool extend_plus_plus(const Workspace& work, const engine::Pass& pass, Matrix& centres, std::size_t wanted,
                      engine::Random random);
/// The most rows that it holds to add `missing` centres.
std::size_t proposal_limit(std::size_t missing);

}  // namespace mixtide::algorithms
