# shardproof_add_scenarios(FOLDER [SUBJECT subject] [PYTHON interpreter] [PREFIX name]
#                          [EXCLUDE regex] [ARGS argument...])
#
# Makes each .toml file under FOLDER a test named PREFIX/<its path>, labelled `scenario` and with
# its folder's name. Files are found each time that ctest starts, so a new one needs no CMake run.
# docs/installing.md describes the arguments.
function(shardproof_add_scenarios folder)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "EXCLUDE;PREFIX;PYTHON;SUBJECT" ARGS)
  if(ARG_UNPARSED_ARGUMENTS OR ARG_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "shardproof_add_scenarios: \"${ARG_UNPARSED_ARGUMENTS}${ARG_KEYWORDS_MISSING_VALUES}\" "
                        "is not one of SUBJECT, PYTHON, PREFIX, EXCLUDE and ARGS with its value")
  endif()
  cmake_path(ABSOLUTE_PATH folder NORMALIZE)
  if(NOT IS_DIRECTORY "${folder}")
    message(FATAL_ERROR "shardproof_add_scenarios: there is no folder ${folder}")
  endif()
  if(NOT ARG_PREFIX)
    set(ARG_PREFIX scenario)
  endif()

  if(ARG_SUBJECT MATCHES "^(reference|pytorch)$")
    list(APPEND ARG_ARGS --subject ${ARG_SUBJECT})
  elseif(ARG_SUBJECT MATCHES "/|\\.py$")
    cmake_path(ABSOLUTE_PATH ARG_SUBJECT NORMALIZE)
    list(APPEND ARG_ARGS --subject "${ARG_SUBJECT}")
  elseif(ARG_SUBJECT)
    list(APPEND ARG_ARGS --subject "$<TARGET_FILE:${ARG_SUBJECT}>")
  endif()
  if(ARG_PYTHON)
    list(APPEND ARG_ARGS --python "${ARG_PYTHON}")
  endif()

  string(MD5 id "${ARGV}")
  set(stem "${CMAKE_CURRENT_BINARY_DIR}/scenarios-${id}")
  get_property(has_many_configurations GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
  if(has_many_configurations)
    file(WRITE "${stem}.cmake" "include(\"${stem}-\${CTEST_CONFIGURATION_TYPE}.cmake\")")
  endif()
  file(GENERATE OUTPUT "${stem}$<$<BOOL:${has_many_configurations}>:-$<CONFIG>>.cmake" CONTENT "
set(binary [==[$<TARGET_FILE:shardproof::cli>]==])
set(folder [==[${folder}]==])
set(prefix [==[${ARG_PREFIX}]==])
set(exclude [==[${ARG_EXCLUDE}]==])
set(arguments [==[${ARG_ARGS}]==])
include([==[${CMAKE_CURRENT_FUNCTION_LIST_DIR}/ShardproofDiscover.cmake]==])
")
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES "${stem}.cmake")
endfunction()
