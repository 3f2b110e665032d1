#include <fmt/ranges.h>

#include <algorithm>

#include "layout/bits.h"
#include "layout/pictures/picture.h"

namespace xorlane {

std::string drawTable(const LinearLayout& layout, const PictureOptions& options) {
  const Picture picture = pictureOf(layout, options);
  const std::size_t cellWidth = picture.cellWidth();
  const std::size_t labelWidth = picture.rowLabelWidth();
  const std::size_t cols = picture.colLabels.size();
  // A panel has a power of two of columns, so that the layout's pattern repeats from panel to panel.
  const std::size_t panelCols = floorPow2((options.width - static_cast<std::int64_t>(labelWidth) - 2) /
                                          static_cast<std::int64_t>(cellWidth + 1));

  std::string text = fmt::format("{}\n", fmt::join(picture.caption, "\n"));
  for (std::size_t first = 0; first < cols; first += panelCols) {
    const auto line = [&](std::string_view label, char rule, auto textAt) {
      text += fmt::format("{:>{}} {}", label, labelWidth, rule);
      for (std::size_t col = first; col < std::min(first + panelCols, cols); ++col)
        text += fmt::format(" {:>{}}", textAt(col), cellWidth);
      text += '\n';
    };
    text += '\n';
    line("", ' ', [&](std::size_t col) { return picture.colLabels[col]; });
    for (std::size_t row = 0; row < picture.rowLabels.size(); ++row) {
      line(picture.rowLabels[row], '|', [&](std::size_t col) {
        return picture.at(row, col).text.empty() ? "." : picture.at(row, col).text;
      });
    }
  }
  return text;
}

}  // namespace xorlane
