cmake_minimum_required(VERSION 3.25)
project(shardproof VERSION 0.1.0 LANGUAGES NONE)

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
if(SKBUILD AND PROJECT_IS_TOP_LEVEL)  # pip is building the wheel.
  set(SHARDPROOF_WHEEL ON)
  include(SystemPackages)
endif()
enable_language(CXX)

option(SHARDPROOF_INSTALL "Take part in cmake --install" ${PROJECT_IS_TOP_LEVEL})
set(SHARDPROOF_REFERENCE AUTO CACHE STRING
    "Build the C++ reference and its libraries: ON, OFF, or AUTO for whenever LibTorch is found")
# SHARDPROOF_BUILD_TESTS builds the tests and registers them with ctest. It is on by default in a
# top-level build with LibTorch. Without LibTorch, it builds the unit tests that need none.
option(SHARDPROOF_BUILD_DOUBLES "Build the stand-in device, even without the tests" OFF)
option(SHARDPROOF_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-dangling-reference
                    $<$<BOOL:${SHARDPROOF_WERROR}>:-Werror>)
# With this, a program's search path also serves the libraries that its libraries need. Debian's
# Abseil has no search path of its own, so a copy outside the system's folders would not load.
add_link_options(LINKER:--disable-new-dtags)

find_package(Threads REQUIRED)
find_package(absl REQUIRED)
find_package(Deflate REQUIRED)
find_package(Zstd REQUIRED)
find_package(nlohmann_json REQUIRED)
if(SHARDPROOF_REFERENCE STREQUAL AUTO)
  find_package(LibTorch 2.10)
elseif(SHARDPROOF_REFERENCE)
  find_package(LibTorch 2.10 REQUIRED)
endif()
if(SHARDPROOF_REFERENCE AND LibTorch_FOUND)
  set(SHARDPROOF_HAS_REFERENCE ON)
else()
  message(STATUS "Building without LibTorch: no C++ reference or C++ libraries")
  set(SHARDPROOF_HAS_REFERENCE OFF)
endif()
if(NOT DEFINED SHARDPROOF_BUILD_TESTS AND PROJECT_IS_TOP_LEVEL AND SHARDPROOF_HAS_REFERENCE)
  set(SHARDPROOF_BUILD_TESTS ON)
endif()
include(ShardproofScenarios)
include(Units)

if(SHARDPROOF_BUILD_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  include(GoogleTest)
  include(PythonChecks)
endif()

add_subdirectory(impl)
add_subdirectory(harness)

if(SHARDPROOF_BUILD_TESTS AND SHARDPROOF_HAS_REFERENCE)
  add_subdirectory(ci/tests)
  add_subdirectory(examples)
  add_subdirectory(reports/tests)
  add_subdirectory(schema/tests)
endif()
if(SHARDPROOF_INSTALL)
  include(cmake/Install.cmake)
endif()
