cmake_minimum_required(VERSION 3.25)
project(shardproof VERSION 0.1.0 LANGUAGES CXX)

option(SHARDPROOF_BUILD_TESTS "Build the tests and register them with ctest" ${PROJECT_IS_TOP_LEVEL})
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

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
find_package(Threads REQUIRED)
find_package(LibTorch 2.10 REQUIRED)
find_package(Deflate REQUIRED)
find_package(Zstd REQUIRED)
find_package(nlohmann_json REQUIRED)

if(SHARDPROOF_BUILD_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  include(GoogleTest)
endif()

add_subdirectory(impl)
add_subdirectory(harness)

if(SHARDPROOF_BUILD_TESTS)
  add_subdirectory(examples/cpp)
endif()
