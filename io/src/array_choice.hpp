#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

/// How --dataset chooses among the arrays of a file that has groups. Names begin with a slash.
namespace mixtide::io {

/// Without --dataset these are taken, whatever else the file holds.
inline constexpr std::array<std::string_view, 2> usual_array_names = {"/array", "/data"};
/// The attributes of an array that may list the names of its columns.
inline constexpr std::array<const char*, 3> column_name_attributes = {"column_names", "columns",
                                                                      "feature_names"};

/// By the CF conventions, which netCDF and xarray follow, these say that values are not stored as meant.
inline constexpr std::array<const char*, 2> packing_attributes = {"scale_factor", "add_offset"};
inline constexpr std::array<const char*, 2> masking_attributes = {"_FillValue", "missing_value"};

/// For Annex::doubt, about an array that has one of those.
inline std::string doubt_about(std::string_view attribute) {
  return "its " + std::string(attribute) +
         " is not applied: values are read as stored, so decode the array first if it is packed or has gaps";
}

inline bool is_pattern(std::string_view dataset) { return dataset.find('*') != std::string_view::npos; }
std::string rooted_name(const std::string& dataset);
bool matches_dataset(const std::string& name, const std::string& dataset);

/// The arrays of numbers in a file: how many, and the first few.
class ArraySurvey {
 public:
  void add(const std::string& name);

  bool empty() const { return count_ == 0; }
  bool decides() const { return count_ == 1 || usual_count_ == 1; }
  /// The only array, or the only one that has a usual name in any group. Otherwise throws, and lists them.
  std::string choice() const;
  [[noreturn]] void refuse(const std::string& dataset) const;

 private:
  std::string text() const;

  std::uint64_t count_ = 0;
  std::vector<std::string> names_;
  std::uint64_t usual_count_ = 0;
  std::string usual_;
};

}  // namespace mixtide::io
