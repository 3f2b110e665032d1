#include "layout/lint/movements.h"

#include <algorithm>
#include <array>

namespace xorlane {
namespace {

struct OpFamily {
  Movement movement;
  /// Names without their dialect, since Triton has renamed its dialects. A `*` at either end matches any
  /// text.
  std::string_view names;
};

/// An op belongs to the first family that matches its name.
constexpr auto kOpFamilies = std::to_array<OpFamily>({
    {Movement::conversion, "convert_layout in_thread_transpose"},
    {Movement::sharedLoad, "local_load"},
    {Movement::sharedStore, "local_store local_alloc"},
    {Movement::global,
     "load store atomic_load atomic_store atomic_rmw buffer_load buffer_store buffer_atomic_rmw"},
    {Movement::globalByElement, "atomic_cas buffer_atomic_cas"},
    {Movement::globalToShared, "async_copy_global_to_local buffer_load_to_local"},
    {Movement::sharedToGlobal, "async_copy_local_to_global"},
    {Movement::tensorMemoryLoad, "tmem_load"},
    {Movement::tensorMemoryStore, "tmem_store tmem_alloc"},
    // Barriers and waits.
    {Movement::none, "*_barrier *barrier_arrive barrier_expect *_wait *_commit"},
    {Movement::byTma, "async_tma_* async_tdm_*"},
    {Movement::byTensorCores, "dot dot_async warp_group_dot tc_gen5_mma tc_gen5_mma_scaled tmem_copy"},
    {Movement::indexed, "local_gather local_scatter local_atomic_scatter*"},
    {Movement::unlowered, "descriptor_* experimental_descriptor_*"},
    // Control flow.
    {Movement::none, "func call return *.return *yield warp_specialize* warp_return warp_group mask"},
    // Views of memory, and its lifetime.
    {Movement::none, "memdesc_* tmem_subslice local_dealloc aref.* *memdesc_to_i*"},
    // Ops on registers, which may hold pointers.
    {Movement::none,
     "addptr advance make_tensor_ptr splat unsplat broadcast expand_dims reshape view trans cat join split "
     "bitcast "
     "int_to_ptr ptr_to_int gather reduce scan print extract_slice concat set_auto_layout"},
    {Movement::unknownAccess, "*load* *store* *atomic* *copy* *gather* *scatter* *prefetch*"},
});

/// MLIR's own dialects. Their ops pass Triton's tensors and memory along, and never access them.
constexpr std::string_view kPlainDialects = "arith builtin cf func llvm math scf ub";

bool matchesAny(std::string_view patterns, std::string_view name) {
  while (!patterns.empty()) {
    std::string_view pattern = patterns.substr(0, patterns.find(' '));
    patterns.remove_prefix(std::min(pattern.size() + 1, patterns.size()));
    const bool anyStart = pattern.starts_with('*');
    const bool anyEnd = pattern.ends_with('*');
    pattern.remove_prefix(anyStart ? 1 : 0);
    pattern.remove_suffix(anyEnd ? 1 : 0);
    if (anyStart && anyEnd ? name.find(pattern) != std::string_view::npos
        : anyStart         ? name.ends_with(pattern)
        : anyEnd           ? name.starts_with(pattern)
                           : name == pattern)
      return true;
  }
  return false;
}

}  // namespace

Movement movementOf(std::string_view op) {
  const std::size_t dot = op.find('.');
  if (op.empty() || matchesAny(kPlainDialects, op.substr(0, dot))) return Movement::none;
  for (const auto& [movement, names] : kOpFamilies) {
    if (matchesAny(names, op.substr(dot + 1))) return movement;
  }
  return Movement::unknown;
}

}  // namespace xorlane
