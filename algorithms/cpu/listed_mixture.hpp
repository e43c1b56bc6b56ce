#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <mixtide/algorithms/mixture_sums.hpp>

#include "cpu/list_routines.hpp"
#include "cpu/posteriors.hpp"

/// What an E-step on shortlists needs of each form of covariance.
namespace mixtide::algorithms::cpu {

struct Posterior {
  std::uint16_t component;
  std::uint16_t row;
  float share;
};

/// Scores a chunk of rows against all components.
class AllComponents {
 public:
  virtual ~AllComponents() = default;
  /// Those of one component are in the order of their rows.
  virtual std::span<const Posterior> posteriors(const engine::Block& rows,
                                                std::span<const std::byte> upcoming) = 0;
};

/// Takes one block at a time through the components: first all scores, then all moments.
class ListedRows {
 public:
  virtual ~ListedRows() = default;
  virtual void begin(const engine::Block& block) = 0;
  /// Weighted log-densities, which are finite.
  virtual void score(std::size_t k, std::span<const std::uint16_t> rows, double* scores) = 0;
  /// For some of those rows, with shares above 0. It may overwrite the shares.
  virtual void add(std::size_t k, std::span<const std::uint32_t> rows, std::span<double> shares,
                   engine::ExactSums& total) = 0;
  virtual void end(engine::ExactSums& /*total*/) {}
};

/// What threads share. It outlives what it makes.
class ListedMixture {
 public:
  virtual ~ListedMixture() = default;
  /// For the posteriors that reach exp(cut) of their row's best.
  virtual std::unique_ptr<AllComponents> all_components(float cut) const = 0;
  /// For blocks of up to so many rows.
  virtual std::unique_ptr<ListedRows> listed_rows(std::size_t rows) const = 0;
};

struct ListedOptions {
  Precision precision = Precision::float32;
  std::span<const std::uint32_t> careful = {};
};

/// For a diagonal, tied or full mixture, which outlives the result.
std::unique_ptr<ListedMixture> make_listed_mixture(const Routines& routines, const GmmModel& model,
                                                   const ListedOptions& options);
std::unique_ptr<ListedMixture> make_listed_full(const Routines& routines, const GmmModel& model,
                                                const ListedOptions& options);

/// Of a ListedMixture, and for each thread of the two things that it makes.
struct ListedBytes {
  std::size_t shared = 0;
  std::size_t all_components = 0;
  std::size_t listed_rows = 0;
};
ListedBytes listed_bytes(Covariance form, const Workload& workload);
ListedBytes listed_full_bytes(const Workload& workload);

/// `Scorer` is a dense kernel's.
template <class Scorer>
class AllComponentsBy : public AllComponents {
 public:
  static std::size_t bytes(std::size_t components, std::size_t columns) {
    return Scorer::bytes(components, columns) +
           components * chunk_rows(components, columns) * sizeof(Posterior);
  }

  AllComponentsBy(const Routines& routines, const typename Scorer::Packed& packed, std::size_t columns,
                  float cut)
      : scorer_(routines, packed),
        found_(
            new Posterior[scorer_.components().size() * chunk_rows(scorer_.components().size(), columns)]) {
    scorer_.set_cut(cut);
  }

  std::span<const Posterior> posteriors(const engine::Block& rows,
                                        std::span<const std::byte> upcoming) override {
    scorer_.score(rows, upcoming, false);
    scorer_.normalise(nullptr);
    Posterior* next = found_.get();
    for (std::size_t slot = 0; slot < scorer_.components().size(); ++slot) {
      const auto k = static_cast<std::uint16_t>(scorer_.components()[slot]);
      scorer_.for_each(slot, [&](std::size_t row, float share) {
        *next++ = {k, static_cast<std::uint16_t>(row), share};
      });
    }
    return {found_.get(), next};
  }

 private:
  Scorer scorer_;
  std::unique_ptr<Posterior[]> found_;
};

/// Turns float32 halves of squared distances into scores. Returns false if one is too large for float32 to
/// resolve, or comes from a row that was cut off at largest_framed.
inline bool scores_from(std::span<const float> squares, double peak, std::size_t columns, double* scores) {
  const auto far = static_cast<float>(2000 + 16 * columns);
  int far_rows = 0;
  for (std::size_t i = 0; i < squares.size(); ++i) {
    scores[i] = peak - squares[i];
    far_rows += squares[i] < far ? 0 : 1;
  }
  return far_rows == 0;
}

/// From a float64 squared distance, which may have overflowed.
inline double score_from(double square, double peak) {
  return peak - 0.5 * (square < 1e300 ? square : 1e300);
}

/// Stands in for the weight of a listed component once that has underflowed: a row may have no other.
inline constexpr double least_listed_weight = 1e-300;

}  // namespace mixtide::algorithms::cpu
