# A library of its own, for the precompiled header that LibTorch's modules need.
add_library(shardproof_training OBJECT entries.cpp module.cpp optimizer.cpp optimizer_kinds.cpp)
target_include_directories(shardproof_training PRIVATE .. ../include)
target_link_libraries(shardproof_training PRIVATE LibTorch::cpu)
target_precompile_headers(shardproof_training PRIVATE <torch/nn/module.h>)
target_sources(shardproof_library PRIVATE $<TARGET_OBJECTS:shardproof_training>)
