# For a build by pip: checks that the system has a compiler and every library. If not, it stops with
# the one command that installs what is missing.

# Each row is a CMake package, the Debian package that has it, and the Fedora package.
set(system_packages
  "absl          libabsl-dev         abseil-cpp-devel"
  "benchmark     libbenchmark-dev    google-benchmark-devel"
  "CLI11         libcli11-dev        cli11-devel"
  "Deflate       libdeflate-dev      libdeflate-devel"
  "fmt           libfmt-dev          fmt-devel"
  "nlohmann_json nlohmann-json3-dev  json-devel"
  "OpenSSL       libssl-dev          openssl-devel"
  "pugixml       libpugixml-dev      pugixml-devel"
  "Seccomp       libseccomp-dev      libseccomp-devel"
  "tomlplusplus  libtomlplusplus-dev tomlplusplus-devel"
  "Zstd          libzstd-dev         libzstd-devel")
if(SHARDPROOF_BINDINGS_WHEEL)
  list(FILTER system_packages INCLUDE REGEX "^(absl|Deflate|fmt|nlohmann_json|Zstd) ")
endif()

function(stop_for_missing_packages rows)
  list(TRANSFORM rows REPLACE "^([^ ]+) .*" "\\1" OUTPUT_VARIABLE names)
  list(JOIN names ", " names)
  execute_process(COMMAND id -u OUTPUT_VARIABLE user OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(NOT user STREQUAL 0)
    set(sudo "sudo ")
  endif()
  if(EXISTS /etc/redhat-release)
    list(TRANSFORM rows REPLACE "^.* " "")
    set(installer "${sudo}dnf install")
  else()
    list(TRANSFORM rows REPLACE "^[^ ]+ +([^ ]+) .*" "\\1")
    set(installer "${sudo}apt-get update && ${sudo}apt-get install")
  endif()
  if(NOT EXISTS /etc/redhat-release AND NOT EXISTS /etc/debian_version)
    set(advice "Install them with their headers. On Debian or Ubuntu the command would be:")
  else()
    set(advice "Install them with this command, and then run pip again:")
  endif()
  list(JOIN rows " " packages)
  if(NOT SHARDPROOF_BINDINGS_WHEEL)
    set(alternative "A built wheel of shardproof needs none of them.")
  endif()
  message(FATAL_ERROR "Building shardproof needs packages that were not found: ${names}.\n"
                      "${advice}\n  ${installer} ${packages}\n${alternative}")
endfunction()

if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
  message(FATAL_ERROR "shardproof runs only on Linux, and this is ${CMAKE_SYSTEM_NAME}")
endif()

include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  unset(CMAKE_CXX_COMPILER CACHE)  # Or else the next build would not look again.
  # CMake cannot look for libraries without a compiler.
  stop_for_missing_packages("g++ g++ gcc-c++;${system_packages}")
endif()
enable_language(CXX)

# CMake would also search beside each folder of PATH. An active conda environment has some of these
# libraries, built by another compiler. CMAKE_PREFIX_PATH can still name such a place.
set(CMAKE_FIND_USE_SYSTEM_ENVIRONMENT_PATH OFF)
set(missing_packages)
foreach(row IN LISTS system_packages)
  string(REGEX MATCH "^[^ ]+" name "${row}")
  find_package(${name} QUIET)
  if(NOT ${name}_FOUND)
    list(APPEND missing_packages "${row}")
  endif()
endforeach()
if(missing_packages)
  stop_for_missing_packages("${missing_packages}")
endif()
