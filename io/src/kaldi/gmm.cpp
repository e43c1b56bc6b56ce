#include "gmm.hpp"

#include <fmt/format.h>

#include <numeric>

#include "matrix.hpp"
#include "model_datasets.hpp"
#include "symmetric.hpp"

namespace mixtide::io::kaldi {
namespace {

class GmmParser {
 public:
  explicit GmmParser(const File& file) : cursor_(file, 0), binary_(cursor_.accept(binary_mark)) {}

  bool accept(std::string_view token) {
    cursor_.skip(white_space);
    const bool found = cursor_.accept(token);
    if (found && binary_) cursor_.accept(" ");
    return found;
  }

  void expect(std::string_view token) {
    if (accept(token)) return;
    throw Error(
        fmt::format("it is truncated or damaged: byte {} does not begin {}", cursor_.offset(), token));
  }

  Matrix values() {
    const StoredMatrix stored = pass_matrix(cursor_, binary_);
    require_model_shape(stored.rows, stored.columns);
    Matrix matrix(stored.rows, stored.columns);
    MatrixReader reader(cursor_.file(), stored);
    std::vector<std::byte> row(stored.columns * stored.element.bytes());
    for (std::uint64_t k = 0; k < stored.rows; ++k) {
      reader.read({k, k + 1}, {0, stored.columns}, row.data());
      convert(stored.element, row.data(), stored.columns, engine::ElementType::float64,
              std::as_writable_bytes(matrix.row(k)).data());
    }
    return matrix;
  }

  /// Fills the lower triangle of a `size` x `size` matrix.
  void triangle(std::span<double> matrix, std::size_t size) {
    const StoredMatrix stored = pass_triangle(cursor_, binary_, size);
    MatrixReader reader(cursor_.file(), stored);
    std::vector<std::byte> row(size * stored.element.bytes());
    for (std::size_t d = 0, first = 0; d < size; first += ++d) {
      reader.read({first, first + d + 1}, {0, 1}, row.data());
      convert(stored.element, row.data(), d + 1, engine::ElementType::float64,
              std::as_writable_bytes(matrix.subspan(d * size)).data());
    }
  }

 private:
  Cursor cursor_;
  bool binary_;
};

void read_diagonal_parts(GmmParser& parser, GmmModel& model) {
  parser.expect("<INV_VARS>");
  model.covariances = parser.values();
  if (model.covariances.rows != model.means.rows || model.covariances.columns != model.means.columns) {
    throw Error(fmt::format("it is damaged: it has {} x {} means, but {} x {} variances", model.means.rows,
                            model.means.columns, model.covariances.rows, model.covariances.columns));
  }
  for (std::size_t i = 0; i < model.means.values.size(); ++i) {
    model.means.values[i] /= model.covariances.values[i];
    model.covariances.values[i] = 1 / model.covariances.values[i];
  }
}

void read_full_parts(GmmParser& parser, const File& file, GmmModel& model) {
  const std::size_t components = model.means.rows;
  const std::size_t columns = model.means.columns;
  require_covariances_size(Covariance::full, components, columns);
  parser.expect("<INV_COVARS>");
  // Even as text, each value of a triangle takes two bytes.
  if (components * columns * (columns + 1) > file.size()) {
    throw Error(fmt::format("it is truncated or damaged: {} bytes cannot hold {} covariances of {} columns",
                            file.size(), components, columns));
  }
  model.covariance = Covariance::full;
  model.covariances = Matrix(components, columns * columns);
  for (std::size_t k = 0; k < components; ++k) {
    const std::span<double> matrix = model.covariances.row(k);
    parser.triangle(matrix, columns);
    if (!invert_symmetric(matrix, columns)) {
      throw Error(
          fmt::format("the inverse covariance of component {} (counted from 0) is not positive definite, so "
                      "Kaldi cannot use it either",
                      k));
    }
    const std::vector<double> scaled(model.means.row(k).begin(), model.means.row(k).end());
    for (std::size_t d = 0; d < columns; ++d)
      model.means(k, d) = std::inner_product(scaled.begin(), scaled.end(), &matrix[d * columns], 0.0);
  }
}

}  // namespace

bool is_gmm(const File& file) {
  GmmParser parser(file);
  return parser.accept("<DiagGMM") || parser.accept("<FullGMM") || parser.accept("<TransitionModel>");
}

GmmModel read_gmm(const File& file) {
  GmmParser parser(file);
  const bool full = parser.accept("<FullGMM>") || parser.accept("<FullGMMBegin>");
  if (!full && !parser.accept("<DiagGMM>") && !parser.accept("<DiagGMMBegin>"))
    throw Error("it is a Kaldi model, but not one mixture; init-ubm makes that of an acoustic model");
  if (parser.accept("<GCONSTS>")) parser.values();
  parser.expect("<WEIGHTS>");
  GmmModel model{.weights = parser.values().values};
  parser.expect(full ? "<MEANS_INVCOVARS>" : "<MEANS_INVVARS>");
  model.means = parser.values();
  if (model.means.rows != model.weights.size()) {
    throw Error(fmt::format("it is damaged: it has {} weights, but {} x {} means", model.weights.size(),
                            model.means.rows, model.means.columns));
  }
  full ? read_full_parts(parser, file, model) : read_diagonal_parts(parser, model);
  if (!parser.accept(full ? "<FullGMMEnd>" : "<DiagGMMEnd>"))
    parser.expect(full ? "</FullGMM>" : "</DiagGMM>");
  return model;
}

}  // namespace mixtide::io::kaldi
