# shardproof_add_scenarios(FOLDER [EXCLUDE regex])
#
# Makes each .toml file under FOLDER a test named scenario/<its path>, labelled `scenario` and with
# its folder's name. Files are found each time that ctest starts, so a new one needs no CMake run.
# EXCLUDE is matched against the path within FOLDER.
function(shardproof_add_scenarios folder)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" EXCLUDE "")
  cmake_path(ABSOLUTE_PATH folder NORMALIZE)
  string(MD5 id "${folder}")
  set(script "${CMAKE_CURRENT_BINARY_DIR}/scenarios-${id}.cmake")
  file(GENERATE OUTPUT "${script}" CONTENT "
set(binary [==[$<TARGET_FILE:shardproof>]==])
set(folder [==[${folder}]==])
set(exclude [==[${ARG_EXCLUDE}]==])
include([==[${CMAKE_CURRENT_FUNCTION_LIST_DIR}/ShardproofDiscover.cmake]==])
")
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES "${script}")
endfunction()
