#include "xorlane/pictures.h"

#include <gmock/gmock.h>

#include "support/throws.h"
#include "xorlane/layout_text.h"

namespace xorlane::test {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(Pictures, ShowHoldersByElementAndElementsByThread) {
  const LinearLayout layout = parseLayout("{register: [[0, 1]], lane: [[1, 0], [0, 0]]} -> {row: 2, col: 4}");
  EXPECT_EQ(drawTable(layout), R"(down: row; across: col
each element shows T<thread>:<register>, the first of its 2^1 holders

       0    1    2    3
0 | T0:0 T0:1    .    .
1 | T1:0 T1:1    .    .
)");
  EXPECT_EQ(drawTable(layout, {View::threads}), R"(down: lane; across: register
each cell shows row,col

       0   1
T0 | 0,0 0,1
T1 | 1,0 1,1
T2 | 0,0 0,1
T3 | 1,0 1,1
)");
}

TEST(Pictures, ShowEachExtraCycleOfABankConflict) {
  const std::string table = drawTable(parseLayout("{lane: [[32], [0], [2]]} -> {offset: 64}"), {View::banks});
  EXPECT_THAT(table, HasSubstr("2-way conflicts"));
  EXPECT_THAT(table, HasSubstr(" phase 0 | 0+  . 4+  ."));
  EXPECT_THAT(table, HasSubstr("conflict | 1+  . 5+  ."));
}

TEST(Pictures, KeepALargeTableWithinItsWidth) {
  const LinearLayout layout = toLinearLayout(NvidiaMma{2, {2, 2}}, {128, 128});
  std::istringstream table(drawTable(layout, {.width = 80}));
  int rows = 0;
  for (std::string line; std::getline(table, line); rows += line.find('|') != std::string::npos ? 1 : 0)
    EXPECT_LE(line.size(), 80);
  EXPECT_EQ(rows, 128 * 128 / 8);
  EXPECT_REFUSED(drawSvg(identity1D(1 << 17, "i", "o")), "at most 65536 cells");
}

TEST(Pictures, KeepNamesAsText) {
  const LinearLayout layout = identity1D(2, "<script>&\x01", "\x1b[31m\xef\xbf\xbf");
  const std::string svg = drawSvg(layout);
  EXPECT_THAT(svg, HasSubstr(R"("&lt;script&gt;&amp;\u0001")"));
  EXPECT_THAT(svg, Not(HasSubstr("<script")));
  EXPECT_THAT(svg, Not(HasSubstr("\xef\xbf\xbf")));
  EXPECT_THAT(drawTable(layout), Not(HasSubstr("\x1b")));
  EXPECT_THAT(drawSvg(LinearLayout()), HasSubstr("</svg>"));
}

}  // namespace
}  // namespace xorlane::test
