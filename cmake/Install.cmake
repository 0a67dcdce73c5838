# What `cmake --install` and CPack deliver. docs/installing.md describes the tree.
include(CMakePackageConfigHelpers)

option(SHARDPROOF_BUNDLE_LIBRARIES "Install copies of the small shared libraries that the binary uses" ON)

# Fixed, not GNUInstallDirs': the binary finds its companions at ../share/shardproof.
set(data share/shardproof)
set(package lib/cmake/shardproof)
set(bundled lib/shardproof)

# A search path that is rewritten on installing is padded with empty entries, and those would make
# the build's programs load libraries from the working directory.
set(search_path BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON INSTALL_RPATH)

set_target_properties(shardproof PROPERTIES EXPORT_NAME cli ${search_path} "$ORIGIN/../${bundled}")
install(TARGETS shardproof EXPORT shardproofPrograms RUNTIME_DEPENDENCY_SET libraries
        RUNTIME DESTINATION bin)
install(EXPORT shardproofPrograms NAMESPACE shardproof:: DESTINATION ${package})
if(SHARDPROOF_BUNDLE_LIBRARIES)
  # The system's C and C++ libraries stay: a copy could be older than another machine's own.
  install(RUNTIME_DEPENDENCY_SET libraries
          PRE_EXCLUDE_REGEXES "^ld-" "^lib(c|dl|m|pthread|rt)\\.so"
          POST_EXCLUDE_REGEXES "^(/usr)?/lib.*/lib(stdc\\+\\+|gcc_s)\\.so"
          LIBRARY DESTINATION ${bundled})
endif()

# In the checkout, the Python package's `reports` is a link. An installation gets the files instead.
function(install_python source folder)
  install(DIRECTORY ${source} DESTINATION "${folder}"
          REGEX "/(__pycache__|harness/python/shardproof/reports)$" EXCLUDE)
  install(DIRECTORY reports/src/ DESTINATION "${folder}/shardproof/reports"
          PATTERN __pycache__ EXCLUDE)
endfunction()
install_python(harness/python/ ${data}/python)
if(SHARDPROOF_WHEEL)
  # A second copy is the one that users import. Ranks cannot use it: with site-packages on its path,
  # the interpreter of --python would import this environment's PyTorch instead of its own.
  install_python(harness/python/shardproof "${SKBUILD_PLATLIB_DIR}")
endif()

install(DIRECTORY scenarios schema DESTINATION ${data} REGEX "/schema/tests$" EXCLUDE)
install(FILES ci/env/reports.txt DESTINATION ${data}/reports RENAME requirements.txt)
install(FILES LICENSE README.md DESTINATION share/doc/shardproof)
install(DIRECTORY docs examples DESTINATION share/doc/shardproof PATTERN __pycache__ EXCLUDE)

if(SHARDPROOF_HAS_REFERENCE)
  # LibTorch is too large to copy, so it is looked for where the build found it.
  get_filename_component(libtorch_folder "${LibTorch_CPU_LIBRARY}" DIRECTORY)
  set_target_properties(shardproof-reference PROPERTIES
    ${search_path} "${libtorch_folder};$ORIGIN/../${bundled}")
  install(TARGETS shardproof-reference RUNTIME DESTINATION bin)

  foreach(part core protocol rank)
    set_target_properties(shardproof_${part} PROPERTIES EXPORT_NAME ${part})
  endforeach()
  set_target_properties(shardproof_library PROPERTIES EXPORT_NAME shardproof)
  install(TARGETS shardproof_core shardproof_library shardproof_protocol shardproof_rank
          EXPORT shardproofLibraries ARCHIVE DESTINATION lib INCLUDES DESTINATION include)
  install(EXPORT shardproofLibraries NAMESPACE shardproof:: DESTINATION ${package})
  install(DIRECTORY impl/include/ harness/ranks/cpp/include/ DESTINATION include)
  install(FILES cmake/FindDeflate.cmake cmake/FindLibTorch.cmake cmake/FindZstd.cmake
          DESTINATION ${package})
endif()

set(built_for_cuda OFF)
if(TARGET LibTorch::cuda)
  set(built_for_cuda ON)
endif()
configure_file(cmake/shardproofConfig.cmake.in package/shardproofConfig.cmake @ONLY)
write_basic_package_version_file(package/shardproofConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES "${PROJECT_BINARY_DIR}/package/shardproofConfig.cmake"
              "${PROJECT_BINARY_DIR}/package/shardproofConfigVersion.cmake"
              cmake/ShardproofDiscover.cmake cmake/ShardproofScenarios.cmake
        DESTINATION ${package})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_SYSTEM_NAME "linux-${CMAKE_SYSTEM_PROCESSOR}")
  set(CPACK_PACKAGE_DIRECTORY "${PROJECT_BINARY_DIR}")
  include(CPack)
endif()
