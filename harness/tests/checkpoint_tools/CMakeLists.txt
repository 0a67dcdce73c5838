add_pytest(checkpoint_tools/Folders test_folders.py PYTHON any)
add_pytest(checkpoint_tools/Libraries test_libraries.py PYTHON libraries)
add_pytest(checkpoint_tools/TorchFiles test_torch_files.py PYTHON libraries)

add_executable(folder_digests_test folder_digests_test.cpp)
target_link_libraries(folder_digests_test
  PRIVATE shardproof_checkpoint_tools shardproof_harness GTest::gtest_main)
target_compile_definitions(folder_digests_test PRIVATE SHARDPROOF_ROOT="${PROJECT_SOURCE_DIR}")
target_compile_options(folder_digests_test PRIVATE -O0)
gtest_discover_tests(folder_digests_test DISCOVERY_MODE PRE_TEST PROPERTIES LABELS unit)
