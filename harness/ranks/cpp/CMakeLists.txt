add_library(shardproof_rank STATIC
  building.cpp
  calling.cpp
  holdings.cpp
  main.cpp
  raw_memory.cpp
  reporting.cpp
  subject.cpp)
add_library(shardproof::rank ALIAS shardproof_rank)
target_include_directories(shardproof_rank PUBLIC include)
target_link_libraries(shardproof_rank
  PUBLIC shardproof::shardproof
  PRIVATE shardproof_protocol Deflate::deflate)
target_precompile_headers(shardproof_rank PRIVATE <ATen/core/Tensor.h> <nlohmann/json.hpp>)

add_executable(shardproof-reference reference.cpp)
target_link_libraries(shardproof-reference PRIVATE shardproof::rank)
