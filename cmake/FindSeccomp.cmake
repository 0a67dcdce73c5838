# Finds libseccomp, which has no CMake package. Defines the target Seccomp::seccomp.

find_path(Seccomp_INCLUDE_DIR seccomp.h)
find_library(Seccomp_LIBRARY seccomp)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(Seccomp REQUIRED_VARS Seccomp_LIBRARY Seccomp_INCLUDE_DIR)

if(Seccomp_FOUND AND NOT TARGET Seccomp::seccomp)
  add_library(Seccomp::seccomp INTERFACE IMPORTED)
  target_link_libraries(Seccomp::seccomp INTERFACE "${Seccomp_LIBRARY}")
  target_include_directories(Seccomp::seccomp INTERFACE "${Seccomp_INCLUDE_DIR}")
endif()
