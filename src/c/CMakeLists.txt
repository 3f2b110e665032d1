file(STRINGS ${PROJECT_SOURCE_DIR}/include/xorlane.h abi REGEX "^#define XORLANE_ABI_")
string(REGEX MATCHALL "[0-9]+" abi "${abi}")
list(GET abi 0 major)
list(JOIN abi . abi)

add_library(xorlane_c SHARED arguments.cpp interface.cpp)
add_library(xorlane::c ALIAS xorlane_c)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(xorlane_c PROPERTIES
  OUTPUT_NAME xorlane EXPORT_NAME c INSTALL_RPATH $ORIGIN VERSION ${abi} SOVERSION ${major} LINK_DEPENDS ${exports})
target_include_directories(xorlane_c PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE ..)
target_link_libraries(xorlane_c PRIVATE $<BUILD_INTERFACE:xorlane::jit> $<BUILD_INTERFACE:fmt::fmt-header-only>)
target_compile_definitions(xorlane_c PRIVATE XORLANE_VERSION="${PROJECT_VERSION}")
target_link_options(xorlane_c PRIVATE LINKER:--version-script=${exports})
