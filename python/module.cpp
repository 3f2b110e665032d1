#include "bindings.h"
#include "exit_gate.h"
#include "xorlane/version.h"

namespace nb = nanobind;

NB_MODULE(_core, module) {
  using namespace xorlane;
  nb::set_leak_warnings(false);  // Frameworks keep modules alive past the check, and with them our Contexts.
  module.attr("__version__") =
      nb::str("{}.{}.{}").format(XORLANE_VERSION_MAJOR, XORLANE_VERSION_MINOR, XORLANE_VERSION_PATCH);
  const nb::exception<Error> error(module, "Error", PyExc_RuntimeError);
  const nb::exception<ArgumentError> argument(module, "ArgumentError",
                                              nb::make_tuple(error, nb::handle(PyExc_ValueError)));
  const nb::exception<UnavailableError> unavailable(module, "UnavailableError", error);
  const nb::exception<DriverError> driver(module, "DriverError", error);
  const nb::exception<FrozenError> frozen(module, "FrozenError", error);
  const nb::exception<CompileError> compile(module, "CompileError", error);

  python::ExitGate::install();
  python::bindLayout(module);
  python::bindEncodings(module);
  python::bindAnalysis(module);
  python::bindArrays(module);
  python::bindFunctions(module);
  python::bindRuntime(module);
  python::bindOperations(module);
  python::bindDeviceHeader(module);
  python::bindTools(module);
  python::bindXla(module);
}
