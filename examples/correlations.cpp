// Adds a pass of its own to the engine: the correlations between columns, which a diagonal mixture ignores.
// The engine reads, caches, shares out and adds up, so the matrix has the same bits on any number of ranks.
//
//   mixtide mock data --columns 6
//   mpirun -np 2 ./correlations data/train.csv

#include <cmath>
#include <exception>
#include <iomanip>
#include <iostream>
#include <vector>

#include <mixtide/experimental.hpp>

namespace {

/// Columns x columns sums of products about `mean`, in the lower triangle.
mixtide::experimental::Pass scatter_pass(const std::vector<double>& mean) {
  return {.name = "scatter",
          .sums = [](std::size_t columns) { return columns * columns; },
          .accumulate =
              [&mean](const mixtide::experimental::Block& block, std::span<double> terms) {
                for (std::size_t r = 0; r < block.rows; ++r) {
                  const std::span<const double> row = block.row(r);
                  for (std::size_t i = 0; i < block.columns; ++i) {
                    for (std::size_t j = 0; j <= i; ++j) {
                      terms[i * block.columns + j] += (row[i] - mean[i]) * (row[j] - mean[j]);
                    }
                  }
                }
              }};
}

void print_correlations(const std::vector<double>& scatter, std::size_t columns) {
  const auto at = [&](std::size_t i, std::size_t j) { return scatter[i * columns + j]; };
  std::cout << std::setprecision(17);
  for (std::size_t i = 0; i < columns; ++i) {
    for (std::size_t j = 0; j < columns; ++j) {
      const double scale = std::sqrt(at(i, i)) * std::sqrt(at(j, j));
      const double product = j <= i ? at(i, j) : at(j, i);
      std::cout << (scale > 0 ? product / scale : 0) << (j + 1 < columns ? ' ' : '\n');
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: correlations INPUT\n";
    return 2;
  }
  mixtide::Session session;
  try {
    const mixtide::Input input{mixtide::Files{.paths = {argv[1]}}};
    const mixtide::Scan scan = session.scan(input, {.statistics = true});
    const auto scatter = mixtide::experimental::run_pass(session, input, scatter_pass(scan.mean));
    if (session.rank() == 0) print_correlations(scatter.totals, scan.report.columns);
  } catch (const std::exception& error) {
    if (session.rank() == 0) std::cerr << error.what() << '\n';
    return 1;
  }
}
