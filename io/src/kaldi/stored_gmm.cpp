#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
#include <utility>

#include <mixtide/model_forms.hpp>

#include "cursor.hpp"
#include "gmm.hpp"
#include "symmetric.hpp"

namespace mixtide::io::kaldi {
namespace {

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

void write_triangle(std::span<const float> values, std::size_t size, bool binary,
                    const std::function<void(std::string_view)>& append) {
  std::string piece = binary ? "FP \4" : "[";
  if (binary) append_bits(piece, static_cast<std::uint32_t>(size));
  for (std::size_t d = 0, first = 0; d < size; first += ++d) {
    if (!binary) piece += '\n';
    for (const float value : values.subspan(first, d + 1)) {
      if (binary) {
        append_bits(piece, std::bit_cast<std::uint32_t>(value));
      } else {
        piece += fmt::format("{:.9g} ", value);
      }
    }
    if (piece.size() >= 1 << 16) append(std::exchange(piece, {}));
  }
  append(binary ? piece : piece + "]\n");
}

}  // namespace

StoredGmm::StoredGmm(const GmmModel& model) : columns_(model.means.columns), form_(model.covariance) {
  const bool full = forms::has_matrices(form_);
  scaled_means_.reserve(model.means.values.size());
  precisions_.reserve(full ? model.covariances.values.size() / columns_ * (columns_ + 1) / 2
                           : model.means.values.size());
  for (std::size_t k = 0; k < model.means.rows; ++k) {
    // A weight of 0 would make the constant infinite.
    weights_.push_back(std::max(static_cast<float>(model.weights[k]), std::numeric_limits<float>::min()));
    const double constant =
        std::log(double{weights_.back()}) + (full ? add_full(model, k) : add_diagonal(model, k));
    if (!std::isfinite(constants_.emplace_back(static_cast<float>(constant)))) {
      throw Error(
          fmt::format("component {} is beyond the range of float32, in which Kaldi stores models; "
                      "standardise the features, or train with a larger --variance-floor",
                      k));
    }
  }
}

double StoredGmm::add_diagonal(const GmmModel& model, std::size_t k) {
  double twice = 0;
  for (std::size_t d = 0; d < columns_; ++d) {
    const double precision =
        precisions_.emplace_back(static_cast<float>(1 / forms::variance_of(model, k, d)));
    const double scaled = scaled_means_.emplace_back(static_cast<float>(model.means(k, d) * precision));
    twice += std::log(precision / (2 * std::numbers::pi)) - scaled * scaled / precision;
  }
  return twice / 2;
}

bool StoredGmm::add_triangle(std::span<const double> covariance) {
  std::vector<double>& matrix = rounded_covariance_;
  matrix.assign(covariance.begin(), covariance.end());
  if (!invert_symmetric(matrix, columns_)) return false;
  for (std::size_t d = 0; d < columns_; ++d) {
    for (double& value : std::span(matrix).subspan(d * columns_, d + 1))
      value = precisions_.emplace_back(static_cast<float>(value));
  }
  const std::optional<double> log_determinant = invert_symmetric(matrix, columns_);
  log_determinant_ = log_determinant.value_or(0);
  // Rounding leaves little of a nearly singular matrix.
  for (std::size_t i = 0; i < matrix.size(); i += columns_ + 1) {
    if (!(std::fabs(matrix[i] - covariance[i]) <= 0.05 * covariance[i])) return false;
  }
  return log_determinant.has_value();
}

double StoredGmm::add_full(const GmmModel& model, std::size_t k) {
  const std::size_t square = columns_ * columns_;
  if ((k == 0 || form_ == Covariance::full) &&
      !add_triangle(std::span(model.covariances.values).subspan(k * square, square))) {
    throw Error(
        fmt::format("the covariance of component {} has no inverse in float32, in which Kaldi stores models; "
                    "standardise the features, or train with a larger --regularization",
                    k));
  }
  const std::span<const float> triangle = std::span(precisions_).last((square + columns_) / 2);
  std::vector<double> scaled(columns_);
  for (std::size_t d = 0, i = 0; d < columns_; ++d) {
    for (std::size_t e = 0; e <= d; ++e, ++i) {
      scaled[d] += triangle[i] * model.means(k, e);
      if (e < d) scaled[e] += triangle[i] * model.means(k, d);
    }
  }
  for (double& value : scaled) value = scaled_means_.emplace_back(static_cast<float>(value));
  double twice = log_determinant_;
  for (std::size_t d = 0; d < columns_; ++d) {
    twice -=
        std::log(2 * std::numbers::pi) +
        scaled[d] * std::inner_product(scaled.begin(), scaled.end(), &rounded_covariance_[d * columns_], 0.0);
  }
  return twice / 2;
}

void StoredGmm::write(bool binary, const std::function<void(std::string_view)>& append) const {
  const bool full = forms::has_matrices(form_);
  const std::string name = fmt::format("{}GMM> {}", full ? "Full" : "Diag", binary ? "" : "\n");
  append(fmt::format("{}<{}", binary ? binary_mark : "", name));
  write_part("<GCONSTS>", constants_, 0, binary, append);
  write_part("<WEIGHTS>", weights_, 0, binary, append);
  write_part(full ? "<MEANS_INVCOVARS>" : "<MEANS_INVVARS>", scaled_means_, columns_, binary, append);
  if (full) {
    append("<INV_COVARS> ");
    const std::size_t values = columns_ * (columns_ + 1) / 2;
    for (std::size_t k = 0; k < weights_.size(); ++k)
      write_triangle(std::span(precisions_).subspan(form_ == Covariance::tied ? 0 : k * values, values),
                     columns_, binary, append);
  } else {
    write_part("<INV_VARS>", precisions_, columns_, binary, append);
  }
  append("</" + name);
}

}  // namespace mixtide::io::kaldi
