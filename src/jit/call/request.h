// The way from an operation's public function to its launch.
#pragma once

#include "jit/call/call.h"
#include "jit/runtime.h"
#include "xorlane/plan.h"

namespace xorlane {

/// One call of a public function, which can be run at once or kept as a Plan.
struct Request {
  Call call;
  Tensors tensors{};
  const Schedule& schedule;
  Stream stream;
  Scratch scratch;

  void add(Role role, const ConstTensorView& tensor) { tensors[role] = &tensor; }
  template <class View>
  void add(Role role, const std::optional<View>& tensor) {
    if (tensor) add(role, *tensor);
  }

  void run(const Context& context) const;
  Plan plan(const Context& context) const;

 private:
  Problem check() const;
  void rehearse(const Context& context, const Problem& problem) const;
};

/// Whether the call writes nothing.
bool isEmpty(const Problem& problem);

/// Checks the tensors' memory, and enqueues the kernels. They have `rows` rows, and are otherwise as
/// `problem`.
void launch(const Device& device, const Executable& executable, const Call& call, const Tensors& tensors,
            const Problem& problem, std::int64_t rows, Stream stream, Scratch scratch);

}  // namespace xorlane
