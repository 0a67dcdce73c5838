set(sources accelerator.cpp fence.cpp)
shardproof_compile_together(shardproof_library FILES ${sources})
if(TARGET LibTorch::cuda)
  list(APPEND sources cuda.cpp)
  target_link_libraries(shardproof_library PRIVATE $<LINK_ONLY:LibTorch::cuda>)
  # For this file alone, so that the others compile as in a CPU build.
  list(TRANSFORM LibTorch_CUDA_INCLUDE_DIRS PREPEND "-isystem" OUTPUT_VARIABLE cuda_includes)
  set_source_files_properties(cuda.cpp TARGET_DIRECTORY shardproof_library PROPERTIES
    COMPILE_DEFINITIONS USE_C10D_NCCL COMPILE_OPTIONS "${cuda_includes}")
else()
  list(APPEND sources no_cuda.cpp)
endif()
target_sources(shardproof_library PRIVATE ${sources})
