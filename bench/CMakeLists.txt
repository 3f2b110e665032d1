find_package(benchmark REQUIRED)
find_package(nlohmann_json REQUIRED)

add_executable(layout_bench cpp/layout_bench.cpp)
target_compile_definitions(layout_bench PRIVATE XORLANE_OPERANDS="${CMAKE_CURRENT_SOURCE_DIR}/cpp/layout_operands.jsonl")
target_link_libraries(layout_bench PRIVATE xorlane::layout benchmark::benchmark nlohmann_json::nlohmann_json)

find_package(fmt REQUIRED)
add_executable(launch_bench cpp/launch_bench.cpp)
target_include_directories(launch_bench PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(launch_bench PRIVATE xorlane::jit fmt::fmt-header-only)
