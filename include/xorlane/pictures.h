// Pictures of a layout, for a terminal or as SVG.
#pragma once

#include "xorlane/analysis.h"

namespace xorlane {

enum class View : std::uint8_t {
  elements,  ///< The tensor, with each element's first holder: "T5:2" is register 2 of thread 5.
  threads,   ///< A row for each thread, with the element in each of its registers.
  banks,  ///< For a layout onto offsets, the lanes that use each bank in each cycle of a warp's first access.
};

inline constexpr std::uint64_t kMaxPictureCells = 1 << 16;

struct PictureOptions {
  View view = View::elements;
  /// A table's width in characters. A wider table is cut into panels, one below the other.
  int width = 120;
  /// The next four fields are for `View::banks`, and mean what they do in `bankConflicts`.
  int elementBits = 32;
  Target target = Target::parse("sm_90");
  Direction direction = Direction::read;
  int accessBits = 0;
  /// If this is not 0, `View::elements` shows only this many elements along each dim. It is a power of two.
  int corner = 0;
};

std::string drawTable(const LinearLayout& layout, const PictureOptions& options = {});
/// Returns a self-contained SVG. Different warps have different hues, and neighbouring lanes different
/// shades.
std::string drawSvg(const LinearLayout& layout, const PictureOptions& options = {});

}  // namespace xorlane
