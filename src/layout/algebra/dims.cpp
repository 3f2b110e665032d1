#include "layout/algebra/dims.h"

#include <fmt/ranges.h>

#include <mutex>
#include <set>

#include "layout/fail.h"

namespace xorlane {

DimName::DimName(std::string_view name) {
  struct Table {
    std::mutex mutex;
    std::set<std::string, std::less<>> names;
  };
  static auto* const table = new Table;  // Never destroyed: a static layout may outlive any other static.
  const std::scoped_lock lock(table->mutex);
  const auto known = table->names.find(name);
  name_ = &*(known != table->names.end() ? known : table->names.emplace(name).first);
}

Field requireField(const DimList& dims, DimName name, std::string_view operation) {
  const auto field = findField(dims, name);
  if (!field) fail("{}: no dim named '{}' among {}", operation, name.str(), describe(dims));
  return *field;
}

std::vector<DimName> namesOf(const DimList& dims) {
  std::vector<DimName> names;
  for (const Dim& dim : dims) names.push_back(dim.name);
  return names;
}

bool haveSameNames(const DimList& a, const DimList& b) {
  return a.size() == b.size() &&
         std::ranges::all_of(a, [&](const Dim& dim) { return findField(b, dim.name).has_value(); });
}

LinearLayout::Basis unflatten(Word flat, const DimList& dims) {
  LinearLayout::Basis coordinates;
  for (const Dim& dim : dims) coordinates.push_back(fieldOrEmpty(dims, dim.name).get(flat));
  return coordinates;
}

std::string describe(const DimList& dims) {
  std::vector<std::string> parts;
  for (const Dim& dim : dims) {
    const std::string size = dim.bits < 64 ? std::to_string(bit(dim.bits)) : fmt::format("2^{}", dim.bits);
    parts.push_back(fmt::format("{} (size {})", dim.name.str(), size));
  }
  return fmt::format("[{}]", fmt::join(parts, ", "));
}

int sizeToBits(Word size, DimName name, std::string_view operation) {
  if (!std::has_single_bit(size)) {
    fail("{}: dim '{}' has size {}, which is not a power of two", operation, name.str(), size);
  }
  return std::countr_zero(size);
}

DimList toDimList(const LinearLayout::DimValues& sizes, std::string_view operation) {
  DimList dims;
  for (const auto& [name, size] : sizes) dims.push_back({name, sizeToBits(size, name, operation)});
  checkDims(dims, operation);
  return dims;
}

void checkDims(const DimList& dims, std::string_view operation) {
  for (const Dim& dim : dims) {
    if (std::ranges::count(dims, dim.name, &Dim::name) > 1) {
      fail("{}: dim '{}' is named twice", operation, dim.name.str());
    }
    if (dim.bits < 0) fail("{}: dim '{}' has {} bits", operation, dim.name.str(), dim.bits);
  }
  if (const int bits = totalBits(dims); bits > LinearLayout::kMaxBits) {
    fail("{}: {} take {} bits, and a layout has at most {} on each side", operation, describe(dims), bits,
         LinearLayout::kMaxBits);
  }
}

}  // namespace xorlane
