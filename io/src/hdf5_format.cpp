#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <exception>

#include "array_choice.hpp"
#include "front_end_record.hpp"
#include "hdf5_dataset.hpp"

namespace mixtide::io {
namespace {

using hdf5::Handle;

constexpr std::string_view hdf5_signature = "\x89HDF\r\n\x1a\n";
constexpr std::array<std::string_view, 3> hdf5_extensions = {".h5", ".hdf5", ".hdf"};
constexpr std::array<std::string_view, 1> matlab_extensions = {".mat"};

/// The signature follows a user block of 0, 512, 1024, ... bytes.
bool is_hdf5(const File& file) {
  for (std::uint64_t offset = 0; offset < file.size(); offset = std::max<std::uint64_t>(2 * offset, 512)) {
    if (file.text(offset, hdf5_signature.size()) == hdf5_signature) return true;
  }
  return false;
}

/// Calls `visit` with the full name of every link, in sorted order.
void for_each_link(hid_t file, const std::function<void(const std::string&)>& visit) {
  struct Walk {
    const std::function<void(const std::string&)>& visit;
    std::exception_ptr failure;
  } walk{visit, nullptr};
  const auto step = [](hid_t /*group*/, const char* name, const H5L_info_t* /*link*/, void* data) {
    Walk& state = *static_cast<Walk*>(data);
    try {
      state.visit(std::string("/") + name);
      return 0;
    } catch (...) {
      state.failure = std::current_exception();
      return 1;
    }
  };
  hdf5::check(H5Lvisit(file, H5_INDEX_NAME, H5_ITER_INC, step, &walk));
  if (walk.failure) std::rethrow_exception(walk.failure);
}

Handle open_object(hid_t file, const std::string& name) {
  try {
    return Handle(H5Oopen(file, name.c_str(), H5P_DEFAULT));
  } catch (const Error& error) {
    throw Error(
        fmt::format("{} is damaged or a broken link ({}); mend it, or name another array with --dataset",
                    name, error.what()));
  }
}

/// For a file in which no array can be chosen.
void refuse_output(hid_t file) {
  if (!hdf5::integer_attribute(file, "format_version") || !hdf5::text_attributes(file).contains("kind"))
    return;
  throw Error("it is a mixtide model or output, not data; keep outputs outside the input folder");
}

/// MATLAB also stores text, objects and the shapes of empty arrays as integers.
bool holds_matlab_numbers(hid_t dataset) {
  const std::vector<std::string> type = hdf5::text_list_attribute(dataset, "MATLAB_class", 1);
  if (type.empty() || hdf5::integer_attribute(dataset, "MATLAB_empty").value_or(0) != 0) return false;
  return type[0] == "double" || type[0] == "single" || type[0] == "logical" || type[0].starts_with("int") ||
         type[0].starts_with("uint");
}

/// Empty unless the attributes say that values are packed, or that a number stands for a gap.
std::string doubt_about_attributes(hid_t dataset) {
  const auto has = [&](const char* name) { return hdf5::check(H5Aexists(dataset, name)) > 0; };
  for (const char* name : packing_attributes) {
    if (has(name)) return doubt_about(name);
  }
  for (const char* name : masking_attributes) {
    if (!has(name)) continue;
    const Handle attribute(H5Aopen(dataset, name, H5P_DEFAULT));
    double value = 0;
    const bool known = H5Sget_simple_extent_npoints(Handle(H5Aget_space(attribute))) == 1 &&
                       H5Aread(attribute, H5T_NATIVE_DOUBLE, &value) >= 0;
    if (!known || !std::isnan(value)) return doubt_about(name);
  }
  return "";
}

/// A file of MATLAB's is HDF5 in which every array has its axes reversed.
class DatasetScan {
 public:
  DatasetScan(const File& file, const Selection& selection, const Format::Found& found, bool matlab)
      : file_(file),
        selection_(selection),
        found_(found),
        matlab_(matlab),
        handle_(hdf5::open_file(file.path())),
        front_end_(front_end_hash(handle_)) {}

