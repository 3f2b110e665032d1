// Reads a dump of Triton's GPU IR into a list of the ops that may move data, with their types and modules.
#pragma once

#include "layout/lint/movements.h"
#include "layout/lint/op_types.h"

namespace xorlane {

struct DumpModule {
  /// As Triton spells it: "cuda:90" or "hip:gfx942". Empty if the module names none.
  std::string target;
  /// Whether the module uses an op or an encoding that only AMD's GPUs have.
  bool usesAmd = false;
  /// From `ttg.threads-per-warp`.
  int warpSize = 32;
};

struct DumpOp {
  int line;
  std::string name;
  Movement movement;
  OpTypes types;
  /// An index into `Dump::modules`.
  std::size_t module;
  /// The file and line of the kernel's source.
  std::string source;
};

struct Unread {
  int line;
  /// The message, which starts with the line number.
  std::string reason;
};

struct Dump {
  /// Module 0 stands for the text before any `module`.
  std::vector<DumpModule> modules{1};
  std::vector<DumpOp> ops;
  std::vector<std::pair<std::string, LinearLayout>> layouts;
  std::vector<Unread> unread;
};

/// The text may hold several dumps, one after another. Throws if it is not Triton's GPU IR at all.
Dump readDump(std::string_view text);

}  // namespace xorlane
