find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(
  COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT
  OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)
find_package(fmt REQUIRED)

nanobind_add_module(_core NB_SUPPRESS_WARNINGS NOMINSIZE
  arrays.cpp bind_analysis.cpp bind_device_header.cpp bind_encodings.cpp bind_layout.cpp bind_operations.cpp
  bind_runtime.cpp bind_tools.cpp bound_call.cpp exit_gate.cpp function.cpp invocation.cpp module.cpp)
target_include_directories(_core PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(nanobind-static PRIVATE -w)
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD OFF)
target_link_libraries(_core PRIVATE xorlane::jit fmt::fmt-header-only)
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)  # Calls into the libraries are then direct.
install(TARGETS _core LIBRARY DESTINATION xorlane)
