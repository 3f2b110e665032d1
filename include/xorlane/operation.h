// An Operation is a spec that can be called. Your own operations and the library's are both Operations.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "xorlane/argument.h"
#include "xorlane/operation_spec.h"
#include "xorlane/plan.h"
#include "xorlane/schedule.h"

namespace xorlane {

using Axes = InlineVector<int, kMaxRank>;
/// Pass this as `axes` to treat the whole tensor as one row.
inline constexpr std::nullopt_t kAllAxes = std::nullopt;

struct CallOptions {
  /// The dims of the first operand that make up a row. A negative axis counts from the end.
  std::optional<Axes> axes = Axes{-1};
  /// Makes a row's result the same, bit for bit, whatever the number of rows and the row's position or
  /// alignment.
  bool batchInvariant = false;
  Schedule schedule;
  Stream stream = nullptr;
  Scratch scratch;
  /// An alternative to `scratch`. If the call needs scratch memory, it asks this function for that many
  /// bytes. A framework can pass its own allocator here, which is quicker than the driver's.
  std::function<Scratch(std::size_t)> allocateScratch;
};

namespace detail {
struct Definition;
}

/// Construct an Operation once and keep it, because a Context finds kernels fastest by the object's identity.
/// Copies have the same identity, and threads and Contexts may share them.
class Operation {
 public:
  /// Checks the spec. The body is compiled by the first call, which throws CompileError for a mistake in it.
  explicit Operation(OperationSpec spec);
  explicit Operation(std::shared_ptr<const detail::Definition> definition)
      : definition_(std::move(definition)) {}

  const OperationSpec& spec() const;
  const detail::Definition& definition() const { return *definition_; }

  /// Checks the call, compiles its kernel if necessary, and enqueues it in `options.stream`.
  void operator()(const Context& context, Arguments arguments, const CallOptions& options = {}) const;
  /// Compiles a call without launching it, so the tensors may be null. `Plan::run` takes the real tensors by
  /// the same names.
  Plan plan(const Context& context, Arguments arguments, const CallOptions& options = {}) const;

 private:
  std::shared_ptr<const detail::Definition> definition_;
};

/// The library's operations, in the order of their names.
const std::vector<Operation>& builtInOperations();
/// Finds one by name, such as "softmax". An unknown name throws ArgumentError, which lists the known names.
const Operation& builtInOperation(std::string_view name);

}  // namespace xorlane
