#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>
#include <exception>

#include "front_end_record.hpp"
#include "hdf5_dataset.hpp"

namespace mixtide::io {
namespace {

using hdf5::Handle;

constexpr std::string_view signature = "\x89HDF\r\n\x1a\n";
constexpr std::array<std::string_view, 3> extensions = {".h5", ".hdf5", ".hdf"};
constexpr std::array<std::string_view, 2> usual_names = {"/array", "/data"};

/// The signature follows a user block of 0, 512, 1024, ... bytes.
bool recognises(const File& file) {
  for (std::uint64_t offset = 0; offset < file.size(); offset = std::max<std::uint64_t>(2 * offset, 512)) {
    if (file.text(offset, signature.size()) == signature) return true;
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

bool is_array(hid_t object) { return H5Iget_type(object) == H5I_DATASET && hdf5::is_numeric_array(object); }

/// The arrays of numbers in a file: how many, and the first few.
struct Survey {
  std::uint64_t count = 0;
  std::vector<std::string> names;
  std::uint64_t usual_count = 0;  ///< Those called `array` or `data`, in any group.
  std::string usual;

  explicit Survey(hid_t file) {
    for_each_link(file, [&](const std::string& name) {
      if (!is_array(open_object(file, name))) return;
      if (++count <= 8) names.push_back(name);
      if (std::ranges::count(usual_names, name.substr(name.rfind('/'))) > 0 && ++usual_count == 1)
        usual = name;
    });
  }

  std::string text() const {
    if (count == 0) return "it holds no array of numbers";
    return fmt::format("it holds {}{}", fmt::join(names, ", "),
                       count > names.size() ? fmt::format(" and {} more", count - names.size()) : "");
  }
};

/// For a file in which no array can be chosen.
void refuse_output(hid_t file) {
  if (!hdf5::integer_attribute(file, "format_version") || !hdf5::text_attributes(file).contains("kind"))
    return;
  throw Error("it is a mixtide model or output, not data; keep outputs outside the input folder");
}

std::string default_name(hid_t file) {
  for (const std::string_view usual : usual_names) {
    std::string name(usual);
    if (hdf5::exists(file, name) && H5Iget_type(open_object(file, name)) == H5I_DATASET) return name;
  }
  const Survey survey(file);
  if (survey.count == 0) throw Error(survey.text());
  if (survey.count == 1) return survey.names.front();
  if (survey.usual_count == 1) return survey.usual;
  refuse_output(file);
  throw Error(survey.text() + "; choose with --dataset, in which * matches many");
}

void scan(const File& file, const std::string& dataset, const Format::Found& found) {
  if (file.text(0, 6) == "MATLAB") {
    throw Error(
        "it is a MATLAB file, whose axes are reversed; save the array as plain HDF5, a row to an "
        "observation");
  }
  const hdf5::Lock lock;
  const Handle handle = hdf5::open_file(file.path());
  const std::uint32_t front_end = front_end_hash(handle);
  const auto report = [&](const std::string& name, hid_t object) {
    found(name, [&] {
      ArrayHeader header = naming("dataset " + name, [&] { return hdf5::layout_of(file, object).header; });
      header.front_end = front_end;
      return header;
    });
  };
  const std::string wanted = dataset.empty()            ? default_name(handle)
                             : dataset.starts_with('/') ? dataset
                                                        : "/" + dataset;
  bool any = false;
  if (dataset.find('*') != std::string::npos) {
    for_each_link(handle, [&](const std::string& name) {
      if (::fnmatch(wanted.c_str(), name.c_str(), 0) != 0) return;
      Handle object;
      try {
        object = open_object(handle, name);
      } catch (const Error& error) {
        found(name, [&]() -> ArrayHeader { throw error; });
        any = true;
        return;
      }
      if (!is_array(object)) return;
      report(name, object);
      any = true;
    });
  } else if (hdf5::exists(handle, wanted)) {
    const Handle object = open_object(handle, wanted);
    any = H5Iget_type(object) == H5I_DATASET;
    if (any) report(wanted, object);
  }
  if (any) return;
  refuse_output(handle);
  const Survey survey(handle);
  if (survey.count == 0) throw Error(survey.text());
  throw Error(fmt::format("no array matches --dataset {}; {}", dataset, survey.text()));
}

}  // namespace

extern const Format hdf5_format = {.name = "hdf5",
                                   .title = "an HDF5 file",
                                   .extensions = extensions,
                                   .recognises = recognises,
                                   .scan = scan,
                                   .open = hdf5::open_decoder};

}  // namespace mixtide::io
