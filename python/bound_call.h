#pragma once

#include <memory_resource>

#include "arrays.h"
#include "xorlane/operation.h"

namespace xorlane::python {

/// What a function's options and its arrays' types decide: see xorlane/_variants.py.
struct Variant {
  /// An operand or a number of the spec, which takes the argument in `slot`.
  struct Input {
    std::string name;
    int slot;
    bool isReciprocal;
    bool isWhole;  ///< A number that the body takes as an integer, though it is launched as a float.
    bool isExact;  ///< One that is launched as an integer.
  };
  struct Result {
    int operand;  ///< -1 for a result that is None.
    nb::object dtype;
    mutable Extents last;
  };

  Operation operation;
  std::vector<Input> inputs;
  std::vector<std::pair<std::string, double>> constants;
  std::vector<Result> results;
  int groupSize;
  bool keepsDims;
  bool batchInvariant;
  /// Puts Python's names in a message, in place of the spec's.
  nb::object reword;
  /// Of an input by place and of the index that gathers, or -1. Each has a say in the results' shapes.
  int placesSlot = -1;
  int gatherSlot = -1;
};

/// A call whose arguments have been read. It points into itself, so it stays where it is.
class BoundCall {
  /// Room for a usual call's lists, which the heap would take a tenth of its time to find.
  std::array<std::byte, 8192> room_;
  std::pmr::monotonic_buffer_resource arena_{room_.data(), room_.size()};

 public:
  /// No more than `arrays` may be added.
  explicit BoundCall(std::size_t arrays);

  /// The result stays where it is.
  const Array& hold(Array&& array) { return arrays_.emplace_back(std::move(array)); }
  void choose(nb::object variant);
  const Variant& variant() const { return *variant_; }

  /// Throws what any Context would for these types and shapes.
  void check() const;
  Plan plan(const Context& context) const;
  /// The sampler has one kernel for a seed that is a number, and another for the array that `seed=None`
  /// draws. Plans the one that this call does not use, so that a warm-up with either seed covers both.
  void planForOtherSeed(const Context& context) const;
  /// The scratch memory that the call's own kernel would need on `context`. Compiles nothing.
  std::int64_t scratchBytes(const Context& context) const;
  /// With `plan`, if there is one. Waits for the work if `isForeign`.
  void run(const Context& context, Framework& framework, int gpu, const Plan* plan, bool isForeign);

  std::pmr::vector<Argument> arguments{&arena_};
  CallOptions options;

 private:
  /// `options`, less the stream and the scratch memory of a run.
  CallOptions planningOptions() const { return {options.axes, options.batchInvariant, options.schedule}; }
  /// Without the GIL, and with errors in Python's words.
  template <class Work>
  auto perform(Work work) const;

  std::pmr::vector<Array> arrays_{&arena_};
  nb::object variantObject_;
  const Variant* variant_ = nullptr;
};

}  // namespace xorlane::python
