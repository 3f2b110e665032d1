// Layouts as text. docs/layout-formats.md describes each form.
#pragma once

#include "xorlane/encodings.h"

namespace xorlane {

inline constexpr std::size_t kMaxLayoutTextBytes = 1 << 18;
inline constexpr std::size_t kMaxParsedNameBytes = 256;
inline constexpr int kMaxCuteNesting = 16;

/// Reads what any function below or `toString` writes, Triton's and Gluon's encodings, and CuTe's layouts.
/// Most encodings need `shape`, and other forms must agree with it if it is given. Wrong text throws
/// ArgumentError, which has the line and column of a syntax error.
LinearLayout parseLayout(std::string_view text, const std::optional<Shape>& shape = std::nullopt);

struct ReadOptions {
  /// A `#ttg.linear` is fitted to it as in Triton, and a CuTe layout taken as from threads and values to it.
  std::optional<Shape> shape;
  /// Then only an encoding that says nothing without a shape takes it.
  bool shapeIfNeeded = false;
  int warpSize = 32;
  /// If not 0, a CuTe swizzle counts the bytes of such elements, as it does once it is on a pointer.
  int swizzleElementBits = 0;
};
struct ReadLayout {
  LinearLayout layout;
  /// Set if the text has a type, or one of CuTe's pointers. It is 64 for a tensor of pointers.
  std::optional<int> elementBits;
  /// Empty unless the memory is padded: what each bit of the layout's offset adds to an element's address.
  std::vector<std::uint64_t> steps;
  /// For a tensor of pointers, the bits of the element that each points to.
  std::optional<int> pointeeBits;
};
/// As `parseLayout`, with all else that the text tells. It takes padded memory too.
ReadLayout readLayout(std::string_view text, const ReadOptions& options = {});

/// One line that holds any layout: `{register: [[0, 1]], lane: [[1, 0]]} -> {row: 2, col: 2}`.
std::string toText(const LinearLayout& layout);
/// Likewise: `{"bases":[["register",[[0,1]]],["lane",[[1,0]]]],"out":[["row",2],["col",2]]}`.
std::string toJson(const LinearLayout& layout);
/// `#ttg.linear<{...}>`, for a surjective layout from register, lane, warp and block whose bases each lie
/// along one out dim. The out dims lose their names.
std::string toTritonLinear(const LinearLayout& layout);
/// `#ttg.generic_linear<{...}>`, whose bases may also span out dims or overlap.
std::string toTritonGenericLinear(const LinearLayout& layout);
/// `Sw<3,3,3> o _0 o (8,64):(64,1)`: a mode for each in dim, onto the out dims flattened. Throws if no
/// strides and swizzle give this map.
std::string toCute(const LinearLayout& layout);

}  // namespace xorlane
