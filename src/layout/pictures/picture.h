// A view of a layout as a grid of labelled cells, which a renderer then draws.
#pragma once

#include <string>
#include <vector>

#include "xorlane/pictures.h"

namespace xorlane {

struct Cell {
  std::string text;          ///< ASCII. Empty for a cell with nothing in it.
  std::uint64_t group = 0;   ///< Chooses the hue.
  std::uint64_t member = 0;  ///< Chooses the shade.
  bool alarming = false;
};

struct Picture {
  std::vector<std::string> caption;  ///< Only the caption may contain the caller's dim names.
  std::vector<std::string> rowLabels;
  std::vector<std::string> colLabels;
  std::vector<Cell> cells;  ///< In row-major order.

  const Cell& at(std::size_t row, std::size_t col) const { return cells[row * colLabels.size() + col]; }
  /// These two widths count characters.
  std::size_t cellWidth() const;
  std::size_t rowLabelWidth() const;
};

Picture pictureOf(const LinearLayout& layout, const PictureOptions& options);

/// Escapes text that has no control characters, such as a JSON string. The two other characters that XML
/// forbids become "?".
std::string escapedForXml(std::string_view text);

}  // namespace xorlane
