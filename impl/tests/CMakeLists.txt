find_package(OpenSSL REQUIRED COMPONENTS Crypto)

add_library(shardproof_simulated_disk STATIC simulated_disk.cpp)
target_include_directories(shardproof_simulated_disk PUBLIC ..)
target_link_libraries(shardproof_simulated_disk PUBLIC shardproof_core)

add_executable(shardproof_core_tests
  chunk_table_test.cpp corpus_test.cpp delivery_test.cpp index_test.cpp layout_test.cpp
  memory_test.cpp merge_test.cpp overlap_test.cpp pickle_test.cpp planning_test.cpp record_test.cpp
  safetensors_test.cpp two_writers_test.cpp zip_test.cpp)
target_link_libraries(shardproof_core_tests PRIVATE shardproof_fuzz_targets Zstd::zstd)
set(programs shardproof_core_tests)

if(SHARDPROOF_HAS_REFERENCE)
  add_executable(shardproof_library_tests
    async_save_test.cpp checkpoint_test.cpp durability_test.cpp large_index_test.cpp
    plan_reuse_test.cpp pytorch_test.cpp relay_test.cpp reshard_test.cpp training_test.cpp
    transfer_test.cpp)
  target_link_libraries(shardproof_library_tests
    PRIVATE shardproof::shardproof nlohmann_json::nlohmann_json OpenSSL::Crypto)
  list(APPEND programs shardproof_library_tests)
endif()

foreach(tests IN LISTS programs)
  target_link_libraries(${tests}
    PRIVATE shardproof_simulated_disk Deflate::deflate GTest::gtest_main)
  target_compile_definitions(${tests} PRIVATE SHARDPROOF_TESTS_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
  target_compile_options(${tests} PRIVATE -O0)  # Compiling them takes far longer than running them.
  shardproof_compile_together(${tests})
  gtest_discover_tests(${tests} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 TEST_PREFIX impl.
                       PROPERTIES LABELS unit TIMEOUT 120)
endforeach()
