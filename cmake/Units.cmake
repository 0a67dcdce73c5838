# Most of a source file's compile time goes to headers and templates that its neighbours use too.
# So the files of a folder are compiled as one unit, and their private names must differ.

option(SHARDPROOF_UNITS "Compile the files of a folder together" ON)

# shardproof_sources_in(VARIABLE FOLDER...)
# Lists the source files of those folders. The build notices a new file by itself.
function(shardproof_sources_in variable)
  list(TRANSFORM ARGN APPEND "/*.cpp" OUTPUT_VARIABLE patterns)
  file(GLOB files ${patterns})
  # With the glob's own CONFIGURE_DEPENDS, Ninja would never say that there is nothing to do.
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  set(${variable} ${files} PARENT_SCOPE)
endfunction()

# shardproof_compile_together(TARGET [AS name] [FILES file...])
# Puts each file, by default all of the target's, into the unit of its folder or into the named one.
function(shardproof_compile_together target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" AS FILES)
  if(NOT arg_FILES)
    get_target_property(arg_FILES ${target} SOURCES)
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${SHARDPROOF_UNITS} UNITY_BUILD_MODE GROUP)
  foreach(file IN LISTS arg_FILES)
    cmake_path(ABSOLUTE_PATH file)
    cmake_path(GET file PARENT_PATH folder)
    cmake_path(GET folder FILENAME unit)
    if(arg_AS)
      set(unit ${arg_AS})
    endif()
    set_source_files_properties("${file}" TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${unit})
  endforeach()
endfunction()
