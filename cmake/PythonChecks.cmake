# add_python_check(LABEL/NAME UNITTEST [NEEDS program])
#
# A unittest of the current folder that needs the packages of ci/env/checks.txt. ci/test names an
# interpreter with them in SHARDPROOF_TEST_REPORTS_PYTHON; without that, or the program, it is skipped.
function(add_python_check name unittest)
  cmake_parse_arguments(PARSE_ARGV 2 ARG "" "NEEDS" "")
  string(REGEX REPLACE "/.*" "" label "${name}")
  add_test(NAME "${name}" WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}" COMMAND sh -c [[
    export SHARDPROOF_REPORTS_PYTHON="$SHARDPROOF_TEST_REPORTS_PYTHON"
    [ "$SHARDPROOF_REPORTS_PYTHON" ] && command -v "${2:-sh}" >/dev/null || exit 77
    exec "$SHARDPROOF_REPORTS_PYTHON" -B -m unittest -v "$1"]] sh "${unittest}" ${ARG_NEEDS})
  set_tests_properties("${name}" PROPERTIES LABELS "${label}" SKIP_RETURN_CODE 77 ENVIRONMENT
    "SHARDPROOF_BINARY=$<TARGET_FILE:shardproof>;SHARDPROOF_PLANTED=$<TARGET_FILE:planted>")
endfunction()
