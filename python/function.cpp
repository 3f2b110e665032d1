#include "function.h"

#include "layout/fail.h"

namespace xorlane::python {

Function::Function(nb::handle python)
    : self(python),
      name(nb::cast<std::string>(python.attr("name"))),
      slots(nb::cast<nb::dict>(python.attr("slots"))),
      positional(nb::cast<std::size_t>(python.attr("positional"))),
      lead(nb::cast<int>(python.attr("lead"))),
      seed(nb::cast<int>(python.attr("seed"))),
      seeds(nb::cast<std::uint64_t>(python.attr("seeds"))),
      results(nb::cast<std::size_t>(python.attr("result_count"))),
      resultType(python.attr("result_type")),
      currentObserver(fromPackage("_observing", "observer").attr("get")),
      mostArrays(results) {
  for (const nb::handle given : python.attr("parameters")) {
    const auto role = nb::cast<Role>(given.attr("role"));
    parameters.push_back({nb::str(given.attr("name")), role,
                          nb::cast<bool>(given.attr("is_required")) ? nb::object() : given.attr("default")});
    if (role == Role::array || role == Role::arrayOrNumber) ++mostArrays;
  }
  if (parameters.size() > kMostParameters || results > kMaxOperands)
    fail("a function may have {} parameters, options included, and {} results", kMostParameters,
         kMaxOperands);
}

bool Function::bind(const nb::tuple& arguments, const nb::dict& options, std::size_t mostPositional,
                    BySlot<nb::handle>& values) const {
  if (arguments.size() > mostPositional) return false;
  for (std::size_t slot = 0; const nb::handle argument : arguments) values[slot++] = argument;
  for (const auto& [keyword, value] : options) {
    PyObject* slot = PyDict_GetItem(slots.ptr(), keyword.ptr());
    if (slot == nullptr || std::exchange(values[PyLong_AsLong(slot)], value)) return false;
  }
  for (std::size_t slot = 0; slot < parameters.size(); ++slot) {
    if (!values[slot]) values[slot] = parameters[slot].defaultValue;
    if (!values[slot]) return false;
  }
  return true;
}

void bindFunctions(nb::module_& module) {
  nb::enum_<Role>(module, "Role")
      .value("array", Role::array)
      .value("number", Role::number)
      .value("array_or_number", Role::arrayOrNumber)
      .value("fixed", Role::fixed)
      .value("axis", Role::axis)
      .value("axes", Role::axes)
      .value("k", Role::k)
      .value("out", Role::out)
      .value("schedule", Role::schedule);
  nb::class_<Function>(module, "Function")
      .def(nb::init<nb::handle>())
      .def("call", [](const Function& function, const nb::tuple& arguments,
                      const nb::dict& options) { return function.call(arguments, options, false); })
      .def("run", [](const Function& function, const nb::tuple& arguments, const nb::dict& options) {
        return function.call(arguments, options, true);
      });
}

}  // namespace xorlane::python
