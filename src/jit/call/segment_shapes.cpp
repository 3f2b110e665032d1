#include "jit/call/segment_shapes.h"

#include <fmt/ranges.h>

#include "jit/call/shapes.h"
#include "layout/fail.h"

namespace xorlane {

std::int64_t segmentCount(std::string_view who, const ConstTensorView& offsets) {
  if (offsets.rank() != 1 || offsets.size() == 0) {
    fail("{}: the offsets have shape {}, but must be a vector with one more element than there are segments",
         who, offsets.shape());
  }
  return offsets.size() - 1;
}

int segmentedDim(std::string_view who, const std::optional<Axes>& axes, int rank) {
  const Word reduced = reducedDims(who, axes, rank);
  if (!std::has_single_bit(reduced))
    fail("{}: segments are cut from one axis, but the call has {}", who, std::popcount(reduced));
  return bitWidth(reduced) - 1;
}

SegmentViews::SegmentViews(const Call& call, const Tensors& given) {
  const Definition& definition = *call.definition;
  const ConstTensorView& lead = given[kLead];
  const ConstTensorView& offsets = given[definition.segmentOffsets];
  const int axis = segmentedDim(call.name(), call.axes, lead.rank());
  const std::int64_t count = segments_.extent = segmentCount(call.name(), offsets);
  segments_.strides[definition.segmentOffsets] = count > 0 ? offsets.strides()[0] : 1;
  for (const int operand : Members(given.given())) {
    const ConstTensorView& tensor = given[operand];
    const Operand& spec = definition.operand(operand);
    const bool isByPlace = spec.per == Per::place;
    if ((spec.per != Per::row && !isByPlace) || (tensor.rank() == 0 && !spec.written)) {
      tensors_.add(operand, tensor);
      continue;
    }
    const bool hasRank = tensor.rank() == lead.rank() + (isByPlace ? 1 : 0);
    if (!hasRank || (tensor.shape()[axis] != count && (spec.written || tensor.shape()[axis] != 1))) {
      Dims wanted = lead.shape();
      wanted[axis] = count;
      fail("{}: `{}` has shape {}, but for {} segments of an input of shape {} it must {} {}{}", call.name(),
           spec.name, tensor.shape(), count, lead.shape(), spec.written ? "have shape" : "have every dim of",
           wanted, isByPlace ? ", with a dim of places after the segments" : "");
    }
    segments_.strides[operand] = tensor.shape()[axis] == count ? tensor.strides()[axis] : 0;
    Dims shape;
    Dims strides;
    for (int dim = 0; dim < tensor.rank(); ++dim) {
      if (dim == axis && isByPlace) continue;
      shape.push_back(dim == axis ? 1 : tensor.shape()[dim]);
      strides.push_back(tensor.strides()[dim]);
    }
    tensors_.add(operand, views_[operand].emplace(tensor.data(), tensor.dtype(), shape, strides));
  }
}

void checkSegments(const Call& call, const Problem& problem) {
  const auto refuse = [&](bool isUsed, std::string_view what) {
    if (isUsed) fail("{}: segments do not go with {}", call.name(), what);
  };
  refuse(problem.widestGroup() > 0, "groups, partners or packed elements");
  refuse(problem.hasScans(), "scans");
  refuse(problem.outputs(Per::column) != 0, "a sum over rows");
  for (const int operand : Members(call.diagonal | (problem.gathers() ? only(call.definition->gather) : 0)))
    refuse(true, fmt::format("`{}`", call.nameOf(operand)));
  refuse(isBuiltIn(*call.definition) && problem.has("lengths"), "`lengths`");
}

}  // namespace xorlane
