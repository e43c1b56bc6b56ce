#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <mixtide/engine/budget.hpp>
#include <mixtide/model.hpp>

/// Files of many items of one shape, stacked along a leading axis: samples' statistics, or speakers' models.
namespace mixtide::io {

/// What a list said of an item.
struct Caption {
  std::string name;
  std::string label = {};               ///< Whose voice it is; may be empty.
  std::vector<std::string> cells = {};  ///< One for each of StackHeader::cell_names.
};

struct StackHeader {
  std::uint64_t count = 0;
  std::size_t components = 0;
  std::size_t columns = 0;
  std::vector<std::string> cell_names = {};  ///< The list's other columns.
  /// "ubm" identifies the mixture that the items come from, where that is known.
  Provenance provenance = {};
};

struct StackSpec {
  std::filesystem::path path;
  StackHeader header;
  std::function<Caption(std::uint64_t)> caption;  ///< Called on the first rank.
};

/// What writing any file from all ranks holds on each.
engine::Need shared_writing_need(int ranks);

/// The attribute `kind` of one of our HDF5 files; empty for any other file, and if it cannot be read.
std::string kind_of_file(const std::filesystem::path& path);

/// An open stack, with its captions in memory. Thread-safe, and not collective. Errors name the file.
class StackFile {
 public:
  StackFile(const StackFile&) = delete;
  StackFile& operator=(const StackFile&) = delete;

  const std::filesystem::path& path() const;
  const StackHeader& header() const;
  std::string_view name(std::uint64_t item) const;
  std::string_view label(std::uint64_t item) const;
  std::string_view cell(std::uint64_t item, std::size_t column) const;
  Caption caption(std::uint64_t item) const;
  /// How many rows the item was made from; -1 if that is not known.
  std::int64_t rows(std::uint64_t item) const;
  /// What it holds in memory.
  std::uint64_t bytes() const;

  struct Form;

 protected:
  StackFile(const std::filesystem::path& path, const Form& form);
  ~StackFile();
  /// Reads one item of the Form's dataset numbered `array`, and checks that its values are finite.
  void read(std::size_t array, std::uint64_t item, std::span<double> values) const;

 private:
  struct Open;
  std::unique_ptr<Open> open_;
};

}  // namespace mixtide::io
