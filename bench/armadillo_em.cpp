// Runs Armadillo's EM in float32, and prints the seconds of each iteration as JSON.
// Arguments: ROWS MODEL COLUMNS ITERATIONS FLOOR. Both files are bare float32. The model holds each
// component's weight, means and variances, and is replaced.
#include <armadillo>
#include <chrono>
#include <cstdio>
#include <string>

int main(int count, char** arguments) {
  arma::fmat rows;
  arma::fmat packed;
  if (count != 6 || !rows.load(arguments[1], arma::raw_binary) ||
      !packed.load(arguments[2], arma::raw_binary))
    return 2;
  const arma::uword columns = std::stoul(arguments[3]);
  rows.reshape(columns, rows.n_elem / columns);
  packed.reshape(2 * columns + 1, packed.n_elem / (2 * columns + 1));

  arma::fgmm_diag model;
  model.set_params(packed.rows(1, columns), packed.tail_rows(columns), packed.row(0));
  std::printf("{\"iteration_seconds\": [");
  for (int iteration = 0; iteration < std::stoi(arguments[4]); ++iteration) {
    const auto start = std::chrono::steady_clock::now();
    if (!model.learn(rows, packed.n_cols, arma::eucl_dist, arma::keep_existing, 0, 1, std::stof(arguments[5]),
                     false))
      return 1;
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    std::printf("%s%g", iteration > 0 ? ", " : "", elapsed.count());
  }
  std::printf("]}\n");
  packed = arma::join_cols(model.hefts, model.means, model.dcovs);
  return packed.save(arguments[2], arma::raw_binary) ? 0 : 1;
}
