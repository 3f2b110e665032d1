// Operations of your own. The library's are made the same way, and can be called by name too.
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
/// As an option's `axes`: the whole tensor is one row.
inline constexpr std::nullopt_t kAllAxes = std::nullopt;

struct CallOptions {
  /// The first operand's dims that make a row.
  std::optional<Axes> axes = Axes{-1};
  /// A row's bits depend neither on the number of rows nor on its place or alignment.
  bool batchInvariant = false;
  Schedule schedule;
  Stream stream = nullptr;
  Scratch scratch;
  /// In place of `scratch`: asked for the bytes that the call needs, if it needs any. For a framework's own
  /// allocator, which is quicker than the driver's.
  std::function<Scratch(std::size_t)> allocateScratch;
};

namespace detail {
struct Definition;
}

/// Make one once and keep it: a Context finds its kernels quickest by the object. Copies are the same object,
/// and threads and Contexts may share it.
class Operation {
 public:
  /// Checks the spec. The body is compiled by the first call, which throws CompileError for a mistake in it.
  explicit Operation(OperationSpec spec);
  explicit Operation(std::shared_ptr<const detail::Definition> definition)
      : definition_(std::move(definition)) {}

  const OperationSpec& spec() const;
  const detail::Definition& definition() const { return *definition_; }

  void operator()(const Context& context, Arguments arguments, const CallOptions& options = {}) const;
  /// The tensors may be null. `Plan::run` takes them again, by the same names.
  Plan plan(const Context& context, Arguments arguments, const CallOptions& options = {}) const;

 private:
  std::shared_ptr<const detail::Definition> definition_;
};

/// The library's own, in the order of their names.
const std::vector<Operation>& builtInOperations();
/// Such as "softmax". An unknown name throws, and the message lists the known ones.
const Operation& builtInOperation(std::string_view name);

}  // namespace xorlane
