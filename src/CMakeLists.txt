# A library is all the sources in its folders.
function(xorlane_library name)
  list(TRANSFORM ARGN APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  add_library(xorlane_${name} ${sources})
  add_library(xorlane::${name} ALIAS xorlane_${name})
  target_compile_features(xorlane_${name} PUBLIC cxx_std_20)
  target_compile_options(xorlane_${name} PRIVATE -fno-semantic-interposition)  # Or GCC inlines little under -fPIC.
  set_target_properties(xorlane_${name} PROPERTIES
    EXPORT_NAME ${name} INSTALL_RPATH $ORIGIN VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  target_include_directories(xorlane_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE .)
  target_link_libraries(xorlane_${name} PRIVATE $<BUILD_INTERFACE:fmt::fmt-header-only>
                                                $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
endfunction()

xorlane_library(layout layout)

file(GLOB_RECURSE device_headers CONFIGURE_DEPENDS *.cuh)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/device_headers.inc)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} "-DHEADERS=${device_headers}" -DOUTPUT=${embedded} -P
          ${PROJECT_SOURCE_DIR}/cmake/embed_headers.cmake
  DEPENDS ${device_headers} ${PROJECT_SOURCE_DIR}/cmake/embed_headers.cmake
  VERBATIM)

xorlane_library(codegen codegen)
target_sources(xorlane_codegen PRIVATE ${embedded})
target_include_directories(xorlane_codegen PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(xorlane_codegen PUBLIC xorlane::layout)

if(NOT XORLANE_JIT)
  return()
endif()

xorlane_library(jit jit operations)
file(GLOB families CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/operations operations/*.cpp)
list(TRANSFORM families REPLACE "(.*)\\.cpp" "XORLANE_FAMILY(\\1)\n")
string(JOIN "" families ${families})
file(CONFIGURE OUTPUT families.inc CONTENT "${families}")
target_include_directories(xorlane_jit PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(xorlane_jit
  PUBLIC xorlane::codegen
  PRIVATE $<BUILD_INTERFACE:xorlane::xxhash> Threads::Threads ${CMAKE_DL_LIBS})

if(XORLANE_C)
  add_subdirectory(c)
endif()
