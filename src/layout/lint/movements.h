// What each of Triton's ops does with memory.
#pragma once

#include <cstdint>
#include <string_view>

namespace xorlane {

enum class Movement : std::uint8_t {
  none,  ///< It computes, takes a view, or synchronises.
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
  indexed,        ///< Its addresses come from a tensor's values.
  unlowered,      ///< A later pass turns it into accesses.
  unknownAccess,  ///< xorlane does not know the op, but its name says that it reads or writes.
  unknown,        ///< Only its types can tell whether it reaches memory.
};

/// `op` is a full name, such as "ttg.local_load".
Movement movementOf(std::string_view op);

}  // namespace xorlane
