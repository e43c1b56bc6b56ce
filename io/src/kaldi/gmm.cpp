#include "gmm.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "matrix.hpp"
#include "model_datasets.hpp"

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

 private:
  Cursor cursor_;
  bool binary_;
};

void append_bits(std::string& bytes, std::uint32_t bits) {
  for (int shift = 0; shift < 32; shift += 8) bytes += static_cast<char>(bits >> shift);
}

/// A vector if it has no columns.
void write_part(std::string_view token, std::span<const float> values, std::size_t columns, bool binary,
                const std::function<void(std::string_view)>& append) {
  std::string piece = fmt::format("{} {}", token, !binary ? " [" : columns > 0 ? "FM " : "FV ");
  for (const std::size_t size : {values.size() / std::max<std::size_t>(columns, 1), columns}) {
    if (binary && size > 0) append_bits(piece += '\4', static_cast<std::uint32_t>(size));
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (binary) {
      append_bits(piece, std::bit_cast<std::uint32_t>(values[i]));
    } else {
      // Nine digits tell a reader that these are float32.
      piece += fmt::format("{} {:.9g}", columns > 0 && i % columns == 0 ? "\n " : "", values[i]);
    }
    if (piece.size() >= 1 << 16) append(std::exchange(piece, {}));
  }
  append(binary ? piece : piece + " ]\n");
}

}  // namespace

bool is_gmm(const File& file) {
  GmmParser parser(file);
  return parser.accept("<DiagGMM") || parser.accept("<FullGMM") || parser.accept("<TransitionModel>");
}

GmmModel read_gmm(const File& file) {
  GmmParser parser(file);
  const bool older = parser.accept("<DiagGMMBegin>");
  if (!older && !parser.accept("<DiagGMM>")) {
    throw Error(
        "it is a Kaldi model, but not one diagonal mixture; fgmm-global-to-gmm makes that of a full one");
  }
  if (parser.accept("<GCONSTS>")) parser.values();
  parser.expect("<WEIGHTS>");
  GmmModel model{.weights = parser.values().values};
  parser.expect("<MEANS_INVVARS>");
  model.means = parser.values();
  parser.expect("<INV_VARS>");
  model.covariances = parser.values();
  if (!parser.accept("<DiagGMMEnd>")) parser.expect("</DiagGMM>");
  if (model.means.rows != model.weights.size() || model.covariances.rows != model.means.rows ||
      model.covariances.columns != model.means.columns) {
    throw Error(fmt::format("it is damaged: it has {} weights, {} x {} means and {} x {} variances",
                            model.weights.size(), model.means.rows, model.means.columns,
                            model.covariances.rows, model.covariances.columns));
  }
  for (std::size_t i = 0; i < model.means.values.size(); ++i) {
    model.means.values[i] /= model.covariances.values[i];
    model.covariances.values[i] = 1 / model.covariances.values[i];
  }
  return model;
}

StoredGmm::StoredGmm(const GmmModel& model) : columns_(model.means.columns) {
  if (model.covariance != Covariance::diagonal) throw Error("only diagonal mixtures go to Kaldi");
  scaled_means_.reserve(model.means.values.size());
  precisions_.reserve(model.means.values.size());
  for (std::size_t k = 0; k < model.means.rows; ++k) {
    // A weight of 0 would make the constant infinite.
    weights_.push_back(std::max(static_cast<float>(model.weights[k]), std::numeric_limits<float>::min()));
    double constant = std::log(double{weights_.back()});
    for (std::size_t i = k * columns_; i < (k + 1) * columns_; ++i) {
      const double precision = precisions_.emplace_back(static_cast<float>(1 / model.covariances.values[i]));
      const double scaled = scaled_means_.emplace_back(static_cast<float>(model.means.values[i] * precision));
      constant += (std::log(precision / (2 * std::numbers::pi)) - scaled * scaled / precision) / 2;
    }
    if (!std::isfinite(constants_.emplace_back(static_cast<float>(constant)))) {
      throw Error(
          fmt::format("component {} is beyond the range of float32, in which Kaldi stores models; "
                      "standardise the features, or train with a larger --variance-floor",
                      k));
    }
  }
}

void StoredGmm::write(bool binary, const std::function<void(std::string_view)>& append) const {
  append(binary ? std::string(binary_mark) + "<DiagGMM> " : "<DiagGMM> \n");
  write_part("<GCONSTS>", constants_, 0, binary, append);
  write_part("<WEIGHTS>", weights_, 0, binary, append);
  write_part("<MEANS_INVVARS>", scaled_means_, columns_, binary, append);
  write_part("<INV_VARS>", precisions_, columns_, binary, append);
  append(binary ? "</DiagGMM> " : "</DiagGMM> \n");
}

}  // namespace mixtide::io::kaldi
