#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "layout/pictures/picture.h"

namespace xorlane {
namespace {

// These sizes are in pixels, for an 11-pixel monospaced font.
constexpr std::size_t kCharacterWidth = 7;
constexpr std::size_t kLineHeight = 18;
constexpr std::size_t kBaseline = 13;
constexpr std::size_t kMargin = 8;

/// A light and a darker shade of eight hues, all of which black text can be read on.
constexpr std::array<std::array<std::string_view, 2>, 8> kColours{{{"#cfe3f7", "#a3c8ee"},
                                                                   {"#fde2bf", "#f9c784"},
                                                                   {"#cfeccd", "#a0d89d"},
                                                                   {"#e5d7f3", "#cab1e6"},
                                                                   {"#f8f3b8", "#ebe173"},
                                                                   {"#c6eeee", "#8edada"},
                                                                   {"#f9d7e7", "#f0b0ce"},
                                                                   {"#e4e0da", "#c8c1b6"}}};

std::string_view colourOf(const Cell& cell) {
  if (cell.alarming) return "#f2756d";
  return cell.text.empty() ? "#f7f7f7" : kColours.at(cell.group % kColours.size()).at(cell.member % 2);
}

}  // namespace

std::string escapedForXml(std::string_view text) {
  std::string safe;
  for (; !text.empty(); text.remove_prefix(1)) {
    if (text.starts_with("\xef\xbf\xbe") || text.starts_with("\xef\xbf\xbf")) {
      safe += '?';
      text.remove_prefix(2);
    } else {
      safe += text[0] == '<'   ? "&lt;"
              : text[0] == '>' ? "&gt;"
              : text[0] == '&' ? "&amp;"
                               : text.substr(0, 1);
    }
  }
  return safe;
}

std::string drawSvg(const LinearLayout& layout, const PictureOptions& options) {
  const Picture picture = pictureOf(layout, options);
  const std::size_t cellWidth = picture.cellWidth() * kCharacterWidth + kMargin;
  const std::size_t left = picture.rowLabelWidth() * kCharacterWidth + 2 * kMargin;
  const std::size_t top = (picture.caption.size() + 1) * kLineHeight + kMargin;
  std::size_t width = left + picture.colLabels.size() * cellWidth + kMargin;
  const std::size_t height = top + picture.rowLabels.size() * kLineHeight + kMargin;

  std::string labels;
  const auto label = [&](std::size_t x, std::size_t y, std::string_view text, std::string_view style = "") {
    labels +=
        fmt::format("<text x=\"{}\" y=\"{}\"{}>{}</text>\n", x, y + kBaseline, style, escapedForXml(text));
  };
  for (std::size_t i = 0; i < picture.caption.size(); ++i) {
    label(kMargin, kMargin / 2 + i * kLineHeight, picture.caption[i], R"( text-anchor="start")");
    width = std::max(width, picture.caption[i].size() * kCharacterWidth + 2 * kMargin);
  }
  for (std::size_t col = 0; col < picture.colLabels.size(); ++col) {
    label(left + col * cellWidth + cellWidth / 2, top - kLineHeight, picture.colLabels[col],
          R"( fill="#666")");
  }
  // One path for each colour keeps a large picture quick to draw.
  std::map<std::string_view, std::string> paths;
  for (std::size_t row = 0; row < picture.rowLabels.size(); ++row) {
    const std::size_t y = top + row * kLineHeight;
    label(left - kMargin, y, picture.rowLabels[row], R"( fill="#666" text-anchor="end")");
    for (std::size_t col = 0; col < picture.colLabels.size(); ++col) {
      const Cell& cell = picture.at(row, col);
      const std::size_t x = left + col * cellWidth;
      paths[colourOf(cell)] += fmt::format("M{0} {1}h{2}v{3}h-{2}z", x, y, cellWidth - 1, kLineHeight - 1);
      if (!cell.text.empty()) label(x + cellWidth / 2, y, cell.text);
    }
  }

  std::string svg = fmt::format(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0}\" height=\"{1}\" viewBox=\"0 0 {0} {1}\" "
      "font-family=\"monospace\" font-size=\"11\" text-anchor=\"middle\">\n<rect width=\"{0}\" "
      "height=\"{1}\" fill=\"#fff\"/>\n",
      width, height);
  for (const auto& [colour, path] : paths) svg += fmt::format("<path fill=\"{}\" d=\"{}\"/>\n", colour, path);
  return svg + labels + "</svg>\n";
}

}  // namespace xorlane
