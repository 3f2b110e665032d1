// The native half of the Python package. The operations that users call are in xorlane/*.py.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "xorlane/error.h"
#include "xorlane/layout.h"
#include "xorlane/masked_rows.h"

namespace nanobind::detail {

/// Converts between a DimName and a Python `str`.
template <>
struct type_caster<xorlane::DimName> {
  NB_TYPE_CASTER(xorlane::DimName, const_name("str"))

  template <class Flags>
  bool from_python(handle source, Flags flags, cleanup_list* cleanup) noexcept {
    make_caster<std::string_view> text;
    if (!text.from_python(source, flags, cleanup)) return false;
    value = text.value;
    return true;
  }
  static handle from_cpp(xorlane::DimName name, rv_policy policy, cleanup_list* cleanup) noexcept {
    return make_caster<std::string>::from_cpp(name.str(), policy, cleanup);
  }
};

}  // namespace nanobind::detail

namespace xorlane::python {

namespace nb = nanobind;
using namespace nb::literals;

inline nb::object fromPackage(const std::string& module, const char* name) {
  return nb::module_::import_(("xorlane." + module).c_str()).attr(name);
}

inline auto none(const char* name) { return nb::arg(name) = nb::none(); }

inline MaskedRows maskedRowsNamed(const std::string& name) {
  if (name == "nan") return MaskedRows::nan;
  if (name == "zero") return MaskedRows::zero;
  throw ArgumentError(R"(masked_rows is "nan" or "zero", not ")" + name + '"');
}

void bindLayout(nb::module_& module);
void bindEncodings(nb::module_& module);
void bindAnalysis(nb::module_& module);
void bindArrays(nb::module_& module);
void bindFunctions(nb::module_& module);
void bindRuntime(nb::module_& module);
void bindOperations(nb::module_& module);
void bindDeviceHeader(nb::module_& module);
void bindTools(nb::module_& module);
void bindXla(nb::module_& module);

}  // namespace xorlane::python
