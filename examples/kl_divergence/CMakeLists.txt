# A project of its own, which needs only the installed package:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=<where xorlane is> && cmake --build build && ctest --test-dir build
cmake_minimum_required(VERSION 3.22)
project(kl_divergence LANGUAGES CXX)

if(NOT TARGET xorlane::jit)
  find_package(xorlane 0.1 REQUIRED)
endif()

add_executable(kl_divergence main.cpp)
target_link_libraries(kl_divergence PRIVATE xorlane::jit)

enable_testing()
add_test(NAME example.kl_divergence COMMAND kl_divergence ${CMAKE_CURRENT_SOURCE_DIR}/kl_divergence.cuh)
