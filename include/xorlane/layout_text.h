// Layouts as text. docs/layout-formats.md describes each form.
#pragma once

#include "xorlane/encodings.h"

namespace xorlane {

inline constexpr std::size_t kMaxLayoutTextBytes = 1 << 18;
inline constexpr std::size_t kMaxParsedNameBytes = 256;
inline constexpr int kMaxCuteNesting = 16;

/// Reads what any function below or `toString` writes, and `#ttg.blocked<...>`, which needs `shape`. Other
/// forms must agree with `shape` if it is given. Wrong text throws ArgumentError, which has the line and
/// column of a syntax error.
LinearLayout parseLayout(std::string_view text, const std::optional<Shape>& shape = std::nullopt);

/// One line that holds any layout: `{register: [[0, 1]], lane: [[1, 0]]} -> {row: 2, col: 2}`.
std::string toText(const LinearLayout& layout);
/// Likewise: `{"bases":[["register",[[0,1]]],["lane",[[1,0]]]],"out":[["row",2],["col",2]]}`.
std::string toJson(const LinearLayout& layout);
/// `#ttg.linear<{...}>`, for a surjective layout from register, lane, warp and block whose bases each lie
/// along one out dim. The out dims lose their names.
std::string toTritonLinear(const LinearLayout& layout);
/// `Sw<3,3,3> o _0 o (8,64):(64,1)`: a mode for each in dim, onto the out dims flattened. Throws if no
/// strides and swizzle give this map.
std::string toCute(const LinearLayout& layout);

}  // namespace xorlane
