add_library(shardproof_rank STATIC
  building.cpp
  calling.cpp
  floors.cpp
  gpu_watch.cpp
  gpus.cpp
  holdings.cpp
  job.cpp
  main.cpp
  raw_memory.cpp
  reporting.cpp
  stacks.cpp
  subject.cpp)
add_library(shardproof::rank ALIAS shardproof_rank)
target_include_directories(shardproof_rank PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(shardproof_rank
  PUBLIC shardproof::shardproof
  PRIVATE shardproof_protocol Deflate::deflate ${CMAKE_DL_LIBS})
shardproof_compile_together(shardproof_rank)
# So that the stack of a rank that hangs has the names of the program's functions.
target_link_options(shardproof_rank INTERFACE -rdynamic)

add_executable(shardproof-reference reference.cpp)
target_link_libraries(shardproof-reference PRIVATE shardproof::rank)
