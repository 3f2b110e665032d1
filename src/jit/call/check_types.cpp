#include <cmath>
#include <limits>

#include "jit/call/call.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

bool isIndex(DType type) { return type == DType::i32 || type == DType::i64; }

class TypeChecker {
 public:
  TypeChecker(const Call& call, const Tensors& tensors)
      : call_(call), operation_(call.operation), tensors_(tensors), input_(tensors[xl::kInput]->dtype()) {}

  void check() const {
    // Kernels compute in f32, where the scale must stay a normal number.
    if (!(call_.scale >= std::numeric_limits<float>::min() &&
          call_.scale <= std::numeric_limits<float>::max())) {
      fail("{}: the scale must be positive and finite, as a normal f32; not {}", operation_.name(),
           call_.scale);
    }
    if (!std::isfinite(call_.addend) || (operation_.kind == Kind::rmsNorm && call_.addend < 0)) {
      fail("{}: {}", operation_.name(),
           operation_.kind == Kind::rmsNorm ? "epsilon must be finite and not negative"
                                            : "the correction must be finite");
    }
    for (const Role role : {xl::kLogSumExp, xl::kGradient, xl::kWeights, xl::kBias, xl::kScales})
      requireFloat(role);
    for (const Role role : {xl::kIndices, xl::kLengths}) require(role, isIndex, "i32 or i64");
    require(
        xl::kMask, [](DType type) { return isFloat(type) || type == DType::boolean; },
        "a float type or boolean");

    if (operation_.kind == Kind::topK) {
      checkTopK();
    } else if (operation_.kind == Kind::reduce) {
      checkReduction();
    } else {
      requireFloat(xl::kInput);
      requireFloat(xl::kOutput);
    }
  }

 private:
  [[noreturn]] void refuse(Role role, std::string_view wanted) const {
    fail("{}: `{}` has type {}, but must have {}", operation_.name(), nameOf(role),
         nameOf(tensors_[role]->dtype()), wanted);
  }
  template <class Accepts>
  void require(Role role, Accepts accepts, std::string_view wanted) const {
    if (tensors_[role] != nullptr && !accepts(tensors_[role]->dtype())) refuse(role, wanted);
  }
  void requireFloat(Role role) const { require(role, isFloat, "a float type"); }
  void requireType(Role role, DType wanted) const {
    if (tensors_[role] != nullptr && tensors_[role]->dtype() != wanted) refuse(role, nameOf(wanted));
  }

  void checkReduction() const {
    if (operation_.custom != nullptr) {
      checkCustomReduction(*operation_.custom);
    } else if (operation_.findsIndex()) {
      require(xl::kOutput, isIndex, "i32 or i64");
    } else if (operation_.reduction >= Reduction::max) {
      requireType(xl::kOutput, input_);
    } else if (operation_.needsFloats() || isFloat(input_)) {
      requireFloat(xl::kInput);
      requireFloat(xl::kOutput);
    } else {
      require(
          xl::kOutput, [](DType type) { return !isFloat(type) && type != DType::boolean; },
          "an integer type, as the input has");
    }
  }

  void checkTopK() const {
    const auto only = [&](bool used, bool allowed, std::string_view option, std::string_view scores) {
      if (used && !allowed) fail("topK: `{}` goes only with {} scores", option, scores);
    };
    const bool raw = operation_.scores == Scores::raw;
    only(call_.scale != 1 || tensors_[xl::kScales] != nullptr, !raw, "scale",
         "logProbability, softmax or sigmoid");
    only(tensors_[xl::kLogSumExp] != nullptr, operation_.scores == Scores::logProbability, "logSumExp",
         "logProbability");
    only(tensors_[xl::kBias] != nullptr, operation_.routes(), "bias", "softmax or sigmoid");
    only(operation_.renormalizes, operation_.routes(), "renormalize", "softmax or sigmoid");
    only(!operation_.largest, raw, "largest = false", "raw");
    requireType(xl::kPayload, tensors_[xl::kIndices]->dtype());
    if (raw) {
      requireType(xl::kOutput, input_);
      return;
    }
    if (tensors_[xl::kOutput] == nullptr) fail("topK: scores need `values` to be written to");
    requireFloat(xl::kInput);
    requireFloat(xl::kOutput);
  }

  const Call& call_;
  const Operation& operation_;
  const Tensors& tensors_;
  const DType input_;
};

}  // namespace

void checkTypes(const Call& call, const Tensors& tensors) { TypeChecker(call, tensors).check(); }

}  // namespace xorlane
