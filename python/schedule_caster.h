// Converts Schedules. In Python a Schedule is a dataclass, so that torch.compile can read and make one.
#pragma once

#include "bindings.h"
#include "xorlane/schedule.h"

namespace nanobind::detail {

template <>
struct type_caster<xorlane::Schedule> {
  NB_TYPE_CASTER(xorlane::Schedule, const_name("Schedule"))

  template <class Flags>
  bool from_python(handle source, Flags /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    try {
      if (!isinstance(source, type())) return false;
      forEachField(value, [&]<class T>(const char* name, T& field) { field = cast<T>(source.attr(name)); });
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  static handle from_cpp(xorlane::Schedule schedule, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    try {
      const dict fields;
      forEachField(schedule,
                   [&](const char* name, const auto& field) { fields[name] = cast(field, rv_policy::copy); });
      return type()(**fields).release();
    } catch (const std::exception&) {
      return {};
    }
  }

 private:
  static handle type() {
    // The GIL guards `known`. A static initialiser's own lock could deadlock with the GIL.
    static handle known;
    if (!known) known = xorlane::python::fromPackage("_schedule", "Schedule").release();
    return known;
  }

  static void forEachField(xorlane::Schedule& schedule, auto visit) {
    auto& [strategy, layout, repeats, slices, chunk, registers, fit, dependentLaunch] = schedule;
    visit("strategy", strategy);
    visit("layout", layout);
    visit("repeats", repeats);
    visit("slices", slices);
    visit("chunk", chunk);
    visit("registers", registers);
    visit("fit", fit);
    visit("dependent_launch", dependentLaunch);
  }
};

}  // namespace nanobind::detail
