add_executable(harness_tests unit/explore_test.cpp unit/faults_test.cpp unit/model_test.cpp
                             unit/scenario_errors_test.cpp unit/verdict_test.cpp)
target_link_libraries(harness_tests PRIVATE shardproof_harness GTest::gmock_main)
target_compile_options(harness_tests PRIVATE -O0)  # Compiling them takes far longer than running them.
shardproof_compile_together(harness_tests)
gtest_discover_tests(harness_tests DISCOVERY_MODE PRE_TEST PROPERTIES LABELS unit)

add_executable(print_layouts print_layouts.cpp)
target_link_libraries(print_layouts PRIVATE shardproof_harness)

add_test(NAME scenario/bench_is_valid COMMAND shardproof list "${PROJECT_SOURCE_DIR}/scenarios/bench")
set_tests_properties(scenario/bench_is_valid PROPERTIES LABELS "scenario;bench")

if(NOT SHARDPROOF_HAS_REFERENCE)
  return()
endif()

add_executable(planted planted/planted_subject.cpp)
target_link_libraries(planted PRIVATE shardproof::rank)

foreach(name test_bench test_checkpoint_tools test_explore test_faults test_include_order
             test_independence test_input test_jobs test_launchers test_planted_bugs test_processes
             test_results test_training)
  add_pytest(end_to_end/${name} end_to_end/${name}.py PYTHON any ENVIRONMENT
             "SHARDPROOF_JUDGE=$<TARGET_FILE:shardproof_harness>"
             "SHARDPROOF_TRAINING_LOOP=$<TARGET_FILE:train_and_resume>")
endforeach()

add_subdirectory(checkpoint_tools)
add_subdirectory(docs)
add_subdirectory(doubles)
add_subdirectory(package)
add_subdirectory(python)
add_subdirectory(resume)

shardproof_add_scenarios("${PROJECT_SOURCE_DIR}/scenarios" EXCLUDE "^bench/")
