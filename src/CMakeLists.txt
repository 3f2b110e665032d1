find_package(fmt REQUIRED)

function(xorlane_library name)
  add_library(xorlane_${name} ${ARGN})
  add_library(xorlane::${name} ALIAS xorlane_${name})
  target_compile_features(xorlane_${name} PUBLIC cxx_std_20)
  set_target_properties(xorlane_${name} PROPERTIES
    EXPORT_NAME ${name} INSTALL_RPATH $ORIGIN VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  target_include_directories(xorlane_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE .)
  target_link_libraries(xorlane_${name} PRIVATE $<BUILD_INTERFACE:fmt::fmt-header-only>)
endfunction()

xorlane_library(layout
  layout/analysis.cpp
  layout/compose.cpp
  layout/conversion.cpp
  layout/cute.cpp
  layout/dims.cpp
  layout/encodings_distributed.cpp
  layout/encodings_shared.cpp
  layout/linear_layout.cpp
  layout/parse.cpp
  layout/picture.cpp
  layout/print.cpp
  layout/product.cpp
  layout/queries.cpp
  layout/rearrange.cpp
  layout/render_svg.cpp
  layout/render_table.cpp
  layout/scanner.cpp
  layout/span.cpp
  layout/subspace.cpp
  layout/swizzle.cpp
  layout/target.cpp
  layout/tile.cpp)
find_package(nlohmann_json REQUIRED)
target_link_libraries(xorlane_layout PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

file(GLOB device_headers CONFIGURE_DEPENDS codegen/device/*.cuh)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/device_headers.inc)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} "-DHEADERS=${device_headers}" -DOUTPUT=${embedded} -P
          ${PROJECT_SOURCE_DIR}/cmake/embed_headers.cmake
  DEPENDS ${device_headers} ${PROJECT_SOURCE_DIR}/cmake/embed_headers.cmake
  VERBATIM)

xorlane_library(codegen
  codegen/access.cpp
  codegen/bounded.cpp
  codegen/design_rows.cpp
  codegen/design_top_k.cpp
  codegen/device_header.cpp
  codegen/explain.cpp
  codegen/header_convert.cpp
  codegen/header_tiles.cpp
  codegen/print_header.cpp
  codegen/print_operation.cpp
  codegen/print_spec.cpp
  codegen/print_text.cpp
  codegen/print_tile.cpp
  codegen/problem.cpp
  codegen/program.cpp
  codegen/tiling.cpp
  ${embedded})
target_include_directories(xorlane_codegen PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(xorlane_codegen PUBLIC xorlane::layout)

if(NOT XORLANE_JIT)
  return()
endif()

set(Boost_USE_STATIC_LIBS ON)  # Spares a wheel or a shared library that dependency.
find_package(Boost CONFIG REQUIRED COMPONENTS context)
find_package(Threads REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

xorlane_library(jit
  jit/check_overlaps.cpp
  jit/check_types.cpp
  jit/context.cpp
  jit/cuda_device.cpp
  jit/custom_kernel.cpp
  jit/describe.cpp
  jit/device_buffer.cpp
  jit/disk_cache.cpp
  jit/emulator.cpp
  jit/fiber.cpp
  jit/gpu_api.cpp
  jit/gpu_device.cpp
  jit/hip_device.cpp
  jit/host_compiler.cpp
  jit/host_device.cpp
  jit/kernel_cache.cpp
  jit/launch.cpp
  jit/likeness.cpp
  jit/operations.cpp
  jit/plan.cpp
  jit/problem_key.cpp
  jit/request.cpp
  jit/rtc.cpp
  jit/runtime.cpp
  jit/system.cpp
  jit/tensor.cpp)
target_include_directories(xorlane_jit SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(xorlane_jit PUBLIC xorlane::codegen PRIVATE Boost::context Threads::Threads ${CMAKE_DL_LIBS})
