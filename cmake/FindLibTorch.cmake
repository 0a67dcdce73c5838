# Finds LibTorch under CMAKE_PREFIX_PATH or LibTorch_ROOT: an unpacked archive, a conda environment
# or the `torch` folder of a wheel. Defines the target LibTorch::cpu.
#
# Torch's own package file is not used: with a CUDA wheel it demands a CUDA toolkit, although the
# CPU libraries need none.

# `torch.utils.cmake_prefix_path` names <torch>/share/cmake.
set(_libtorch_hints)
foreach(_prefix IN LISTS CMAKE_PREFIX_PATH)
  if(_prefix MATCHES "^(.*)/share/cmake/?$")
    list(APPEND _libtorch_hints "${CMAKE_MATCH_1}")
  endif()
endforeach()

find_path(LibTorch_INCLUDE_DIR torch/csrc/distributed/c10d/Backend.hpp
          HINTS ${_libtorch_hints} PATH_SUFFIXES include)
find_library(LibTorch_CPU_LIBRARY torch_cpu HINTS ${_libtorch_hints} PATH_SUFFIXES lib)
find_library(LibTorch_C10_LIBRARY c10 HINTS ${_libtorch_hints} PATH_SUFFIXES lib)

foreach(_header torch/headeronly/version.h torch/csrc/api/include/torch/version.h)
  if(NOT LibTorch_VERSION AND EXISTS "${LibTorch_INCLUDE_DIR}/${_header}")
    file(STRINGS "${LibTorch_INCLUDE_DIR}/${_header}" _lines
         REGEX "^#define TORCH_VERSION_(MAJOR|MINOR|PATCH) ")
    string(REGEX MATCHALL "[0-9]+" _numbers "${_lines}")
    list(JOIN _numbers "." LibTorch_VERSION)
  endif()
endforeach()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(LibTorch
  REQUIRED_VARS LibTorch_CPU_LIBRARY LibTorch_C10_LIBRARY LibTorch_INCLUDE_DIR
  VERSION_VAR LibTorch_VERSION
  REASON_FAILURE_MESSAGE
    "Put LibTorch 2.10 or later in CMAKE_PREFIX_PATH, or run ./shardproof, which fetches one.")

if(LibTorch_FOUND AND NOT TARGET LibTorch::cpu)
  add_library(LibTorch::cpu INTERFACE IMPORTED)
  target_include_directories(LibTorch::cpu INTERFACE
    "${LibTorch_INCLUDE_DIR}" "${LibTorch_INCLUDE_DIR}/torch/csrc/api/include")
  target_compile_definitions(LibTorch::cpu INTERFACE USE_DISTRIBUTED USE_C10D_GLOO)
  target_link_libraries(LibTorch::cpu INTERFACE "${LibTorch_CPU_LIBRARY}" "${LibTorch_C10_LIBRARY}")
  # The libraries that LibTorch itself needs are found at run time, through its own search path.
  target_link_options(LibTorch::cpu INTERFACE "LINKER:--allow-shlib-undefined")
endif()
