// Pictures of a layout, for a terminal or as SVG.
#pragma once

#include "xorlane/analysis.h"

namespace xorlane {

enum class View : std::uint8_t {
  elements,  ///< The tensor, with each element's first holder: "T5:2" is register 2 of thread 5.
  threads,   ///< A row for each thread, with the element in each of its registers.
  banks,  ///< For a layout onto offsets: which lanes use which bank in each cycle of a warp's first access.
};

inline constexpr std::uint64_t kMaxPictureCells = 1 << 16;

struct PictureOptions {
  View view = View::elements;
  /// In characters. A wider table is cut into panels, one below the other.
  int width = 120;
  /// For the bank view.
  int elementBits = 32;
  Target target = Target::parse("sm_90");
  Direction direction = Direction::read;
  int accessBits = 0;
  /// If not 0, the elements view shows only so many, a power of two, along each dim.
  int corner = 0;
};

std::string drawTable(const LinearLayout& layout, const PictureOptions& options = {});
/// Self-contained. Hue tells warps apart, and shade neighbouring lanes.
std::string drawSvg(const LinearLayout& layout, const PictureOptions& options = {});

}  // namespace xorlane
