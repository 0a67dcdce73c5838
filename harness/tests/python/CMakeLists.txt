# Tests that need an interpreter with PyTorch. ci/test names one in SHARDPROOF_TEST_PYTHON, and an
# old release's in SHARDPROOF_TEST_OLD_PYTHON; a test whose interpreter is not named is skipped.
set(programs
    "SHARDPROOF_BINARY=$<TARGET_FILE:shardproof>"
    "SHARDPROOF_REFERENCE=$<TARGET_FILE:shardproof-reference>"
    "SHARDPROOF_PRINT_LAYOUTS=$<TARGET_FILE:print_layouts>")

function(add_python_test name interpreter unittest_name)
  add_test(NAME "${name}"
           COMMAND sh -c "[ \"\$${interpreter}\" ] || exit 77
                          exec \"\$${interpreter}\" -B -m unittest -v ${unittest_name}"
           WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  set_tests_properties("${name}" PROPERTIES
    LABELS pytorch SKIP_RETURN_CODE 77 ENVIRONMENT "${programs};${ARGN}")
endfunction()

# Each runs on the interpreter that it tests.
foreach(name environments examples faults planted_bugs protocol release_table shard_arithmetic)
  add_python_test("python/${name}" SHARDPROOF_TEST_PYTHON "test_${name}")
endforeach()
add_python_test(python/broken_code SHARDPROOF_TEST_PYTHON test_verdicts.BrokenCode)
add_python_test(python/sound_code SHARDPROOF_TEST_PYTHON test_verdicts.SoundCode)
add_python_test(python/learning_rate SHARDPROOF_TEST_PYTHON test_learning_rate.PresentRelease)
add_python_test(python/old/learning_rate SHARDPROOF_TEST_OLD_PYTHON test_learning_rate.OldRelease)
add_python_test(python/training SHARDPROOF_TEST_PYTHON test_training.PlantedLosses)
add_python_test(python/old/training SHARDPROOF_TEST_OLD_PYTHON test_training.OldRelease)
add_python_test(python/old/protocol SHARDPROOF_TEST_OLD_PYTHON test_protocol.PythonRank)

file(GLOB folders LIST_DIRECTORIES true "${PROJECT_SOURCE_DIR}/scenarios/*")
foreach(folder IN LISTS folders)
  cmake_path(GET folder FILENAME topic)
  if(IS_DIRECTORY "${folder}" AND NOT topic MATCHES "^(bench|gpu)$")
    add_python_test("pytorch/${topic}" SHARDPROOF_TEST_PYTHON test_scenarios
                    "SHARDPROOF_TOPIC=${topic}")
  endif()
endforeach()
