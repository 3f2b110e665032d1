// Properties of a layout, and comparisons of two layouts.
#include "layout/algebra/dims.h"
#include "layout/algebra/span.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

std::vector<DimName> namesBesides(const DimList& dims, const std::vector<DimName>& excluded) {
  std::vector<DimName> names = namesOf(dims);
  std::erase_if(names, [&](DimName name) { return std::ranges::count(excluded, name) > 0; });
  return names;
}

/// Whether both lists have the same dims with the same sizes, ignoring their order and any dims of size one.
bool haveSameSizes(const DimList& a, const DimList& b) {
  return totalBits(a) == totalBits(b) &&
         std::ranges::all_of(a, [&](const Dim& dim) { return dim.bits == fieldOrEmpty(b, dim.name).bits; });
}

}  // namespace

bool LinearLayout::isSurjective() const { return image(*this).dimension() == getTotalOutDimSizeLog2(); }
bool LinearLayout::isInjective() const { return image(*this).dimension() == getTotalInDimSizeLog2(); }

LinearLayout::DimValues LinearLayout::getFreeVariableMasks() const {
  Word free = 0;
  for (const Word copy : kernelOf(flat_)) free |= bit(bitWidth(copy) - 1);
  DimValues masks;
  for (const Dim& dim : ins_) masks.emplace_back(dim.name, fieldOrEmpty(ins_, dim.name).get(free));
  return masks;
}

Word LinearLayout::getNumConsecutiveInOut() const {
  if (ins_.empty() || outs_.empty()) return 1;
  int run = 0;
  while (run < std::min(ins_[0].bits, outs_[0].bits) && flat_[run] == bit(run)) ++run;
  Word others = 0;
  for (const Word basis : flatBases().subspan(run)) others |= basis;
  run = std::min(run, std::countr_zero(others));
  if (run == kMaxBits) fail("getNumConsecutiveInOut: the answer is 2^64");
  return bit(run);
}

bool LinearLayout::sublayoutIsZero(const std::vector<DimName>& ins, const std::vector<DimName>& outs) const {
  return image(sublayout(ins, outs)).dimension() == 0;
}

bool LinearLayout::isTrivialOver(const std::vector<DimName>& dims) const {
  for (const DimName name : dims) {
    const auto in = findField(ins_, name);
    const auto out = findField(outs_, name);
    if (!in || !out || in->bits != out->bits) return false;
    for (int i = 0; i < in->bits; ++i) {
      if (flat_[in->offset + i] != bit(out->offset + i)) return false;
    }
  }
  return sublayoutIsZero(namesBesides(ins_, dims), dims);
}

std::optional<LinearLayout> LinearLayout::quotient(const std::vector<DimName>& dims) const {
  if (!isTrivialOver(dims)) return std::nullopt;
  return sublayout(namesBesides(ins_, dims), namesBesides(outs_, dims));
}

bool LinearLayout::equalIgnoringOutDimSizes(const LinearLayout& other) const {
  return getOutDimNames() == other.getOutDimNames() && getBases() == other.getBases();
}

bool LinearLayout::isSameMap(const LinearLayout& other) const {
  const Repacker repack(outs_, other.outs_);
  return haveSameSizes(ins_, other.ins_) && haveSameSizes(outs_, other.outs_) &&
         std::ranges::all_of(ins_, [&](const Dim& dim) {
           return dim.bits == 0 ||
                  std::ranges::equal(flatBases(dim.name), other.flatBases(dim.name), {}, std::cref(repack));
         });
}

std::size_t LinearLayout::hash() const {
  Word state = ins_.size();
  const auto mix = [&](Word value) { state = std::rotl((state ^ value) * 0x9e3779b97f4a7c15, 29); };
  for (const DimList* dims : {&ins_, &outs_}) {
    for (const Dim& dim : *dims) {
      mix(std::hash<const std::string*>()(&dim.name.str()));
      mix(dim.bits);
    }
  }
  for (const Word basis : flat_) mix(basis);
  return state;
}

}  // namespace xorlane
