#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <filesystem>
#include <fstream>

#include "support/layouts.h"
#include "support/throws.h"
#include "xorlane/layout_text.h"

// NOLINTNEXTLINE(readability-redundant-declaration): only in a unity build.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

namespace xorlane::test {
namespace {

std::string sample(const std::filesystem::path& name) {
  std::ostringstream text;
  text << std::ifstream(XORLANE_TEST_DATA "/texts" / name).rdbuf();
  return text.str();
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

RC_GTEST_PROP(Text, RoundTripsAnyLayout, ()) {
  const LinearLayout plain = drawAny(16);
  RC_ASSERT(parseLayout(plain.toString()) == plain);
  const LinearLayout::DimList odd = drawDims({"", "bases", "out", "a b", "<\"\\\n>", "größe"}, 2);
  for (const LinearLayout& layout : {plain, drawLayout(odd, odd), drawLayout({{"i", 64}}, {{"o", 64}})}) {
    RC_ASSERT(parseLayout(toText(layout)) == layout);
    RC_ASSERT(parseLayout(toJson(layout)) == layout);
  }
}

TEST(Text, KeepsItsWrittenForms) {
  const LinearLayout layout({{"register", {{0, 1}}}, {"lane", {{1, 0}}}}, {{"row", 2}, {"col", 2}});
  EXPECT_EQ(toText(layout), "{register: [[0, 1]], lane: [[1, 0]]} -> {row: 2, col: 2}");
  EXPECT_EQ(toJson(layout),
            R"({"bases":[["register",[[0,1]]],["lane",[[1,0]]]],"out":[["row",2],["col",2]]})");
  EXPECT_EQ(toTritonLinear(layout),
            "#ttg.linear<{register = [[0, 1]], lane = [[1, 0]], warp = [], block = []}>");
  EXPECT_EQ(toCute(layout), "(2,2):(2,1)");
  EXPECT_EQ(
      parseLayout(
          R"({"out": [["row", 2], ["col", 2]], "bases": [["register", [[0, 1]]], ["lane", [[1, 0]]]]})"),
      layout);
}

TEST(Text, ReadsTritonsAttributes) {
  const std::string linear = sample("linear.txt");
  EXPECT_EQ("#linear = " + toTritonLinear(parseLayout(linear)) + "\n", linear);
  EXPECT_EQ(parseLayout("#ttg.linear<{block = [], warp = [], lane = [[1]], register = []}>"),
            parseLayout("{register: [], lane: [[1]], warp: [], block: []} -> {dim0: 2}"));
  const LinearLayout blocked = toLinearLayout(Blocked{{1, 4}, {4, 8}, {4, 1}, {1, 0}, {{0, 1}}}, {16, 64});
  EXPECT_EQ(parseLayout(sample("blocked.txt"), Shape{16, 64}), blocked);
  EXPECT_EQ(parseLayout(sample("blocked_counts.txt"), Shape{16, 64}), blocked);
}

TEST(Text, ReadsAndWritesCute) {
  const LinearLayout swizzled = parseLayout("Swizzle(3,3,3) o (8,64):(64,1)");
  EXPECT_THAT(swizzled.flatBases("dim0"), testing::ElementsAre(72, 144, 288));
  EXPECT_EQ(toCute(swizzled), "Sw<3,3,3> o _0 o (8,64):(64,1)");
  EXPECT_EQ(parseLayout(sample("cute.txt")), swizzled);
  EXPECT_EQ(parseLayout(sample("cute_pointer.txt")), swizzled);
  EXPECT_EQ(toCute(parseLayout("((4,8),(2,1,2)):((32,1),(0,5,8))")), "((4,8),(2,2)):((32,1),(0,8))");
  EXPECT_REFUSED(parseLayout("(2,2):(1,1)"), "not linear over F2");
  EXPECT_REFUSED(parseLayout("4:3"), "not linear over F2");
  EXPECT_REFUSED(parseLayout("(6,4):(1,8)"), "has size 6");
  EXPECT_REFUSED(parseLayout("Sw<3,3,3> o 8 o 64:1"), "an offset of 0");
  EXPECT_REFUSED(toCute(parseLayout("{i: [[1], [1]]} -> {o: 2}")), "no strides and swizzle");
}

TEST(Text, IsTheSameHoweverItIsPasted) {
  for (const auto& file : std::filesystem::directory_iterator(XORLANE_TEST_DATA "/texts")) {
    const std::string text = sample(file.path());
    const auto shape =
        text.find("blocked") != std::string::npos ? std::optional(Shape{16, 64}) : std::nullopt;
    for (const std::string& pasted :
         {replaced(text, "\n", "\r\n"), replaced(text, ",", " ,\r\n\t"), replaced(text, ", ", ","),
          replaced(text, "\n", " "), replaced(text, ", ", ",\xc2\xa0"), "\xef\xbb\xbf\n  " + text + ";"}) {
      EXPECT_EQ(parseLayout(pasted, shape), parseLayout(text, shape)) << pasted;
    }
    for (std::size_t length = 0; length <= text.size(); ++length) {
      EXPECT_EQ(LLVMFuzzerTestOneInput(reinterpret_cast<const std::uint8_t*>(text.data()), length), 0);
    }
  }
}

TEST(Text, ErrorsGiveThePositionAndWhatWasExpected) {
  EXPECT_REFUSED(parseLayout("{a: [[1]]}\r\n -> {x: 3}"),
                 "line 2, column 9: expected a power of two, up to 2^64, but found \"3}\"");
  EXPECT_REFUSED(parseLayout("{a: [[1] [2]]}"), "column 10: expected ',' or ']'");
  EXPECT_REFUSED(parseLayout("{a: [[-1]]}"), "not negative");
  EXPECT_REFUSED(parseLayout("{a: [[99999999999999999999]]}"), "below 2^64");
  EXPECT_REFUSED(parseLayout(" "), "but found the end of the text");
  EXPECT_REFUSED(parseLayout("8:1 8:1"), "column 5: expected the end of the text");
  EXPECT_REFUSED(parseLayout("(8,8):(1)"), "strides that nest as the shape does");
  EXPECT_REFUSED(parseLayout("#ttg.nvidia_mma<{}>"), "'versionMajor' as well");
  EXPECT_REFUSED(parseLayout("#ttg.linear<{register = [], lane = [], warp = []}>"),
                 "expected 'block' as well");
  EXPECT_REFUSED(parseLayout("#ttg.linear<{lane = [], lane = []}>"), "expected one of register, warp, block");
  EXPECT_REFUSED(parseLayout(" - a=1 -> (1)\n a=4 -> (2)"), "line 2, column 2: expected a=2^1");
  EXPECT_REFUSED(parseLayout(sample("blocked.txt")), "the tensor's shape");
  EXPECT_REFUSED(parseLayout(sample("linear.txt"), Shape{8, 16}), "the shape given is [8, 16]");
  EXPECT_REFUSED(toTritonLinear(parseLayout("{lane: [[1, 1], [0, 1]]} -> {x: 2, y: 2}")), "spans out dims");
}

TEST(Text, HasLimits) {
  EXPECT_REFUSED(parseLayout(std::string(kMaxLayoutTextBytes + 1, ' ')), "at most 262144 bytes");
  EXPECT_REFUSED(parseLayout(std::string(100000, '(')), "at most 16 levels");
  EXPECT_REFUSED(parseLayout("{" + std::string(257, 'a')), "at most 256 bytes");
  EXPECT_REFUSED(parseLayout("{a: [" + replaced(std::string(65, '.'), ".", "[0],")), "at most 64 items");
}

}  // namespace
}  // namespace xorlane::test
