// The errors that the author of an operation, or its caller, gets for each kind of mistake.
#include "support/throws.h"
#include "xorlane/xorlane.h"

namespace xorlane::test {
namespace {

/// A spec whose body has `statement` on line 3.
OperationSpec specWith(const std::string& statement = "row.y = row.x;") {
  return {.name = "mine",
          .operands = {{.name = "x"},
                       {.name = "y", .written = true, .inPlaceOf = {"x"}},
                       {.name = "z", .per = Per::row, .written = true, .optional = true}},
          .numbers = {{"gain", 1, Range::positive}},
          .constants = {{"flag"}},
          .code = "template <class Row>\nXL_FN void mine(Row& row) {\n" + statement + "\n}"};
}

class Mistakes : public testing::Test {
 protected:
  void run(const OperationSpec& spec) const { Operation{spec}(host, {{"x", x}, {"y", y}, {"z", z}}); }
  void expectAtItsLine(const std::string& statement, const std::string& cause) const {
    EXPECT_THAT([&] { run(specWith(statement)); },
                testing::ThrowsMessage<CompileError>(
                    testing::AllOf(testing::HasSubstr("mine.cuh:3"), testing::HasSubstr(cause))));
  }

  const Context host = Context::host();
  std::array<float, 7> memory{1, 2, 3};
  const TensorView x{memory.data(), {3}};
  const TensorView y{&memory[3], {3}};
  const TensorView z{&memory[6], {}};
};

TEST_F(Mistakes, InABodyAreShownAtTheirLine) {
  expectAtItsLine("row.y = row.oops;", "oops");
  expectAtItsLine("row.z = row.x;", "reduce the elements first");
  expectAtItsLine("if (sum(row.x) > 0) row.y = 1;", "use where");
  expectAtItsLine("row.z = sum(max(row.x));", "a verb takes a value by element");
  expectAtItsLine("together(sum(row.x), maxOf(row.x));", "sumOf(x), not sum(x)");
  expectAtItsLine("row.y = inGroups(sumOf(row.x));", "groupSize");
  expectAtItsLine("row.y = inGroups(argmaxOf(row.x));", "inGroups takes sumOf");
  expectAtItsLine("row.y = sumOf(row.x);", "this is no value");
  expectAtItsLine("row.x = 1;", "an input cannot be assigned to");
  expectAtItsLine("row.y = sumOverRows(row.x);", "an output by column");
}

TEST_F(Mistakes, InTheOrderOfABodyAreNamed) {
  const auto expect = [&](const std::string& statement, const std::string& name) {
    EXPECT_FAILS_WITH(Error, run(specWith(statement)), name);
  };
  expect("row.z = sum(row.x - max(row.x)); row.y = 0;", "more_stages");
  expect("row.y = 0; row.z = exponentials(row.col, 1).mean(1);", "asks_for_a_mean");
  expect("row.y = row.x;", "leaves_an_output_unwritten");
  expect("row.z = 0; row.y = 1; row.y = 2;", "writes_an_output_twice");
  expect("row.y = row.x; row.z = sum(row.x);", "after_a_store_that_may_overwrite_it");
  expect("row.z = sum(row.x); row.y = row.readUpTo(2);", "readUpTo");
}

TEST_F(Mistakes, InASpecAreRefused) {
  const auto expect = [](auto change, const std::string& cause) {
    OperationSpec spec = specWith();
    change(spec);
    EXPECT_REFUSED(Operation(spec), cause);
  };
  expect([](OperationSpec& spec) { spec.operands[1].name = "y; int z"; }, "y; int z");
  expect([](OperationSpec& spec) { spec.operands[2].name = "gain"; }, "`gain` is given twice");
  expect([](OperationSpec& spec) { spec.operands[2].name = "cols"; }, "one of the Row's own");
  expect([](OperationSpec& spec) { spec.operands[0].optional = true; }, "the first operand");
  expect([](OperationSpec& spec) { spec.operands.clear(); }, "the first operand");
  expect([](OperationSpec& spec) { spec.operands.resize(1); }, "no operand is written");
  expect([](OperationSpec& spec) { spec.operands[1].inPlaceOf = {"w"}; }, "in place of `w`");
  expect([](OperationSpec& spec) { spec.operands[2].per = Per::group; }, "needs a `groupSize`");
  expect([](OperationSpec& spec) { spec.operands.resize(kMaxOperands + 1); }, "the most is 28");
  expect([](OperationSpec& spec) { spec.code.clear(); }, "must define");
  expect([](OperationSpec& spec) { spec.stages = -1; }, "`stages`");
}

TEST_F(Mistakes, InACallAreRefusedBeforeAnythingIsWritten) {
  const Operation mine(specWith());
  EXPECT_REFUSED(mine(host, {{"x", x}}), "`y`");
  EXPECT_REFUSED(mine(host, {{"x", x}, {"y", y}, {"gian", 2}}), "gain");
  EXPECT_REFUSED(mine(host, {{"x", x}, {"y", y}, {"gain", 0}}), "positive");
  OperationSpec needsGain = specWith();
  needsGain.numbers[0].fallback = 0;
  EXPECT_REFUSED(run(needsGain), "`gain` must be positive");
  EXPECT_REFUSED(mine(host, {{"x", x}, {"y", y}, {"flag", 2}}), "`flag`");
  EXPECT_REFUSED(mine(host, {{"x", x}, {"x", x}, {"y", y}}), "twice");
  EXPECT_REFUSED(mine(host, {{"x", x}, {"y", ConstTensorView(y)}}), "`y`");
  EXPECT_REFUSED(mine(host, {{"x", x}, {"y", z}}), "must have shape");
  EXPECT_REFUSED(mine(host, {{"x", x}, {"y", TensorView(&memory[1], {3})}}), "overlap");
  EXPECT_THAT(memory, testing::ElementsAre(1, 2, 3, 0, 0, 0, 0));
}

TEST_F(Mistakes, AreNotMadeOfHowAFileWasSaved) {
  OperationSpec spec = specWith();
  spec.code =
      "\xEF\xBB\xBFtemplate <class Row>\r\nXL_FN void mine(Row& row) {\r\n  row.z = sum(row.x);\r\n  row.y = "
      "2 * row.x;\r\n}  // naïve \\";
  run(spec);
  EXPECT_THAT(memory, testing::ElementsAre(1, 2, 3, 2, 4, 6, 6));
}

}  // namespace
}  // namespace xorlane::test
