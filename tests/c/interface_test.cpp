// Tests the C interface through its shared library.
#include <gmock/gmock.h>

#include <array>
#include <nlohmann/json.hpp>
#include <thread>

#include "xorlane.h"
#include "xorlane/operation.h"

// NOLINTBEGIN(modernize-avoid-c-arrays): as its callers write.
namespace {

MATCHER_P2(FailsWith, status, text, "") {
  *result_listener << xorlane_last_error();
  return arg == status && std::string_view(xorlane_last_error()).find(text) != std::string_view::npos;
}
auto isRefused(const char* text) { return FailsWith(XORLANE_ERROR_ARGUMENT, text); }
#define EXPECT_OK(call) EXPECT_EQ(call, XORLANE_OK) << xorlane_last_error()

class CInterface : public testing::Test {
 protected:
  void SetUp() override {
    const xorlane_context_options options{.flags = XORLANE_CONTEXT_HOST};
    ASSERT_EQ(xorlane_context_create(&options, &context), XORLANE_OK);
    EXPECT_OK(xorlane_operation_find("sum", &call.operation));
  }
  void TearDown() override { xorlane_context_destroy(context); }
  xorlane_status run() { return xorlane_run(context, &call, nullptr); }

  xorlane_context* context = nullptr;
  alignas(16) std::array<float, 6> values{1, 2, 3, 4, 5, 6};
  alignas(16) std::array<float, 3> sums{};
  std::int64_t shape[2]{2, 3};
  xorlane_tensor input{values.data(), {XORLANE_CPU, 0}, 2, {XORLANE_FLOAT, 32, 1}, shape};
  xorlane_tensor output{sums.data(), {XORLANE_CPU, 0}, 1, {XORLANE_FLOAT, 32, 1}, shape};
  xorlane_argument arguments[2]{XORLANE_TENSOR("output", &output), XORLANE_TENSOR("input", &input)};
  xorlane_call call{.arguments = arguments, .argument_count = 2};
};

TEST_F(CInterface, TakesAxesStridesAndOffsets) {
  EXPECT_OK(run());
  EXPECT_THAT(sums, testing::ElementsAre(6, 15, 0));

  std::int64_t backwards[]{-3, 1};
  input.strides = backwards;
  input.byte_offset = 3 * sizeof(float);
  EXPECT_OK(run());
  EXPECT_THAT(sums, testing::ElementsAre(15, 6, 0));

  const std::int32_t first = 0;
  call.axes = &first;
  call.axis_count = 1;
  output.shape = shape + 1;
  EXPECT_OK(run());
  EXPECT_THAT(sums, testing::ElementsAre(5, 7, 9));

  call = {call.operation, arguments, 2, nullptr, 0, XORLANE_CALL_ALL_AXES | XORLANE_CALL_BATCH_INVARIANT};
  output.ndim = 0;
  EXPECT_OK(run());
  EXPECT_EQ(sums[0], 21);
}

TEST_F(CInterface, TakesProducts) {
  xorlane_operation* derived = nullptr;
  ASSERT_EQ(xorlane_operation_of_products(call.operation, &derived), XORLANE_OK);
  const xorlane_argument all[]{arguments[0], arguments[1], XORLANE_TENSOR("productKeys", &input)};
  call = {derived, all, 3};
  EXPECT_OK(run());
  EXPECT_THAT(sums, testing::ElementsAre(14 + 32, 32 + 77, 0));
  xorlane_operation_destroy(derived);
}

TEST_F(CInterface, TakesSegments) {
  xorlane_operation* derived = nullptr;
  ASSERT_EQ(xorlane_operation_of_segments(call.operation, &derived), XORLANE_OK);
  std::array<std::int32_t, 2> cuts{1, 3};
  const xorlane_tensor offsets{cuts.data(), {XORLANE_CPU, 0}, 1, {XORLANE_INT, 32, 1}, shape};
  std::int64_t oneSegment[]{2, 1};
  output.ndim = 2;
  output.shape = oneSegment;
  const xorlane_argument all[]{arguments[0], arguments[1], XORLANE_TENSOR("segmentOffsets", &offsets)};
  call = {derived, all, 3};
  EXPECT_OK(run());
  EXPECT_THAT(sums, testing::ElementsAre(2 + 3, 5 + 6, 0));
  xorlane_operation_destroy(derived);
}

TEST_F(CInterface, HasEachBuiltInWithItsSpec) {
  std::size_t count = 0;
  for (const xorlane::Operation& own : xorlane::builtInOperations()) {
    const xorlane_operation* found = nullptr;
    EXPECT_OK(xorlane_operation_find(own.spec().name.c_str(), &found));
    EXPECT_EQ(xorlane_operation_at(count++), found);
    EXPECT_EQ(xorlane_operation_name(found), own.spec().name);
    EXPECT_EQ(nlohmann::json::parse(xorlane_operation_spec(found))["operands"].size(),
              own.spec().operands.size());
  }
  EXPECT_EQ(xorlane_operation_at(count), nullptr);
}

TEST_F(CInterface, ReportsTheShapesThatOnlyBuiltInOperationsHave) {
  const auto specOf = [](const char* name) {
    const xorlane_operation* found = nullptr;
    EXPECT_OK(xorlane_operation_find(name, &found));
    return std::string(xorlane_operation_spec(found));
  };
  EXPECT_THAT(specOf("topK"), testing::HasSubstr(R"({"name":"pageTable","per":"table",)"));
  EXPECT_THAT(specOf("sample"), testing::HasSubstr(R"({"name":"allowed","per":"word",)"));
  EXPECT_THAT(specOf("verifyDrafts"), testing::HasSubstr(R"({"name":"topPByRow","per":"sequence",)"));
  EXPECT_THAT(specOf("verifyDrafts"),
              testing::HasSubstr(R"({"name":"draftProbs","optional":true,"lacksLastStep":true})"));
}

TEST_F(CInterface, GroupsByExpert) {
  std::int32_t experts[]{1, 0, -1, 1};
  std::int32_t slots[6]{};
  std::int32_t blockExperts[3]{};
  std::int32_t total = 0;
  std::int64_t extents[]{2, 2, 6, 3, 1};
  const auto integers = [&](std::int32_t* data, int rank, int firstExtent) {
    return xorlane_tensor{data, {XORLANE_CPU, 0}, rank, {XORLANE_INT, 32, 1}, extents + firstExtent};
  };
  const std::array tensors{integers(experts, 2, 0), integers(slots, 1, 2), integers(blockExperts, 1, 3),
                           integers(&total, 1, 4)};
  xorlane_argument given[]{XORLANE_TENSOR("experts", tensors.data()),
                           XORLANE_TENSOR("slots", &tensors[1]),
                           XORLANE_TENSOR("blockExperts", &tensors[2]),
                           XORLANE_TENSOR("total", &tensors[3]),
                           XORLANE_INTEGER("count", 2),
                           XORLANE_INTEGER("block", 2)};
  const xorlane_operation* grouping = nullptr;
  EXPECT_OK(xorlane_operation_find("groupByExpert", &grouping));
  call = {.operation = grouping, .arguments = given, .argument_count = 6};
  EXPECT_OK(xorlane_run(context, &call, nullptr));
  EXPECT_THAT(slots, testing::ElementsAre(1, 4, 0, 3, 4, 4));
  EXPECT_THAT(blockExperts, testing::ElementsAre(0, 1, -1));
  EXPECT_EQ(total, 4);
}

TEST_F(CInterface, RunsAnOperationOfYourOwnThroughAPlanThatOutlivesBoth) {
  constexpr const char* kSpec =
      R"({"name":"total","operands":[{"name":"x"},{"name":"y","per":"row","written":true},)"
      R"({"name":"cap","per":"row","optional":true,"fallback":"inf"}],)"
      R"("numbers":[{"name":"factor"}],"constants":[{"name":"extra","most":9}]})";
  constexpr const char* kBody =
      "template <class Row> XL_FN void total(Row& row) {"
      "  row.y = fmin(sum(row.x) * row.factor + row.extra, row.cap);"
      "}";
  xorlane_operation* own = nullptr;
  EXPECT_OK(xorlane_operation_create(kSpec, kBody, &own));
  EXPECT_STREQ(xorlane_operation_spec(own), kSpec);
  xorlane_argument given[]{XORLANE_TENSOR("x", &input), XORLANE_TENSOR("y", &output),
                           XORLANE_REAL("factor", 2), XORLANE_INTEGER("extra", 5),
                           XORLANE_TENSOR("cap", nullptr)};
  call = {.operation = own, .arguments = given, .argument_count = 5, .schedule = R"({"slices": 1})"};
  xorlane_plan* plan = nullptr;
  EXPECT_OK(xorlane_plan_create(context, &call, &plan));
  xorlane_operation_destroy(own);
  xorlane_context_destroy(std::exchange(context, nullptr));

  EXPECT_THAT(xorlane_plan_explain(plan), testing::StartsWith("total over rows of 3 f32"));
  std::size_t bytes = 1;
  EXPECT_OK(xorlane_plan_scratch_bytes(plan, &input, &bytes));
  EXPECT_EQ(bytes, 0);
  given[2].real = 10;
  shape[0] = 1;
  EXPECT_OK(xorlane_plan_run(plan, given, 3, nullptr, nullptr, 0));
  EXPECT_THAT(sums, testing::ElementsAre(65, 0, 0));
  EXPECT_THAT(xorlane_plan_run(plan, given, 3, nullptr, input.data, 16), isRefused("`scratch` overlaps `x`"));
  EXPECT_THAT(xorlane_plan_run(plan, given, 3, nullptr, output.data, 4), isRefused("`scratch` overlaps `y`"));
  given[3].integer = 6;
  EXPECT_THAT(xorlane_plan_run(plan, given, 4, nullptr, nullptr, 0), isRefused("`extra` is compiled in"));
  xorlane_plan_destroy(plan);
}

TEST_F(CInterface, GivesEachKindOfErrorItsCode) {
  EXPECT_OK(xorlane_freeze(context, 1));
  call.schedule = R"({"registers": 77})";
  EXPECT_THAT(run(), FailsWith(XORLANE_ERROR_FROZEN, "no kernel for sum"));
  EXPECT_OK(xorlane_freeze(context, 0));

  xorlane_operation* own = nullptr;
  EXPECT_OK(xorlane_operation_create(
      R"({"name": "bad", "code": "void bad(", "operands": [{"name": "input"},
          {"name": "output", "per": "row", "written": true}]})",
      nullptr, &own));
  call.operation = own;
  EXPECT_THAT(run(), FailsWith(XORLANE_ERROR_COMPILE, "could not compile"));
  xorlane_operation_destroy(own);

  void* memory = &call;
  EXPECT_EQ(xorlane_allocate(context, SIZE_MAX, &memory), XORLANE_ERROR_MEMORY);
  EXPECT_EQ(memory, nullptr);
  std::thread([] { EXPECT_STREQ(xorlane_last_error(), ""); }).join();
}

