#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include <mixtide/mixtide.hpp>

/// What the files of the extension module share.
namespace mixtide::python {

namespace nb = nanobind;

template <class T, int Dimensions>
using Dense = nb::ndarray<T, nb::ndim<Dimensions>, nb::c_contig, nb::device::cpu>;

/// A NumPy array that takes over the values.
template <class T>
nb::object to_numpy(std::vector<T> values, std::initializer_list<std::size_t> shape) {
  auto* owned = new std::vector<T>(std::move(values));
  owned->reserve(1);  // NumPy takes a null pointer as a request to allocate.
  const nb::capsule owner(owned, [](void* held) noexcept { delete static_cast<std::vector<T>*>(held); });
  return nb::ndarray<nb::numpy, T>(owned->data(), shape, owner).cast();
}

/// Messages hold file names, which need not be UTF-8.
inline nb::object to_text(std::string_view text) {
  return nb::steal(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "backslashreplace"));
}

/// An Input, and the Python objects that it points into. Destroy it while holding the GIL.
struct HeldInput {
  Input input;
  nb::object owners = {};
  std::shared_ptr<Fetcher> fetcher = {};
};

/// Surrounds every stretch without the GIL, and begins and ends with it. Python ends a daemon thread that
/// asks for the GIL too late by unwinding it, which would abort. So its exit first waits for these, and from
/// then on they throw SystemExit in other threads.
struct Excursion {
  Excursion();
  Excursion(const Excursion&) = delete;
  Excursion& operator=(const Excursion&) = delete;
  ~Excursion();
};

/// The session that work runs on, and who hears of it.
struct Call {
  std::shared_ptr<Session> session;
  nb::object listener;  ///< Has message(is_warning, text) and progress(label, unit, done, total).
  std::filesystem::path scratch;

  /// Calls `work` without the GIL and on another thread. Meanwhile this one tells the listener what happens
  /// and handles signals. An exception from either stops the work, and is thrown once that has ended.
  /// If `rows` are one block in memory, a thread would cost more than a pass. This one then does the work,
  /// and the rest between passes.
  void run(const std::function<void(Session&, RunOptions&)>& work, const HeldInput* rows = nullptr) const;
};

/// Defined at namespace scope, it has `bind` fill the submodule `name` once the common types are bound.
struct Submodule {
  Submodule(const char* name, void (*bind)(nb::module_&)) noexcept;
};

void bind_calls(nb::module_& module);
void bind_inputs(nb::module_& module);
void bind_models(nb::module_& module);
void bind_work(nb::module_& module);

}  // namespace mixtide::python

/// A Matrix crosses as a copy, to and from a 2-D array.
template <>
struct nanobind::detail::type_caster<mixtide::Matrix> {
  NB_TYPE_CASTER(mixtide::Matrix, const_name("numpy.ndarray"))

  bool from_python(handle source, std::uint32_t flags, cleanup_list* cleanup) noexcept {
    make_caster<mixtide::python::Dense<const double, 2>> array;
    if (source.is_none() || !array.from_python(source, flags, cleanup)) return false;
    try {
      value = mixtide::Matrix(array.value.shape(0), array.value.shape(1));
    } catch (const std::bad_alloc&) {
      return false;
    }
    std::copy_n(array.value.data(), value.values.size(), value.values.begin());
    return true;
  }

  static handle from_cpp(const mixtide::Matrix& matrix, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    try {
      return mixtide::python::to_numpy(matrix.values, {matrix.rows, matrix.columns}).release();
    } catch (const std::exception&) {
      return PyErr_NoMemory();
    }
  }
};
