# add_pytest(NAME FILE PYTHON kind [SELECT expression] [LABEL label] [NEEDS program]
#            [ENVIRONMENT NAME=VALUE...])
#
# Registers a pytest file of the current folder as one ctest test.
#
#   PYTHON       the kind of interpreter that runs it; run_pytest.sh lists the kinds
#   SELECT       runs only the tests that match this expression of `pytest -k`
#   LABEL        the ctest label, by default the part of NAME before its first slash
#   NEEDS        a program that must be on PATH
#   ENVIRONMENT  more variables, or other values for SHARDPROOF_BINARY and SHARDPROOF_PLANTED
#
# The test is skipped if the interpreter or the program is missing.
function(add_pytest name file)
  cmake_parse_arguments(PARSE_ARGV 2 ARG "" "PYTHON;SELECT;LABEL;NEEDS" "ENVIRONMENT")
  if(NOT ARG_LABEL)
    string(REGEX REPLACE "/.*" "" ARG_LABEL "${name}")
  endif()
  if(NOT ARG_NEEDS)
    set(ARG_NEEDS sh)
  endif()
  set(selection)
  if(ARG_SELECT)
    set(selection -k "${ARG_SELECT}")
  endif()
  add_test(NAME "${name}" WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
           COMMAND sh "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/run_pytest.sh" ${ARG_PYTHON} ${ARG_NEEDS}
                   "${file}" ${selection})
  set(environment "SHARDPROOF_BINARY=$<TARGET_FILE:shardproof>"
                  "SHARDPROOF_PLANTED=$<TARGET_FILE:planted>" ${ARG_ENVIRONMENT})
  set_tests_properties("${name}" PROPERTIES
    COST 1  # They are the longest, so ctest starts them first and no core is idle at the end.
    LABELS "${ARG_LABEL}" SKIP_RETURN_CODE 77 ENVIRONMENT "${environment}")
endfunction()
