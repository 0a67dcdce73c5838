# Planning and file formats. Free of LibTorch.
add_library(shardproof_core STATIC
  format/commit.cpp
  format/compression.cpp
  format/discovery.cpp
  format/file_lock.cpp
  format/file_system.cpp
  format/folder.cpp
  format/index_merge.cpp
  format/index_reader.cpp
  format/index_writer.cpp
  format/json_walk.cpp
  format/opaque.cpp
  format/pickle_reader.cpp
  format/pickle_value.cpp
  format/pickle_writer.cpp
  format/record_reader.cpp
  format/safetensors.cpp
  format/save_plan.cpp
  format/saved_state.cpp
  format/tensor_reader.cpp
  format/torch_pickle.cpp
  format/zip_audit.cpp
  format/zip_reader.cpp
  format/zip_writer.cpp
  layout/box.cpp
  layout/cover.cpp
  layout/dtype.cpp
  layout/mesh.cpp
  layout/messages.cpp
  layout/overlap.cpp
  layout/view.cpp
  state/error.cpp
  state/fill_plan.cpp
  state/huge_pages.cpp
  state/manifest.cpp
  state/match.cpp
  state/merge.cpp
  state/outline.cpp
  state/page_faults.cpp
  state/spread.cpp
  state/tensor_specs.cpp)
target_include_directories(shardproof_core
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> PRIVATE .)
target_compile_features(shardproof_core PUBLIC cxx_std_20)
target_link_libraries(shardproof_core
  PRIVATE Deflate::deflate Zstd::zstd $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
shardproof_compile_together(shardproof_core)

if(SHARDPROOF_BUILD_TESTS)
  add_subdirectory(bench)
  add_subdirectory(fuzz)
  add_subdirectory(tests)
endif()

if(NOT SHARDPROOF_HAS_REFERENCE)
  return()
endif()

add_library(shardproof_library STATIC
  ops/assembly.cpp
  ops/background_write.cpp
  ops/census.cpp
  ops/consolidate.cpp
  ops/deliver.cpp
  ops/gather.cpp
  ops/load.cpp
  ops/local.cpp
  ops/local_fill.cpp
  ops/record_writer.cpp
  ops/save.cpp
  ops/save_job.cpp
  state/inventory.cpp
  state/memory.cpp
  state/new_tensors.cpp
  state/sharded_tensor.cpp)
add_library(shardproof::shardproof ALIAS shardproof_library)
set_target_properties(shardproof_library PROPERTIES OUTPUT_NAME shardproof)
target_include_directories(shardproof_library
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> PRIVATE .)
target_link_libraries(shardproof_library
  PUBLIC shardproof_core LibTorch::cpu Threads::Threads
  PRIVATE Deflate::deflate)
shardproof_compile_together(shardproof_library AS ops)

add_subdirectory(device)
add_subdirectory(training)
add_subdirectory(transport)
