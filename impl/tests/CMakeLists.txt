find_package(nlohmann_json REQUIRED)

add_executable(shardproof_core_tests
  index_test.cpp layout_test.cpp pickle_test.cpp planning_test.cpp zip_test.cpp)
target_link_libraries(shardproof_core_tests PRIVATE shardproof_core)

add_executable(shardproof_library_tests
  async_save_test.cpp checkpoint_test.cpp pytorch_test.cpp simulated_disk.cpp transfer_test.cpp)
target_link_libraries(shardproof_library_tests
  PRIVATE shardproof::shardproof nlohmann_json::nlohmann_json)
target_compile_definitions(shardproof_library_tests PRIVATE
  SHARDPROOF_TESTS_DIR="${CMAKE_CURRENT_SOURCE_DIR}" SHARDPROOF_CMAKE="${CMAKE_COMMAND}")

foreach(tests shardproof_core_tests shardproof_library_tests)
  target_include_directories(${tests} PRIVATE ..)
  target_link_libraries(${tests} PRIVATE Deflate::deflate GTest::gtest_main)
  target_compile_options(${tests} PRIVATE -O0)  # Compiling them takes far longer than running them.
  gtest_discover_tests(${tests} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 TEST_PREFIX impl.
                       PROPERTIES LABELS unit TIMEOUT 120)
endforeach()
