#pragma once

#include <cstring>

#include <mixtide/engine/source.hpp>

namespace mixtide::engine {

/// The same as another source, its base, until a member is overridden.
class SourceOver : public Source {
 public:
  explicit SourceOver(const Source& base) : base_(base) {}
  const Source& base() const { return base_; }

  const Catalog& catalog() const override { return base_.catalog(); }
  std::unique_ptr<Reader> open() const override { return base_.open(); }
  std::string describe(std::size_t entry) const override { return base_.describe(entry); }
  std::string key(std::uint64_t sample) const override { return base_.key(sample); }
  Needs needs() const override { return base_.needs(); }
  bool worth_caching() const override { return base_.worth_caching(); }
  std::optional<Range> local_rows() const override { return base_.local_rows(); }
  const Source* weights() const override { return base_.weights(); }

 private:
  const Source& base_;
};

/// Has the shape of its base, in float64. Its readers use read_widened().
class WidenedSource : public SourceOver {
 public:
  explicit WidenedSource(const Source& base)
      : SourceOver(base), catalog_(base.catalog().columns(), ElementType::float64) {
    const Catalog& stored = base.catalog();
    catalog_.reserve(stored.entries());
    for (std::size_t entry = 0; entry < stored.entries(); ++entry) {
      const std::uint64_t samples = stored.entry_samples(entry).size();
      catalog_.add(samples > 0 ? stored.sample_length(entry) : 0, samples);
    }
  }

  const Catalog& catalog() const override { return catalog_; }
  Needs needs() const override {
    Needs needs = base().needs();
    needs.push_back({"catalog in float64", catalog_.bytes()});
    return needs;
  }

 private:
  Catalog catalog_;
};

/// Fills `out` with float64 values, which `read` writes as `stored` to the bytes that it is given.
template <class Read>
std::span<double> read_widened(ElementType stored, std::span<std::byte> out, const Read& read) {
  const std::span values(reinterpret_cast<double*>(out.data()), out.size() / sizeof(double));
  read(out.first(values.size() * element_bytes(stored)));
  for (std::size_t i = values.size(); stored == ElementType::float32 && i-- > 0;) {
    float narrow = 0;
    std::memcpy(&narrow, &out[i * sizeof(float)], sizeof(float));
    const double wide = narrow;
    std::memcpy(&out[i * sizeof(double)], &wide, sizeof(double));
  }
  return values;
}

}  // namespace mixtide::engine
