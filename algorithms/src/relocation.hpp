#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "src/search.hpp"
#include "src/seeding.hpp"

namespace mixtide::algorithms {

/// The search for k-means. A cluster splits towards one of its rows, and pairs merge by Ward's criterion: the
/// rise in inertia.
class Relocation : public Search {
 public:
  Relocation(std::size_t count, engine::Random random) : Search(count, random), count_(count) {}

  void begin(Matrix centres) { now_.centres = std::move(centres); }
  Matrix take_centres();
  void transfer(engine::Archive& archive);

 private:
  struct Clusters {
    Matrix centres;
    std::vector<double> counts;
    std::vector<double> errors;  ///< Each one's share of the inertia.
    void transfer(engine::Archive& archive);
  };

  Plan plan(const Workspace& work) const override;
  std::optional<double> refine(const Workspace& work, const engine::Pass& pass, bool judged) override;
  std::vector<double> promise(const Workspace& /*work*/) const override { return now_.errors; }
  void split(const Workspace& work, const engine::Pass& pass, std::span<const std::uint32_t> parents,
             engine::Random random) override;
  const Matrix& begin_merging(const Workspace& /*work*/) override { return now_.centres; }
  double cost(std::size_t first, std::size_t second) const override;
  void join(std::size_t first, std::size_t second) override;
  void end_merging(std::span<const std::uint32_t> kept) override;
  void keep_as_best() override { best_ = now_; }
  void return_to_best() override { now_ = best_; }

  std::size_t count_;
  Clusters now_;
  Clusters best_;
};

/// Starting centres: seeding and then, if asked for, relocation.
class StartingCentres {
 public:
  struct Settings {
    KMeansInit method = KMeansInit::scalable;
    std::size_t count = 0;
    bool relocate = false;

    bool relocates() const { return relocate && count > 1; }
    /// The most centres whose moments it asks a kernel for.
    std::size_t most_clusters(std::size_t columns) const;
    /// The most that it hands to a kernel at all.
    std::size_t most_centres(std::size_t columns) const;
    /// What it holds at its peak, with one more set of centres.
    engine::Need need(std::size_t columns) const;
  };

  /// Relocation draws from a stream of `random` that seeding does not reach.
  StartingCentres(const Settings& settings, engine::Random random)
      : seeding_(settings.method, settings.count, random),
        relocation_(settings.count, random.stream(~std::uint64_t{0})),
        relocates_(settings.relocates()) {}

  /// Collective. True once finished.
  bool step(const Workspace& work);
  Matrix take_centres() { return relocates_ ? relocation_.take_centres() : seeding_.take_centres(); }
  void transfer(engine::Archive& archive) { archive(seeded_, seeding_, relocation_); }

 private:
  Seeding seeding_;
  Relocation relocation_;
  bool relocates_;
  bool seeded_ = false;
};

}  // namespace mixtide::algorithms
