// Keeps requests that share a seed from drawing the same random numbers, by giving each its own stream of
// that seed. For logits of shape B x n x V:
//
//   seed         position  a row's stream
//   one for all  any       its index among all B * n rows
//   B x 1        B x 1     its index among the n, so a request's tokens do not depend on its batch
//   B x 1        B x n     0, since the positions tell the rows apart, as in verifyDrafts
//   B x n        any       0
#include <limits>

#include "jit/call/call.h"
#include "jit/call/shapes.h"

namespace xorlane {
namespace {

/// Returns a bit for each of the lead's dims along which `operand` does not broadcast.
Word fullDims(const Call& call, const Tensors& tensors, int operand, Word reduced) {
  if ((tensors.given() & only(operand)) == 0) return 0;
  const Dims& lead = tensors[kLead].shape();
  const Dims& own = tensors[operand].shape();
  const Axes dims =
      leadDimsOf(call.definition->operand(operand), tensors[operand].rank(), tensors[kLead].rank(), reduced);
  Word full = 0;
  for (std::size_t i = 0; i < own.size(); ++i) {
    const int dim = dims[dims.size() - own.size() + i];
    if (own[i] == lead[dim]) full |= bit(dim);
  }
  return full;
}

}  // namespace

std::uint32_t streamsPerSeed(const Call& call, const Tensors& tensors) {
  constexpr std::uint32_t kOneForEachRequest = std::numeric_limits<std::uint32_t>::max();
  const Definition& definition = *call.definition;
  if ((tensors.given() & only(definition.seeds)) == 0) return kOneForEachRequest;
  const ConstTensorView& lead = tensors[kLead];
  const Word reduced = reducedDims(call.name(), call.axes, lead.rank());
  const Word requests = lowMask(lead.rank()) & ~sharedDimsOf(definition.operand(definition.seeds), reduced);
  const Word shared = requests & ~fullDims(call, tensors, definition.seeds, reduced);
  if (shared == 0) return 1;
  if (std::countr_zero(shared) == std::countr_zero(requests)) return kOneForEachRequest;

  const Word alike = shared & ~fullDims(call, tensors, definition.positions, reduced);
  std::int64_t streams = 1;
  for (int dim = std::countr_zero(alike); dim < lead.rank(); ++dim)
    streams *= (requests & bit(dim)) != 0 ? lead.shape()[dim] : 1;
  return static_cast<std::uint32_t>(std::min<std::int64_t>(streams, kOneForEachRequest));
}

}  // namespace xorlane
