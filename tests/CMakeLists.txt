find_package(Eigen3 REQUIRED NO_MODULE)
find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

add_compile_options(-O0)  # The tests take longer to optimise than to run.

add_library(test_support OBJECT support/layouts.cpp support/main.cpp)
target_include_directories(test_support PUBLIC . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(test_support PUBLIC xorlane::layout Eigen3::Eigen fmt::fmt GTest::gmock rapidcheck)
target_compile_definitions(test_support PUBLIC XORLANE_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")

# There are few programs, since a unity build reads the frameworks' headers once for each.
function(xorlane_test name)
  add_executable(${name}_tests ${ARGN})
  target_link_libraries(${name}_tests PRIVATE test_support)
  gtest_discover_tests(${name}_tests TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)
endfunction()

xorlane_test(layout
  layout/analysis/analysis_test.cpp
  layout/algebra/conformance_test.cpp
  layout/analysis/conversion_test.cpp
  layout/algebra/laws_test.cpp
  layout/pictures/pictures_test.cpp
  layout/algebra/queries_test.cpp
  layout/text/text_fuzzer.cpp
  layout/text/text_test.cpp
  layout/analysis/tile_test.cpp)
target_link_libraries(layout_tests PRIVATE nlohmann_json::nlohmann_json)

if(XORLANE_FUZZ)
  add_executable(text_fuzzer layout/text/text_fuzzer.cpp)
  target_link_libraries(text_fuzzer PRIVATE xorlane::layout)
  target_link_options(text_fuzzer PRIVATE -fsanitize=fuzzer)
endif()

add_library(device_support STATIC support/devices.cpp)
target_link_libraries(device_support PUBLIC xorlane::jit PRIVATE test_support)

xorlane_test(kernel
  codegen/schedule/body_cost_test.cpp
  codegen/schedule/footprint_test.cpp
  codegen/schedule/generate_test.cpp
  codegen/select/selection_test.cpp
  codegen/schedule/spills_test.cpp
  codegen/header/tiles_test.cpp
  codegen/header/top_k_test.cpp
  codegen/header/usage_test.cpp)
set_source_files_properties(codegen/select/selection_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(kernel_tests PRIVATE device_support)

xorlane_test(operation
  operations/compilers_test.cpp
  operations/language/mistakes_test.cpp
  operations/language/operands_test.cpp
  operations/language/scans_test.cpp
  operations/language/values_test.cpp
  operations/language/verbs_test.cpp
  operations/language/words_test.cpp
  operations/products_test.cpp
  operations/random_layouts_test.cpp
  operations/sampling_test.cpp
  operations/segments_test.cpp
  operations/training_test.cpp)
target_link_libraries(operation_tests PRIVATE device_support)

xorlane_test(jit
  jit/cache/bundle_test.cpp
  jit/cache/cache_test.cpp
  jit/backends/cuda/gpu_test.cpp
  jit/backends/emulator_test.cpp
  jit/call/frozen_test.cpp
  jit/call/plan_test.cpp
  jit/cache/processes_test.cpp
  jit/call/serving_test.cpp
  jit/tuning/tune_test.cpp)
target_link_libraries(jit_tests PRIVATE device_support)
if(TARGET xorlane::c)
  target_sources(jit_tests PRIVATE c/interface_test.cpp)
  target_link_libraries(jit_tests PRIVATE xorlane::c nlohmann_json::nlohmann_json)
endif()

set(XORLANE_VENDOR_HEADERS "" CACHE STRING "Folders that have cuda.h and hip/hip_runtime_api.h, to test against")
if(XORLANE_VENDOR_HEADERS)
  foreach(driver cuda hip)
    add_library(${driver}_mock SHARED jit/backends/${driver}/mock_driver.cpp)
    target_include_directories(${driver}_mock PRIVATE .)
    target_include_directories(${driver}_mock SYSTEM PUBLIC ${XORLANE_VENDOR_HEADERS})
  endforeach()
  # Under the drivers' own names, so that the library takes them for those.
  set_target_properties(cuda_mock PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY mock_drivers)
  set_target_properties(hip_mock PROPERTIES OUTPUT_NAME amdhip64 LIBRARY_OUTPUT_DIRECTORY mock_drivers)
  target_compile_definitions(hip_mock PUBLIC __HIP_PLATFORM_AMD__)
  xorlane_test(driver
    jit/backends/cuda/machines_test.cpp
    jit/backends/declarations_test.cpp
    jit/backends/hip/launch_test.cpp)
  target_link_libraries(driver_tests PRIVATE device_support cuda_mock hip_mock)
else()
  xorlane_skipped_test(driver.NeedsVendorHeaders)
endif()
