find_package(benchmark REQUIRED)

add_executable(planning_benchmark planning.cpp)
target_include_directories(planning_benchmark PRIVATE ..)
target_link_libraries(planning_benchmark PRIVATE shardproof_core benchmark::benchmark_main)
add_test(NAME unit/planning_benchmark_runs
         COMMAND planning_benchmark "--benchmark_filter=ranks:4/")
set_tests_properties(unit/planning_benchmark_runs PROPERTIES
  LABELS unit PASS_REGULAR_EXPRESSION "load/ranks:4/.*heap_bytes")
