#pragma once

#include <memory_resource>

#include "arrays.h"
#include "xorlane/operation.h"

namespace xorlane::python {

/// What a function launches for one choice of compiled-in options and array types. See xorlane/_variants.py.
struct Variant {
  /// An operand or a number of the spec, which takes the function's parameter number `slot`.
  struct Input {
    std::string name;
    int slot;
    bool isReciprocal;
    bool isWhole;  ///< The body takes this number as an integer, though it is launched as a float.
    bool isExact;  ///< This number is launched as an integer.
  };
  struct Result {
    int operand;  ///< -1 for a result that is None.
    nb::object dtype;
    int likeSlot;  ///< For a sum over only some rows, an array with the result's extents of rows; or else -1.
    mutable CachedShape last;
  };

  Operation operation;
  std::vector<Input> inputs;
  std::vector<std::pair<std::string, double>> constants;
  std::vector<Result> results;
  int groupSize;
  bool keepsDims;
  bool batchInvariant;
  /// Replaces the spec's names in an error message with the Python function's.
  nb::object reword;
  /// The slots of the input by place (such as `tokens`), of the gather index and of the keys of products, or
  /// -1. These inputs help to decide the results' shapes.
  int placesSlot = -1;
  int gatherSlot = -1;
  /// If the logits are ragged, the draft tokens in this slot decide the results' shapes.
  bool isRagged = false;
  int draftsSlot = -1;
  int keysSlot = -1;
  int offsetsSlot = -1;  ///< The slot of the offsets, if the rows are segments.
};

/// A call whose arguments have been read. It holds pointers into itself, so it cannot be moved.
class BoundCall {
  /// Storage for a typical call's lists. Heap allocations would take a tenth of the call's time.
  std::array<std::byte, 8192> storage_;
  std::pmr::monotonic_buffer_resource arena_{storage_.data(), storage_.size()};

 public:
  /// `hold` may be called at most `arrays` times.
  explicit BoundCall(std::size_t arrays);

  /// Keeps an array for the duration of the call. The returned reference stays valid.
  const Array& hold(Array&& array) { return arrays_.emplace_back(std::move(array)); }
  void choose(nb::object variant);
  const Variant& variant() const { return *variant_; }

  /// Checks the types and shapes, and throws the error that any Context would.
  void check() const;
  Plan plan(const Context& context) const;
  /// The sampler has one kernel for a seed that is a number, and another for the array that `seed=None`
  /// draws. Plans the one that this call does not use, so that a warm-up with either seed covers both.
  void planForOtherSeed(const Context& context) const;
  /// The scratch memory that the call's own kernel would need on `context`. Compiles nothing.
  std::int64_t scratchBytes(const Context& context) const;
  /// Launches the call, with `plan` if that is not null. Waits for the GPU if `isForeign`.
  void run(const Context& context, Framework& framework, int gpu, const Plan* plan, bool isForeign);

  std::pmr::vector<Argument> arguments{&arena_};
  CallOptions options;

 private:
  /// Returns `options` without the stream and the scratch memory of a run.
  CallOptions planningOptions() const { return {options.axes, options.batchInvariant, options.schedule}; }
  /// Runs `work` without the GIL, and puts the Python function's names in its errors.
  template <class Work>
  auto withoutGil(Work work) const;

  std::pmr::vector<Array> arrays_{&arena_};
  nb::object variantObject_;
  const Variant* variant_ = nullptr;
};

}  // namespace xorlane::python
