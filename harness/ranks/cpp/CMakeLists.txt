add_library(shardproof_rank STATIC
  floors.cpp
  fork_server.cpp
  gpu_monitor.cpp
  gpus.cpp
  job.cpp
  main.cpp
  operations.cpp
  raw_memory.cpp
  stacks.cpp
  state_builder.cpp
  state_report.cpp
  state_store.cpp
  subject.cpp)
add_library(shardproof::rank ALIAS shardproof_rank)
target_include_directories(shardproof_rank PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(shardproof_rank
  PUBLIC shardproof::shardproof
  PRIVATE shardproof_protocol absl::symbolize Deflate::deflate ${CMAKE_DL_LIBS})
shardproof_compile_together(shardproof_rank)

add_executable(shardproof-reference reference.cpp)
target_link_libraries(shardproof-reference PRIVATE shardproof::rank)
