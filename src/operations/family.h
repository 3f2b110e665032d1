// Each source file of this folder is a family of operations: their specs, and their typed functions. Their
// bodies are in the .cuh file of the same name.
#pragma once

#include "codegen/print/print.h"
#include "xorlane/operation.h"

namespace xorlane {

namespace families {
// The build lists the files, and each defines the function of its own name. What that returns is never
// destroyed, since calls may come while the process exits.
#define XORLANE_FAMILY(name) const std::vector<Operation>& name();
#include "families.inc"
#undef XORLANE_FAMILY
}  // namespace families

/// Gives `spec` the bodies of a family.
inline Operation withBodies(std::string_view fileName, OperationSpec spec) {
  spec.code = deviceFile(fileName);
  spec.fileName = fileName;
  return Operation(std::move(spec));
}

/// What all the typed functions' options have.
template <class Options>
CallOptions callOptionsOf(const Options& options) {
  if constexpr (requires { options.axes; }) {
    return {options.axes, options.batchInvariant, options.schedule, options.stream, options.scratch};
  } else {
    return {Axes{options.axis}, options.batchInvariant, options.schedule, options.stream, options.scratch};
  }
}

/// An operation's arguments are written once, for either of these to take.
inline auto runOn(const Context& context) {
  return [&](const Operation& operation, Arguments arguments, const CallOptions& options) {
    operation(context, arguments, options);
  };
}
inline auto planOn(const Context& context) {
  return [&](const Operation& operation, Arguments arguments, const CallOptions& options) {
    return operation.plan(context, arguments, options);
  };
}

}  // namespace xorlane
