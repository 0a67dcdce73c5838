find_package(benchmark REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(pugixml REQUIRED)
find_package(Seccomp REQUIRED)
find_package(tomlplusplus REQUIRED)

# What a rank and its warden share.
add_library(shardproof_protocol STATIC
  process/child.cpp
  process/seccomp_filter.cpp
  process/socket_pair.cpp
  protocol/calls.cpp
  protocol/channel.cpp
  protocol/encoding.cpp
  values/dtype.cpp
  values/node.cpp
  values/shape.cpp
  values/text.cpp)
target_include_directories(shardproof_protocol PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
target_link_libraries(shardproof_protocol
  PUBLIC $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> PRIVATE absl::strings fmt::fmt)
shardproof_compile_together(shardproof_protocol AS protocol)

# All of the binary but its command line and the checkpoint tools. It sees neither impl/ nor LibTorch.
add_library(shardproof_harness STATIC
  bench/benchmark_runner.cpp
  bench/floors.cpp
  bench/payload.cpp
  bench/series.cpp
  checker/byte_check.cpp
  checker/checker.cpp
  checker/memory_check.cpp
  checker/training_check.cpp
  checker/value_origin.cpp
  explore/draft.cpp
  explore/random_scenario.cpp
  explore/random_state.cpp
  explore/shrink.cpp
  explore/toml_text.cpp
  faults/damage.cpp
  faults/fault_injector.cpp
  faults/file_calls.cpp
  faults/mapped_writes.cpp
  faults/short_write.cpp
  faults/stall_detector.cpp
  faults/sync_journal.cpp
  model/assemble.cpp
  model/buffers.cpp
  model/case_analysis.cpp
  model/content.cpp
  model/declare.cpp
  model/edits.cpp
  model/equality.cpp
  model/expectations.cpp
  model/gather.cpp
  model/generator.cpp
  model/history.cpp
  model/job.cpp
  model/load.cpp
  model/match.cpp
  model/merge_states.cpp
  model/model.cpp
  model/number.cpp
  model/operations.cpp
  model/region.cpp
  model/save.cpp
  model/sharding.cpp
  model/topology.cpp
  model/trained.cpp
  model/training.cpp
  model/transfer.cpp
  network/admission.cpp
  network/host_address.cpp
  network/tcp.cpp
  results/bench_table.cpp
  results/console.cpp
  results/measurement.cpp
  results/output_file.cpp
  results/provenance.cpp
  results/results_benchmark.cpp
  results/results_json.cpp
  results/results_junit.cpp
  results/summary.cpp
  scenario/controls.cpp
  scenario/grammar.cpp
  scenario/job.cpp
  scenario/known_failure.cpp
  scenario/notation.cpp
  scenario/parse_expect.cpp
  scenario/parse_fault.cpp
  scenario/parse_state.cpp
  scenario/parse_step.cpp
  scenario/parse_toml.cpp
  scenario/read_back.cpp
  scenario/scenario.cpp
  scenario/scenario_error.cpp
  scenario/shapes_from.cpp
  scenario/toml_value.cpp
  scenario/typos.cpp
  supervisor/attempt.cpp
  supervisor/case_runner.cpp
  supervisor/child_wardens.cpp
  supervisor/fork_server.cpp
  supervisor/forked_wardens.cpp
  supervisor/interrupts.cpp
  supervisor/launched_wardens.cpp
  supervisor/log_tail.cpp
  supervisor/parallel_run.cpp
  supervisor/rank_environment.cpp
  supervisor/rank_pool.cpp
  supervisor/scratch.cpp
  supervisor/selection.cpp
  supervisor/subject.cpp
  verdict/call_verdict.cpp
  verdict/judgement.cpp
  verdict/known_failures.cpp
  verdict/timeline_tracker.cpp
  warden/caller.cpp
  warden/case_driver.cpp
  warden/messages.cpp
  warden/page_cache.cpp
  warden/peak_memory.cpp
  warden/rank_client.cpp
  warden/rank_process.cpp
  warden/running_rank.cpp
  warden/stacks.cpp
  warden/state_json.cpp
  warden/warden.cpp)
target_compile_definitions(shardproof_harness PUBLIC SHARDPROOF_VERSION="${PROJECT_VERSION}")
target_link_libraries(shardproof_harness
  PUBLIC shardproof_protocol fmt::fmt
  PRIVATE benchmark::benchmark Deflate::deflate pugixml::pugixml Seccomp::seccomp Threads::Threads
          tomlplusplus::tomlplusplus)
shardproof_compile_together(shardproof_harness)

add_subdirectory(checkpoint_tools)

include(BuildName)
add_executable(shardproof
  "${build_name_source}"
  cli/bench.cpp
  cli/checkpoint_commands.cpp
  cli/declared_tree.cpp
  cli/explore.cpp
  cli/list.cpp
  cli/main.cpp
  cli/report_commands.cpp
  cli/run.cpp
  cli/session.cpp)
target_link_libraries(shardproof PRIVATE shardproof_checkpoint_tools shardproof_harness CLI11::CLI11)
shardproof_compile_together(shardproof)
add_executable(shardproof::cli ALIAS shardproof)

# The binary finds what it ships with relative to itself, here as in an installation.
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/share/shardproof")
file(CREATE_LINK "${PROJECT_SOURCE_DIR}/scenarios" "${PROJECT_BINARY_DIR}/share/shardproof/scenarios"
     SYMBOLIC)
file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/python"
     "${PROJECT_BINARY_DIR}/share/shardproof/python" SYMBOLIC)

# What a run needs, and no test.
add_custom_target(shardproof_programs)
add_dependencies(shardproof_programs shardproof)
if(SHARDPROOF_HAS_REFERENCE)
  add_subdirectory(ranks/cpp)
  add_dependencies(shardproof_programs shardproof-reference)
endif()

if(SHARDPROOF_BUILD_TESTS)
  add_subdirectory(tests)
elseif(SHARDPROOF_BUILD_DOUBLES)
  add_subdirectory(tests/doubles)
endif()