TEST_F(CInterface, RefusesBadStructsAndWritesNothing) {
  const auto with = [&](auto& field, auto value) {
    const auto before = std::exchange(field, value);
    const xorlane_status status = run();
    field = before;
    return status;
  };
  EXPECT_THAT(with(call.operation, nullptr), isRefused("`operation` is NULL"));
  EXPECT_THAT(with(call.arguments, nullptr), isRefused("`arguments` is NULL"));
  EXPECT_THAT(with(call.argument_count, 1), isRefused("needs `input`"));
  EXPECT_THAT(with(call.argument_count, SIZE_MAX), isRefused("no operation takes over 84"));
  EXPECT_THAT(with(call.axis_count, 1), isRefused("`axes` is NULL"));
  EXPECT_THAT(with(call.flags, 1 << 9), isRefused("0x200, which version 1.1"));
  EXPECT_THAT(with(call.schedule, R"({"fit": "loose"})"), isRefused("one of adaptive, exact, anyLength"));
  EXPECT_THAT(with(arguments[1].name, nullptr), isRefused("argument 1 has no name"));
  EXPECT_THAT(with(arguments[1].name, "x"), isRefused("it takes input, output"));
  EXPECT_THAT(with(arguments[1].kind, 7), isRefused("the kind 7"));
  EXPECT_THAT(with(input.data, nullptr), isRefused("`input` is a null pointer"));
  EXPECT_THAT(with(input.byte_offset, 1), isRefused("aligned"));
  EXPECT_THAT(with(input.ndim, -1), isRefused("has -1 dims"));
  EXPECT_THAT(with(input.shape, nullptr), isRefused("its shape is NULL"));
  EXPECT_THAT(with(input.dtype.lanes, 0), isRefused("lanes are always 1"));
  EXPECT_THAT(with(input.device.device_type, XORLANE_CUDA), isRefused("the context is the host's"));
  EXPECT_THAT(with(shape[1], -3), isRefused("`input`"));
  EXPECT_THAT(xorlane_run(nullptr, &call, nullptr), isRefused("`context` is NULL"));
  EXPECT_THAT(sums, testing::Each(0));

  const xorlane_call* const calls[]{&call, nullptr};
  EXPECT_THAT(xorlane_warm_up(context, calls, 2, nullptr), isRefused("calls[1]: `call` is NULL"));
  EXPECT_THAT(xorlane_operation_find("rms_norm", &call.operation), isRefused("rmsNorm"));
  xorlane_operation* own = nullptr;
  EXPECT_THAT(xorlane_operation_create(R"({"operands": [{"writen": true}]})", "", &own),
              isRefused("`operands`[0] has no field `writen`"));
  xorlane_context* other = context;
  const xorlane_context_options offline{.flags = XORLANE_CONTEXT_OFFLINE};
  EXPECT_THAT(xorlane_context_create(&offline, &other), isRefused("needs a `target`"));
  EXPECT_EQ(other, nullptr);
}

TEST(CLayout, IsThatOfVersionOne) {
  static_assert(sizeof(xorlane_tensor) == 48 && sizeof(xorlane_argument) == 40);
  static_assert(offsetof(xorlane_call, schedule) == 48 && offsetof(xorlane_context_options, tuning) == 40);
  std::array<std::int32_t, 2> version{};
  xorlane_abi_version(version.data(), &version[1]);
  EXPECT_THAT(version, testing::ElementsAre(1, XORLANE_ABI_MINOR));
}

}  // namespace
// NOLINTEND(modernize-avoid-c-arrays)
