#include "jit/call/sampler_views.h"

#include <fmt/ranges.h>

#include <limits>

#include "layout/fail.h"

namespace xorlane {

ConstTensorView raggedView(std::string_view who, const ConstTensorView& logits, const Dims& drafts,
                           const std::optional<Axes>& axes) {
  if (logits.rank() != 2 || drafts.size() != 2) {
    fail(
        "{}: with `segments`, `logits` must be all steps x V and the draft tokens requests x n; they are {} "
        "and {}",
        who, logits.shape(), drafts);
  }
  if (axes != Axes{-1}) fail("{}: with `segments`, the axis must be -1", who);
  const std::int64_t steps = drafts[1] + 1;
  const Dims& strides = logits.strides();
  return {logits.data(),
          logits.dtype(),
          {drafts[0], steps, logits.shape()[1]},
          {steps * strides[0], strides[0], strides[1]}};
}

bool SamplerViews::areNeeded(const Call& call, const Tensors& tensors) {
  const Definition& definition = *call.definition;
  if (definition.slots < 0) return false;
  const OperandSet segments = definition.segments < 0 ? 0 : only(definition.segments);
  return (tensors.given() &
          (only(definition.slots) | segments | definition.operandsWith(SpecialShape::list))) != 0;
}

SamplerViews::SamplerViews(const Call& call, const Tensors& tensors)
    : call_(call), definition_(*call.definition), slotCount_(std::numeric_limits<std::int64_t>::max()) {
  for (const int operand : Members(tensors.given())) tensors_.add(operand, tensors[operand]);
  if (has(definition_.segments)) unpackSteps();
  if (has(definition_.slots)) viewTables();
  if (call.diagonal != 0) addStepDims();
  checkLists();
}

int SamplerViews::itemDimOf(int list) const {
  return axisOf(call_, tensors_[kLead]) - (tensors_[kLead].rank() - tensors_[list].rank());
}

void SamplerViews::replace(int operand, const Dims& shape, const Dims& strides) {
  const ConstTensorView view(tensors_[operand].data(), tensors_[operand].dtype(), shape, strides);
  tensors_.add(operand, views_[operand].emplace(view));
}

void SamplerViews::unpackSteps() {
  const Dims drafts = tensors_[definition_.operandNamed("draftTokens")].shape();
  const Dims logits = tensors_[kLead].shape();
  for (const int operand : Members(definition_.ragged & tensors_.given())) {
    const ConstTensorView& given = tensors_[operand];
    if (operand != kLead) {
      if (given.rank() < 2 || (given.rank() == 2 && given.shape()[0] == 1)) continue;  // All steps share it.
      if (given.rank() > 2 || given.shape()[0] != logits[0]) {
        fail("{}: `{}` has shape {}, but with `segments` it needs a row for each of the {} steps",
             call_.name(), call_.nameOf(operand), given.shape(), logits[0]);
      }
    }
    const ConstTensorView view = raggedView(call_.name(), given, drafts, call_.axes);
    replace(operand, view.shape(), view.strides());
  }
  const ConstTensorView& segments = tensors_[definition_.segments];
  if (segments.shape() != Dims{drafts[0] + 1}) {
    fail("{}: `segments` has shape {}, but the {} requests of `draftTokens` need {} offsets", call_.name(),
         segments.shape(), drafts[0], drafts[0] + 1);
  }
  replace(definition_.segments, {drafts[0]}, segments.strides());
}

void SamplerViews::viewTables() {
  const ConstTensorView& lead = tensors_[kLead];
  if (lead.rank() != (call_.diagonal != 0 ? 3 : 2) || axisOf(call_, lead) != lead.rank() - 1) {
    fail("{}: with `slots`, `logits` must be requests x {}V, along the last axis; its shape is {}",
         call_.name(), call_.diagonal != 0 ? "steps x " : "", lead.shape());
  }
  const std::int64_t requests = lead.shape()[0];
  int sizing = -1;  // The table that gave the number of slots.
  for (const int operand : Members(definition_.bySlot & tensors_.given())) {
    Dims shape = tensors_[operand].shape();
    Dims strides = tensors_[operand].strides();
    if (std::ssize(shape) < (definition_.operand(operand).spansRow() ? 1 : 2)) continue;
    if (shape[0] == 1) {
      strides[0] = 0;
    } else {
      if (sizing >= 0 && shape[0] != slotCount_) {
        fail("{}: with `slots`, each table needs a row for each slot, but `{}` has {} and `{}` has {}",
             call_.name(), call_.nameOf(sizing), slotCount_, call_.nameOf(operand), shape[0]);
      }
      if (shape[0] == 0 && requests > 0) fail("{}: `{}` has no slots", call_.name(), call_.nameOf(operand));
      sizing = operand;
      slotCount_ = std::exchange(shape[0], requests);
    }
    replace(operand, shape, strides);
  }
}

/// A bias may lack the dim of steps. With slots or segments, so must the counts, to which the kernel adds the
/// earlier drafts.
void SamplerViews::addStepDims() {
  const bool looksUp = has(definition_.slots) || has(definition_.segments);
  const int rank = tensors_[kLead].rank();
  for (const int operand : Members(definition_.bySlot & tensors_.given())) {
    const Operand& spec = definition_.operand(operand);
    const bool isList = spec.special == SpecialShape::list;
    const ConstTensorView& given = tensors_[operand];
    if (spec.spansRow() || !(isList || looksUp) || given.rank() < 2) continue;
    if (given.rank() == rank && given.shape()[rank - 2] != 1 && !isList) {
      fail("{}: with `slots` or `segments`, `{}` has one row for each request, and not for each of {} steps",
           call_.name(), spec.name, given.shape()[rank - 2]);
    }
    if (given.rank() != rank - 1) continue;
    Dims shape = given.shape();
    Dims strides = given.strides();
    shape.push_back(std::exchange(shape.back(), 1));
    strides.push_back(std::exchange(strides.back(), 0));
    replace(operand, shape, strides);
  }
}

/// The lists that a call reads have one length, and so have those that it writes.
void SamplerViews::checkLists() const {
  const OperandSet lists = tensors_.given() & definition_.operandsWith(SpecialShape::list);
  for (const int list : Members(lists)) {
    const Operand& spec = definition_.operand(list);
    const ConstTensorView& given = tensors_[list];
    const int rank = tensors_[kLead].rank();
    if (rank == 0 || itemDimOf(list) < 0 || (spec.written && given.rank() != rank)) {
      fail("{}: `{}` has shape {}, but needs a list along the axis of `logits`, whose shape is {}",
           call_.name(), spec.name, given.shape(), tensors_[kLead].shape());
    }
    const std::int64_t items = given.shape()[itemDimOf(list)];
    if (items > spec.mostItems)
      fail("{}: `{}` has {} items for each row; the most is {}", call_.name(), spec.name, items,
           spec.mostItems);
    const int first = *Members(lists & (spec.written ? definition_.written : ~definition_.written));
    if (const std::int64_t wanted = tensors_[first].shape()[itemDimOf(first)]; items != wanted) {
      fail("{}: `{}` has {} items for each row, but `{}` has {}", call_.name(), spec.name, items,
           call_.nameOf(first), wanted);
    }
  }
}

}  // namespace xorlane
