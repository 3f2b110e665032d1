// The ops of a dump that move data, with their types.
#pragma once

#include <memory>

#include "layout/text/triton.h"

namespace xorlane {

enum class Movement : std::uint8_t { conversion, sharedLoad, sharedStore, global, globalToShared };

struct DumpOp {
  int line;
  std::string name;
  Movement movement;
  /// Types that were written alike are one object.
  std::vector<std::shared_ptr<const TensorType>> types;
  std::string source;
};

struct Dump {
  std::optional<std::string> target;
  std::vector<DumpOp> ops;
  std::vector<std::pair<std::string, LinearLayout>> layouts;
  std::vector<std::string> unread;
};

/// Takes one line at a time, as Triton prints each op and alias on one.
Dump readDump(std::string_view text);

}  // namespace xorlane
