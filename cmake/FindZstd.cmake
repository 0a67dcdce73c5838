# Finds zstd, whose CMake package some systems leave out. Defines the target Zstd::zstd.

find_path(Zstd_INCLUDE_DIR zstd.h)
find_library(Zstd_LIBRARY zstd)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(Zstd REQUIRED_VARS Zstd_LIBRARY Zstd_INCLUDE_DIR)

if(Zstd_FOUND AND NOT TARGET Zstd::zstd)
  add_library(Zstd::zstd INTERFACE IMPORTED)
  target_link_libraries(Zstd::zstd INTERFACE "${Zstd_LIBRARY}")
  target_include_directories(Zstd::zstd INTERFACE "${Zstd_INCLUDE_DIR}")
endif()
