find_package(fmt REQUIRED)

# The libraries can go into a shared one, as they do into the Python bindings.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-fno-semantic-interposition)

# The folders that are free of LibTorch. Each list is compiled as one unit.
set(layout_sources
  base/error.cpp
  base/huge_page_arena.cpp
  base/prefault.cpp
  layout/box.cpp
  layout/cover.cpp
  layout/dtype.cpp
  layout/mesh.cpp
  layout/mesh_shard.cpp
  layout/overlap.cpp
  layout/view.cpp
  layout/view_list.cpp)
set(plan_sources
  plan/batching.cpp
  plan/copy_plan.cpp
  plan/delivery.cpp
  plan/manifest.cpp
  plan/match.cpp
  plan/merge.cpp
  plan/outline.cpp
  plan/replica_check.cpp
  plan/tensor_specs.cpp
  plan/tiling.cpp
  plan/tree_spec.cpp
  plan/values.cpp)
set(checkpoint_sources
  storage/file_lock.cpp
  storage/file_system.cpp
  storage/folder.cpp
  formats/pickle/pickle_reader.cpp
  formats/pickle/pickle_writer.cpp
  formats/pickle/py_value.cpp
  formats/pickle/repickle.cpp
  formats/pickle/torch_pickle.cpp
  formats/zip/compression.cpp
  formats/zip/zip_consistency.cpp
  formats/zip/zip_reader.cpp
  formats/zip/zip_writer.cpp
  formats/safetensors/json_walk.cpp
  formats/safetensors/safetensors.cpp
  formats/safetensors/weight_map.cpp
  formats/dcp/catalog.cpp
  formats/dcp/chunk_table_reader.cpp
  formats/dcp/chunk_table_writer.cpp
  formats/dcp/index_reader.cpp
  formats/dcp/index_writer.cpp
  formats/dcp/record_pattern.cpp
  checkpoint/commit.cpp
  checkpoint/index_merge.cpp
  checkpoint/raw_index.cpp
  checkpoint/record_reader.cpp
  checkpoint/saved_state.cpp
  checkpoint/tensor_reader.cpp)
set(checkpoint_plan_sources
  checkpoint/chunk_lookup.cpp
  checkpoint/copy_reader.cpp
  checkpoint/index_stream.cpp
  checkpoint/load_plan.cpp
  checkpoint/save_plan.cpp
  checkpoint/save_rounds.cpp
  checkpoint/writers.cpp)
# Only the checkpoint tools read these formats.
set(torch_file_sources
  formats/json/flatten_json.cpp
  formats/pickle/flatten.cpp
  formats/pickle/pickle_length.cpp
  formats/pickle/python_text.cpp
  formats/torch_save/torch_archive.cpp
  checkpoint/torch_file.cpp)

add_library(shardproof_core STATIC
  ${layout_sources} ${plan_sources} ${checkpoint_sources} ${checkpoint_plan_sources}
  ${torch_file_sources})
target_include_directories(shardproof_core
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> PRIVATE .)
target_compile_features(shardproof_core PUBLIC cxx_std_20)
# Only this library uses fmt. PyTorch's wheels ship the headers of another release of it, which
# would hide those of the linked release from any source that includes LibTorch.
target_link_libraries(shardproof_core
  PUBLIC absl::inlined_vector
  PRIVATE Deflate::deflate fmt::fmt Zstd::zstd $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
foreach(unit layout plan checkpoint checkpoint_plan torch_file)
  shardproof_compile_together(shardproof_core AS ${unit} FILES ${${unit}_sources})
endforeach()

if(SHARDPROOF_BUILD_TESTS)
  add_subdirectory(bench)
  add_subdirectory(fuzz)
  add_subdirectory(tests)
endif()

if(NOT SHARDPROOF_HAS_REFERENCE)
  return()
endif()

# tensor/ and ops/ share a unit, because each unit that includes LibTorch is slow to compile.
add_library(shardproof_library STATIC
  tensor/aten_conversions.cpp
  tensor/device_copies.cpp
  tensor/host_reader.cpp
  tensor/memory.cpp
  tensor/sharded_tensor.cpp
  tensor/tensor_allocator.cpp
  tensor/ties.cpp
  tensor/unpacked_state.cpp
  ops/background_write.cpp
  ops/box_fetcher.cpp
  ops/consolidate.cpp
  ops/exchange_builder.cpp
  ops/gather.cpp
  ops/load.cpp
  ops/local.cpp
  ops/local_copy.cpp
  ops/record_writer.cpp
  ops/reshard.cpp
  ops/save.cpp
  ops/save_job.cpp
  ops/send_broadcast.cpp
  ops/state_union.cpp)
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
if(Bindings_TORCH_VERSION)
  add_subdirectory(python)
endif()
