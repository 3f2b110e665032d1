#pragma once

#include <gtest/gtest.h>

#include "jit/system.h"

namespace xorlane::test {

/// With XORLANE_TEST_EVERY=3, a test that repeats one check over many cases takes every third.
inline std::size_t sampleStep() { return std::stoul(environment("XORLANE_TEST_EVERY").value_or("1")); }

/// The sample is fixed. Its first case follows from the test's name, so tests and targets take different
/// cases.
inline bool isSampled(std::size_t index) {
  const std::string_view test = testing::UnitTest::GetInstance()->current_test_info()->name();
  return index % sampleStep() == std::hash<std::string_view>()(test) % sampleStep();
}

}  // namespace xorlane::test
