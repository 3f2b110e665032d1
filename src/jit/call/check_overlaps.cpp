// Refuses a call that could overwrite its own inputs or results.
#include <algorithm>
#include <cstdlib>

#include "jit/call/call.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

/// The range of addresses in which a tensor's elements lie.
struct Span {
  std::int64_t begin;
  std::int64_t end;

  bool meets(const Span& other) const { return begin < other.end && other.begin < end; }
};

Span packedSpanOf(const ConstTensorView& tensor) {
  const auto address = reinterpret_cast<std::intptr_t>(tensor.data());
  return {address, address + tensor.size() * sizeOf(tensor.dtype())};
}

/// With a `period` in bytes, this ignores the dims whose strides are multiples of it. The result is then the
/// range that the tensor covers within one period.
Span spanOf(const ConstTensorView& tensor, std::int64_t period = 0) {
  const int size = sizeOf(tensor.dtype());
  const auto address = reinterpret_cast<std::intptr_t>(tensor.data());
  Span span{address, address + size};
  for (int dim = 0; dim < tensor.rank(); ++dim) {
    const std::int64_t step = tensor.strides()[dim] * size;
    if (period == 0 || step % period != 0)
      (step < 0 ? span.begin : span.end) += step * (tensor.shape()[dim] - 1);
  }
  return span;
}

/// Whether two tensors share no element although their address ranges overlap, as with `x[:, :4]` and `x[:,
/// 4:]`. That holds if they are disjoint modulo one of `a`'s strides.
bool interleave(const ConstTensorView& a, const ConstTensorView& b) {
  return std::ranges::any_of(a.strides(), [&](std::int64_t stride) {
    const std::int64_t period = std::abs(stride) * sizeOf(a.dtype());
    if (period == 0) return false;
    const Span first = spanOf(a, period);
    const Span second = spanOf(b, period);
    const std::int64_t gap = ((second.begin - first.begin) % period + period) % period;
    return gap >= first.end - first.begin && gap + second.end - second.begin <= period;
  });
}

bool areSameElements(const ConstTensorView& a, const ConstTensorView& b) {
  bool same = a.data() == b.data() && sizeOf(a.dtype()) == sizeOf(b.dtype()) && a.shape() == b.shape();
  for (int dim = 0; same && dim < a.rank(); ++dim)
    same &= a.shape()[dim] == 1 || a.strides()[dim] == b.strides()[dim];
  return same;
}

/// A tensor is free of overlap if each dim's stride exceeds the span of the dims with smaller strides.
bool overlapsItself(const ConstTensorView& tensor) {
  const auto stride = [&](int dim) { return std::abs(tensor.strides()[dim]); };
  for (int dim = 0; dim < tensor.rank(); ++dim) {
    std::int64_t reach = 0;
    for (int other = 0; other < tensor.rank(); ++other) {
      if (other != dim && stride(other) <= stride(dim)) reach += stride(other) * (tensor.shape()[other] - 1);
    }
    if (tensor.shape()[dim] > 1 && stride(dim) <= reach) return true;
  }
  return false;
}

/// All of `scratch` counts, however little of it this call uses. A mistake then shows at once, and not only
/// at the rare shape that needs scratch memory.
void checkScratch(const Call& call, const Tensors& tensors, OperandSet operands, const ByOperand<Span>& spans,
                  Scratch scratch) {
  constexpr std::size_t kMostBytes = std::size_t{1} << 56;  // A tensor has this limit too.
  const auto bytes = static_cast<std::int64_t>(std::min(scratch.size(), kMostBytes));
  const auto address = reinterpret_cast<std::intptr_t>(scratch.data());
  for (const int operand : Members(operands)) {
    if (spans[operand].meets({address, address + bytes}) &&
        !interleave(tensors[operand], ConstTensorView(scratch.data(), DType::u8, {bytes}))) {
      fail("{}: `scratch` overlaps `{}`; a call may overwrite all of its scratch memory", call.name(),
           call.nameOf(operand));
    }
  }
}

}  // namespace

void checkOverlaps(const Call& call, const Tensors& tensors, Scratch scratch) {
  ByOperand<Span> spans;
  OperandSet others = 0;
  for (const int operand : Members(tensors.given())) {
    const ConstTensorView& tensor = tensors[operand];
    if (tensor.size() == 0) continue;
    spans[operand] = tensor.isPacked() ? packedSpanOf(tensor) : spanOf(tensor);
    others |= only(operand);
  }
  if (!scratch.empty()) checkScratch(call, tensors, others, spans, scratch);
  for (const int written : Members(others & call.definition->written)) {
    const ConstTensorView& output = tensors[written];
    if (!output.isPacked() && overlapsItself(output))
      fail("{}: the strides of `{}` make its elements overlap", call.name(), call.nameOf(written));
    others &= ~only(written);
    for (const int other : Members(others)) {
      if (!spans[other].meets(spans[written])) continue;
      const bool mayShare = (call.definition->inPlaceOf[written] & only(other)) != 0;
      if ((mayShare && areSameElements(output, tensors[other])) || interleave(output, tensors[other]))
        continue;
      fail("{}: `{}` overlaps `{}`{}", call.name(), call.nameOf(written), call.nameOf(other),
           mayShare ? "; to work in place, pass the same view for both" : "");
    }
  }
}

}  // namespace xorlane
