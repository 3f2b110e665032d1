#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "jit/system.h"

namespace xorlane::test {

inline int fewCases() { return std::stoi(environment("XORLANE_TEST_LAYOUTS").value_or("12")); }

/// For a property whose every case compiles a kernel. There are few, unless XORLANE_TEST_LAYOUTS asks for
/// more. Each test draws its own, as does each `variant` within it.
template <class Property>
void checkFewCases(Property property, int most = std::numeric_limits<int>::max(), int variant = 0) {
  rc::detail::TestParams parameters = rc::detail::configuration().testParams;
  parameters.maxSuccess = std::min(fewCases(), most);
  parameters.maxDiscardRatio = 100;
  parameters.seed +=
      std::hash<std::string_view>()(testing::UnitTest::GetInstance()->current_test_info()->name()) + variant;
  const rc::detail::TestResult result =
      rc::detail::checkTestable(property, rc::detail::TestMetadata{}, parameters);
  std::ostringstream report;
  rc::detail::printResultMessage(result, report);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << report.str();
}

}  // namespace xorlane::test
