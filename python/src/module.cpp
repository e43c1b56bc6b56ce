#include <mixtide/io/hdf5_setup.hpp>

#include "binding.hpp"

namespace mixtide::python {
namespace {

std::vector<std::pair<const char*, void (*)(nb::module_&)>>& submodules() {
  static std::vector<std::pair<const char*, void (*)(nb::module_&)>> all;
  return all;
}

void raise_in_python(const char* kind, const Error& error) {
  const nb::object made =
      nb::module_::import_("mixtide._errors").attr("from_engine")(kind, to_text(error.what()));
  PyErr_SetObject(made.type().ptr(), made.ptr());
}

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const UsageError& error) {
    raise_in_python("usage", error);
  } catch (const Stopped& error) {
    raise_in_python("stopped", error);
  } catch (const Error& error) {
    raise_in_python("failure", error);
  }
}

}  // namespace

Submodule::Submodule(const char* name, void (*bind)(nb::module_&)) noexcept {
  submodules().emplace_back(name, bind);
}

}  // namespace mixtide::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace mixtide::python;
  nb::set_leak_warnings(false);  // Daemon threads and tracebacks keep objects until the end.
  nb::register_exception_translator(translate_error);
  mixtide::io::skip_hdf5_shutdown();
  module.attr("version") = std::string(mixtide::version());
  bind_calls(module);
  bind_inputs(module);
  bind_models(module);
  bind_work(module);
  for (const auto& [name, bind] : submodules()) {
    nb::module_ part = module.def_submodule(name);
    bind(part);
  }
}
