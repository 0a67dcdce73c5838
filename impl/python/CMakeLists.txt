# The Python bindings. cmake/Bindings.cmake has found the interpreter and its PyTorch.
Python_add_library(shardproof_bindings MODULE WITH_SOABI
  native/from_python.cpp native/module.cpp native/to_python.cpp)
shardproof_compile_together(shardproof_bindings)
target_include_directories(shardproof_bindings PRIVATE ..)
# The folder with pybind11 may have other libraries' headers too, which must not hide ours.
target_compile_options(shardproof_bindings PRIVATE "-idirafter${Bindings_PYBIND11_DIR}")
target_link_libraries(shardproof_bindings PRIVATE shardproof_library "${Bindings_TORCH_PYTHON}")
target_link_options(shardproof_bindings PRIVATE LINKER:--exclude-libs,ALL)

# The build folder has the package too, as links to its sources.
set(package "${PROJECT_BINARY_DIR}/bindings/shardproof_torch")
set_target_properties(shardproof_bindings PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY "${package}" CXX_VISIBILITY_PRESET hidden
  INSTALL_RPATH_USE_LINK_PATH ON)
file(CONFIGURE OUTPUT "${package}/torch_version.txt" CONTENT "${Bindings_TORCH_VERSION}\n")

if(SHARDPROOF_BINDINGS_WHEEL)
  install(TARGETS shardproof_bindings DESTINATION shardproof_torch)
  install(FILES "${package}/torch_version.txt" DESTINATION shardproof_torch)
  return()
endif()

file(GLOB sources RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/shardproof_torch" shardproof_torch/*.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS shardproof_torch)
foreach(name IN LISTS sources)
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/shardproof_torch/${name}" "${package}/${name}"
       SYMBOLIC)
endforeach()

if(SHARDPROOF_BUILD_TESTS)
  add_subdirectory(tests)
endif()
