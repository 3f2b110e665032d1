// The release. The CMake project and the Python package read it from here.
#pragma once

// NOLINTBEGIN(modernize-macro-to-enum): they are for #if.
#define XORLANE_VERSION_MAJOR 0
#define XORLANE_VERSION_MINOR 3
#define XORLANE_VERSION_PATCH 0
// NOLINTEND(modernize-macro-to-enum)
