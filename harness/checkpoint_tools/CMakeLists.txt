find_package(OpenSSL REQUIRED COMPONENTS Crypto)

# The only part of the binary that uses the reference, and only its part without LibTorch.
shardproof_sources_in(sources "${CMAKE_CURRENT_SOURCE_DIR}")
add_library(shardproof_checkpoint_tools STATIC ${sources})
target_include_directories(shardproof_checkpoint_tools PRIVATE "${PROJECT_SOURCE_DIR}/impl")
target_link_libraries(shardproof_checkpoint_tools
  PRIVATE shardproof_core shardproof_harness OpenSSL::Crypto)
shardproof_compile_together(shardproof_checkpoint_tools)
