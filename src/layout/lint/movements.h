// What each of Triton's ops does with memory.
#pragma once

#include <cstdint>
#include <string_view>

namespace xorlane {

enum class Movement : std::uint8_t {
  none,  ///< The op computes, takes a view, or synchronises.
  conversion,
  sharedLoad,
  sharedStore,
  global,
  globalByElement,  ///< The instruction takes one element, whatever the layout.
  globalToShared,
  sharedToGlobal,
  tensorMemoryLoad,
  tensorMemoryStore,
  byTma,
  byTensorCores,
  indexed,        ///< The op's addresses come from a tensor's values.
  unlowered,      ///< A later pass turns the op into accesses.
  unknownAccess,  ///< xorlane does not know the op, but its name says that it reads or writes.
  unknown,        ///< Only the op's types can tell whether it accesses memory.
};

/// `op` is a full name, such as "ttg.local_load".
Movement movementOf(std::string_view op);

}  // namespace xorlane
