// Each .cpp file in this folder is a family of operations, with their specs and their typed C++ functions.
// Their bodies are in the .cuh file of the same name.
#pragma once

#include <limits>

#include "codegen/print/print.h"
#include "xorlane/products.h"
#include "xorlane/segments.h"

namespace xorlane {

namespace families {
// The build lists the files, and each file defines the function that has its name. The vector that the
// function returns is never destroyed, since calls may come while the process exits.
#define XORLANE_FAMILY(name) const std::vector<Operation>& name();
#include "families.inc"
#undef XORLANE_FAMILY
}  // namespace families

/// Makes an Operation of `spec`, with the embedded file `fileName` as its code.
inline Operation withBodies(std::string_view fileName, OperationSpec spec) {
  spec.code = printDeviceHeaders({std::string(fileName)});
  spec.fileName = fileName;
  return Operation(std::move(spec));
}

// Operands that several families have.
inline OperandSpec lengthsOperand() {
  return {.name = "lengths",
          .per = Per::row,
          .types = Types::indices,
          .optional = true,
          .fallback = std::numeric_limits<double>::infinity()};
}
inline OperandSpec scalesOperand() {
  return {.name = "scales", .per = Per::row, .types = Types::any, .optional = true, .fallback = 1};
}
inline OperandSpec weightsOperand() {
  return {.name = "weights", .per = Per::column, .optional = true, .fallback = 1};
}
/// An output that a call may leave out.
inline OperandSpec optionalOutput(std::string name, Per per, Types types = Types::floats) {
  return {.name = std::move(name), .per = per, .types = types, .written = true, .optional = true};
}

/// Takes the fields that every typed function's options have.
template <class Options>
CallOptions callOptionsOf(const Options& options) {
  if constexpr (requires { options.axes; }) {
    return {options.axes, options.batchInvariant, options.schedule, options.stream, options.scratch};
  } else {
    return {Axes{options.axis}, options.batchInvariant, options.schedule, options.stream, options.scratch};
  }
}

/// Each family lists an operation's arguments once, in a function that takes `runOn(context)` to launch it,
/// or `planOn(context)` to make a Plan.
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
/// For a call whose first argument is `products.queries`.
void runOnProducts(const Context& context, const Products& products, const Operation& operation,
                   Arguments arguments, const CallOptions& options);
inline auto runOn(const Context& context, const Products& products) {
  return [&](const Operation& operation, Arguments arguments, const CallOptions& options) {
    runOnProducts(context, products, operation, arguments, options);
  };
}
/// For a call whose first argument is `segments.values`.
void runOnSegments(const Context& context, const Segments& segments, const Operation& operation,
                   Arguments arguments, const CallOptions& options);
inline auto runOn(const Context& context, const Segments& segments) {
  return [&](const Operation& operation, Arguments arguments, const CallOptions& options) {
    runOnSegments(context, segments, operation, arguments, options);
  };
}

}  // namespace xorlane
