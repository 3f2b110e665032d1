#pragma once

#include "jit/call/tensor_signature.h"
#include "jit/runtime.h"

namespace xorlane {

struct Plan::State {
  State(Context on, std::shared_ptr<const Definition> planned, Call arguments, Problem checked);

  /// The operands that a Plan's own overloads stand for, in the order of `Operands`. -1 where there is none.
  static constexpr int kFields = 11;
  void add(Tensors& tensors, int field, const ConstTensorView& view) const;

  /// `made` differs from `call` at most in its numbers.
  void run(const Call& made, const Tensors& tensors, Stream stream, Scratch scratch) const;
  /// The one for the longest rows, or null if there is nothing to launch.
  const Program* program() const;
  const Executable& executableFor(std::int64_t cols) const;

  Context context;
  std::shared_ptr<const Definition> definition;
  Call call;
  Problem problem;
  Schedule schedule;
  /// For Fit::anyLength: the strides that are fixed.
  std::optional<Problem> sample;
  /// One, or one for each bound from the least up. None if no row count gives the call anything to write.
  std::vector<SharedExecutable> executables;
  /// Set if there is something to launch.
  std::optional<TensorSignature> signature;

 private:
  void checkAndRun(const Call& made, const Tensors& tensors, Stream stream, Scratch scratch) const;
  bool fits(const Executable& executable, Stream stream) const;
  bool accepts(Problem& given) const;

  std::array<int, kFields> fields_{};
};

}  // namespace xorlane
