add_executable(planning_benchmark meter.cpp planning.cpp)
target_include_directories(planning_benchmark PRIVATE ..)
target_link_libraries(planning_benchmark PRIVATE shardproof_core)

# The simulation fails if it strays from the library's rounds. The second size has a chunk table.
add_test(NAME unit/planning_benchmark_on_a_mesh COMMAND planning_benchmark mesh 5 100)
add_test(NAME unit/planning_benchmark_by_key COMMAND planning_benchmark irregular 37 2000)
set_tests_properties(unit/planning_benchmark_on_a_mesh unit/planning_benchmark_by_key
                     PROPERTIES LABELS unit)
