#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <mixtide/engine/context.hpp>

namespace mixtide::io {

/// A hidden file that goes when this does. Its errors name the output that it serves.
class ScratchFile {
 public:
  virtual ~ScratchFile() = default;
  virtual void write(std::uint64_t offset, std::span<const std::byte> bytes) = 0;
  virtual void read(std::uint64_t offset, std::span<std::byte> bytes) = 0;
};

/// What a file of a FeatureFolder says of itself.
struct FeatureHeader {
  enum class Type : std::uint8_t { float32, float64, int64 };

  std::string fingerprint;
  std::string front_end;
  std::string skipped;  ///< Why the recording gave no rows.
  Type type = Type::float64;
  std::vector<std::uint64_t> shape = {};
};

/// A folder in Bob's checkpoint layout: NAME.h5 with the dataset `array`. Thread-safe, and several jobs may
/// write to one.
class FeatureFolder {
 public:
  /// Collective. Makes the folder, proves that it can be written, and removes what killed jobs left in it.
  FeatureFolder(engine::Context& context, std::filesystem::path folder);
  ~FeatureFolder();

  struct Finished {
    std::uint64_t rows = 0;
    std::string skipped;
  };
  /// Nothing unless the file is whole and has this fingerprint.
  std::optional<Finished> find(const std::string& name, const std::string& fingerprint) const;

  /// Takes whole rows.
  using Append = std::function<void(std::span<const std::byte>)>;
  /// The file appears under its name once `produce` has given all rows. It is not synced: find() tells if a
  /// power cut has taken its end.
  void write(const std::string& name, const FeatureHeader& header,
             const std::function<void(const Append&)>& produce) const;

  std::unique_ptr<ScratchFile> scratch() const;

 private:
  class Drafts;
  std::filesystem::path folder_;
  std::unique_ptr<Drafts> drafts_;
};

}  // namespace mixtide::io
