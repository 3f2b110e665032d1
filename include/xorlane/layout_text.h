// Layouts as text. docs/layout-formats.md describes each form.
#pragma once

#include "xorlane/encodings.h"

namespace xorlane {

inline constexpr std::size_t kMaxLayoutTextBytes = 1 << 18;
inline constexpr std::size_t kMaxParsedNameBytes = 256;
inline constexpr int kMaxCuteNesting = 16;

/// Reads Triton's and Gluon's encodings, CuTe's layouts, and the output of `toString` or of any function
/// below. Most encodings need `shape`. The other forms must agree with `shape` if it is given. Wrong text
/// throws ArgumentError, whose message has the line and column of a syntax error.
LinearLayout parseLayout(std::string_view text, const std::optional<Shape>& shape = std::nullopt);

struct ReadOptions {
  /// The tensor's shape. A `#ttg.linear` is repeated or cut to fit it, as in Triton. With a shape, a CuTe
  /// layout is read as a map from (threads, values) to the tensor.
  std::optional<Shape> shape;
  /// If this is set, `shape` applies only to an encoding that cannot be read without one.
  bool shapeIfNeeded = false;
  int warpSize = 32;
  /// If this is not 0, a CuTe swizzle counts bytes, as it does on a pointer, and an element has this many
  /// bits.
  int swizzleElementBits = 0;
};
struct ReadLayout {
  LinearLayout layout;
  /// Set if the text has a type, or one of CuTe's pointers. It is 64 for a tensor of pointers.
  std::optional<int> elementBits;
  /// For padded memory, what each bit of the layout's offset adds to an element's address. Otherwise empty.
  std::vector<std::uint64_t> steps;
  /// For a tensor of pointers, the bits of the element that each points to.
  std::optional<int> pointeeBits;
};
/// As `parseLayout`, but it also returns the element size and the padding, and so accepts padded memory.
ReadLayout readLayout(std::string_view text, const ReadOptions& options = {});

/// Writes any layout as one line: `{register: [[0, 1]], lane: [[1, 0]]} -> {row: 2, col: 2}`.
std::string toText(const LinearLayout& layout);
/// Writes any layout as JSON:
/// `{"bases":[["register",[[0,1]]],["lane",[[1,0]]]],"out":[["row",2],["col",2]]}`.
std::string toJson(const LinearLayout& layout);
/// Writes `#ttg.linear<{...}>`. The layout must be surjective, its in dims must be among register, lane, warp
/// and block, and each basis must lie along one out dim. The out dims lose their names.
std::string toTritonLinear(const LinearLayout& layout);
/// Writes `#ttg.generic_linear<{...}>`, whose bases may also span several out dims or overlap.
std::string toTritonGenericLinear(const LinearLayout& layout);
/// Writes text such as `Sw<3,3,3> o _0 o (8,64):(64,1)`. Each in dim becomes a mode, and the out dims are
/// flattened into one offset. Throws if no strides and swizzle give this map.
std::string toCute(const LinearLayout& layout);

}  // namespace xorlane
