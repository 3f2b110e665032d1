find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(
  COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT
  OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(_core NB_SUPPRESS_WARNINGS NOMINSIZE STABLE_ABI ${sources})
target_include_directories(_core PRIVATE ${PROJECT_SOURCE_DIR}/src)
foreach(library nanobind-static nanobind-static-abi3)
  if(TARGET ${library})
    target_compile_options(${library} PRIVATE -w)
    set_target_properties(${library} PROPERTIES UNITY_BUILD OFF)
  endif()
endforeach()
target_link_libraries(_core PRIVATE xorlane::jit fmt::fmt-header-only)
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)  # Calls into the libraries are then direct.
install(TARGETS _core LIBRARY DESTINATION xorlane)
