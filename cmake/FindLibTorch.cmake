# Finds LibTorch under CMAKE_PREFIX_PATH or LibTorch_ROOT: an unpacked archive, a conda environment
# or the `torch` folder of a wheel. Defines the target LibTorch::cpu and, as SHARDPROOF_CUDA says,
# LibTorch::cuda, whose headers are in LibTorch_CUDA_INCLUDE_DIRS.
#
# Torch's own package file is not used: with a CUDA wheel it demands a CUDA toolkit, although the
# CPU libraries need none, and the CUDA ones only headers.

set(SHARDPROOF_CUDA AUTO CACHE STRING
    "Build for CUDA and NCCL: ON, OFF, or AUTO for whenever LibTorch and the headers allow")
set_property(CACHE SHARDPROOF_CUDA PROPERTY STRINGS AUTO ON OFF)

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

# Sets `missing` to what a CUDA build needs and cannot find.
function(_libtorch_find_cuda)
  set(missing)
  get_filename_component(lib "${LibTorch_CPU_LIBRARY}" DIRECTORY)
  set(libraries "${lib}/libtorch_cuda.so" "${lib}/libc10_cuda.so")
  if(NOT EXISTS "${lib}/libtorch_cuda.so")
    set(missing "libtorch_cuda.so in ${lib}" PARENT_SCOPE)
    return()
  endif()

  # What came with LibTorch goes first: NCCL's structs differ between versions. A wheel has it in the
  # `nvidia` packages beside it, and a conda environment under `targets`.
  set(places "${LibTorch_INCLUDE_DIR}" "${lib}/../../nvidia/nccl/include")
  file(GLOB more "${lib}/../../nvidia/*/include" "${lib}/../targets/*/include")
  list(APPEND places ${more})
  foreach(toolkit IN ITEMS "${CUDAToolkit_ROOT}" "$ENV{CUDA_HOME}" "$ENV{CUDA_PATH}" /usr/local/cuda)
    if(toolkit)
      list(APPEND places "${toolkit}/include")
    endif()
  endforeach()
  # Triton's wheel, which PyTorch's depends on, has the compiler's headers that NVIDIA's lack.
  list(APPEND places "${lib}/../../triton/backends/nvidia/include")

  set(folders)
  foreach(header nccl.h cuda_runtime_api.h cublas_v2.h cusparse.h cusolverDn.h crt/host_defines.h)
    unset(folder)
    find_path(folder "${header}" HINTS ${places} NO_CMAKE_PATH NO_CACHE)
    if(folder)
      list(APPEND folders "${folder}")
    else()
      list(APPEND missing "${header}")
    endif()
  endforeach()
  # CUDA's half-precision headers include <nv/target>, which only a toolkit has. It chooses the bodies
  # of their arithmetic, which nothing here calls, so without it those bodies just trap.
  unset(folder)
  find_path(folder nv/target HINTS ${places} NO_CMAKE_PATH NO_CACHE)
  if(NOT folder)
    set(folder "${CMAKE_CURRENT_BINARY_DIR}/cuda_stand_ins")
    file(CONFIGURE OUTPUT "${folder}/nv/target" CONTENT
         "#define NV_IF_TARGET(...) __builtin_trap();\n#define NV_IF_ELSE_TARGET NV_IF_TARGET\n")
  endif()
  list(APPEND folders "${folder}")
  list(REMOVE_DUPLICATES folders)
  list(REMOVE_ITEM folders ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES})
  set(missing "${missing}" PARENT_SCOPE)
  if(NOT missing)
    set(LibTorch_CUDA_INCLUDE_DIRS "${folders}" PARENT_SCOPE)
    add_library(LibTorch::cuda INTERFACE IMPORTED)
    target_link_libraries(LibTorch::cuda INTERFACE ${libraries} LibTorch::cpu)
  endif()
endfunction()

if(LibTorch_FOUND AND SHARDPROOF_CUDA AND NOT TARGET LibTorch::cuda)
  block(PROPAGATE LibTorch_CUDA_INCLUDE_DIRS)
    _libtorch_find_cuda()
    list(JOIN missing ", " missing)
    if(NOT missing)
      message(STATUS "Building for CUDA and NCCL")
    elseif(SHARDPROOF_CUDA STREQUAL AUTO)
      message(STATUS "Building for the CPU alone: found no ${missing}")
    else()
      message(FATAL_ERROR "SHARDPROOF_CUDA is ON, but there is no ${missing}. It needs a CUDA "
                          "build of LibTorch, and CUDA's headers beside it or under CUDA_HOME.")
    endif()
  endblock()
endif()