  void run() {
    const std::string& dataset = selection_.dataset;
    const std::string wanted = dataset.empty() ? default_name() : rooted_name(dataset);
    if (is_pattern(dataset)) {
      for_each_link(handle_, [&](const std::string& name) { report_if_matching(name); });
    } else if (hdf5::exists(handle_, wanted)) {
      const Handle object = open_object(handle_, wanted);
      if (H5Iget_type(object) == H5I_DATASET) report(wanted, object);
    }
    if (any_) return;
    refuse_output(handle_);
    survey().refuse(dataset);
  }

 private:
  /// MATLAB keeps the contents of cells and objects in groups such as #refs#.
  bool is_array(const std::string& name, hid_t object) const {
    if (H5Iget_type(object) != H5I_DATASET || !hdf5::is_numeric_array(object)) return false;
    return !matlab_ || (!name.starts_with("/#") && holds_matlab_numbers(object));
  }

  ArraySurvey survey() const {
    ArraySurvey arrays;
    for_each_link(handle_, [&](const std::string& name) {
      if (is_array(name, open_object(handle_, name))) arrays.add(name);
    });
    return arrays;
  }

  std::string default_name() const {
    for (const std::string_view usual : usual_array_names) {
      std::string name(usual);
      if (!hdf5::exists(handle_, name)) continue;
      const Handle object = open_object(handle_, name);
      if (matlab_ ? is_array(name, object) : H5Iget_type(object) == H5I_DATASET) return name;
    }
    const ArraySurvey arrays = survey();
    if (!arrays.decides()) refuse_output(handle_);
    return arrays.choice();
  }

  void report_if_matching(const std::string& name) {
    selection_.heartbeat();
    if (!matches_dataset(name, selection_.dataset)) return;
    Handle object;
    try {
      object = open_object(handle_, name);
    } catch (const Error& error) {
      any_ = true;
      return found_(name, [&]() -> Description { throw error; });
    }
    if (is_array(name, object)) report(name, object);
  }

  void report(const std::string& name, hid_t dataset) {
    any_ = true;
    found_(name, [&] { return naming("dataset " + name, [&] { return describe(dataset); }); });
  }

  Description describe(hid_t dataset) const {
    if (matlab_ && !holds_matlab_numbers(dataset))
      throw Error("it is empty, or text or an object, not numbers");
    Description array = hdf5::layout_of(file_, dataset, selection_.feature_axis, matlab_).header;
    array.header.front_end = front_end_;
    array.annex.doubt = doubt_about_attributes(dataset);
    std::vector<std::string>& names = array.annex.column_names;
    for (const char* attribute : column_name_attributes) {
      if (names.empty()) names = hdf5::text_list_attribute(dataset, attribute, array.header.columns);
    }
    return array;
  }

  const hdf5::Lock lock_;
  const File& file_;
  const Selection& selection_;
  const Format::Found& found_;
  bool matlab_;
  Handle handle_;
  std::uint32_t front_end_;
  bool any_ = false;
};

void scan_matlab(const File& file, const Selection& selection, const Format::Found& found) {
  if (!file.text(0, 10).starts_with("MATLAB 7.3")) {
    throw Error("it is a MATLAB file of a version before 7.3; save it again with save(FILE, '-v7.3')");
  }
  DatasetScan(file, selection, found, true).run();
}

}  // namespace

extern const Format hdf5_format = {
    .name = "hdf5",
    .title = "an HDF5 file",
    .extensions = hdf5_extensions,
    .recognises = is_hdf5,
    .scan = [](const File& file, const Selection& selection,
               const Format::Found& found) { DatasetScan(file, selection, found, false).run(); },
    .open = [](const File& file, const ArrayPlace& place) { return hdf5::open_decoder(file, place, false); },
    .needs_file = hdf5::needs_file};

extern const Format matlab_format = {
    .name = "mat",
    .title = "a MATLAB v7.3 file",
    .extensions = matlab_extensions,
    .recognises =
        [](const File& file) {
          return file.text(0, 128).starts_with("MATLAB ") &&
                 file.text(0, 128).find("MAT-file") != std::string::npos;
        },
    .scan = scan_matlab,
    .open = [](const File& file, const ArrayPlace& place) { return hdf5::open_decoder(file, place, true); }};

}  // namespace mixtide::io
