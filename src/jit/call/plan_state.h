#pragma once

#include <mutex>

#include "jit/call/tensor_signature.h"
#include "jit/runtime.h"

namespace xorlane {

struct Plan::State {
  State(Context on, std::shared_ptr<const Definition> planned, Call arguments, Problem checked);

  /// The number of fields in `Operands`.
  static constexpr int kFields = 11;
  /// Adds `view` as the operand that this field of `Operands` names. Throws if the operation has no such
  /// operand.
  void add(Tensors& tensors, int field, const ConstTensorView& view) const;

  /// `made` may differ from the planned `call` only in its numbers.
  void run(const Call& made, const Tensors& tensors, Stream stream, Scratch scratch) const;
  /// The Program for the longest rows, or null if there is nothing to launch.
  const Program* program() const;
  const Executable& executableFor(std::int64_t cols) const;

  Context context;
  std::shared_ptr<const Definition> definition;
  Call call;
  Problem problem;
  Schedule schedule;
  /// With `Fit::anyLength`, the representative Problem, which says which strides are compiled in.
  std::optional<Problem> representative;
  /// One kernel, or with `Fit::anyLength` one for each bound, the smallest first. The list is empty if the
  /// call writes nothing at any row count.
  std::vector<SharedExecutable> executables;
  /// The fast check of a call's tensors. It is unset if there is nothing to launch, or if the call gathers or
  /// has products.
  std::optional<TensorSignature> signature;
  /// `Plan::explain` makes this text at its first call.
  mutable std::once_flag explained;
  mutable std::string explanation;

 private:
  /// The slow path, for tensors that the signature does not recognise.
  void checkAndRun(const Call& made, const Tensors& tensors, Stream stream, Scratch scratch) const;
  bool fits(const Executable& executable, Stream stream) const;
  bool keepsAllButRows(const Problem& given) const;
  bool accepts(Problem& given) const;

  /// The operand for each field of `Operands`, or -1.
  std::array<int, kFields> fields_{};
};

}  // namespace xorlane
