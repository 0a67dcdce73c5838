# Planning and file formats. Free of LibTorch.
add_library(shardproof_core STATIC
  format/file_system.cc
  format/folder.cc
  format/index_reader.cc
  format/index_writer.cc
  format/pickle_reader.cc
  format/pickle_value.cc
  format/pickle_writer.cc
  format/save_plan.cc
  format/saved_state.cc
  format/torch_pickle.cc
  format/zip_reader.cc
  format/zip_writer.cc
  layout/box.cc
  layout/cover.cc
  layout/dtype.cc
  layout/mesh.cc
  layout/messages.cc
  layout/view.cc
  state/error.cc
  state/fill_plan.cc
  state/manifest.cc
  state/match.cc
  state/merge.cc
  state/outline.cc
  state/spread.cc)
target_include_directories(shardproof_core PUBLIC include PRIVATE .)
target_compile_features(shardproof_core PUBLIC cxx_std_20)
target_link_libraries(shardproof_core PRIVATE Deflate::deflate)

# Each of these takes many seconds to compile, so the list is kept short.
set(with_libtorch
  transport/gloo.cc
  transport/group.cc
  ops/consolidate.cc
  ops/deliver.cc
  ops/gather.cc
  ops/load.cc
  ops/local.cc
  ops/save.cc
  state/inventory.cc
  state/memory.cc
  state/sharded_tensor.cc)

# These reach tensors only through state/memory.h.
set(without_libtorch
  ops/assembly.cc
  ops/census.cc
  ops/local_fill.cc
  ops/record_reader.cc
  ops/record_writer.cc
  transport/exchange.cc
  transport/party.cc
  transport/staging.cc)

add_library(shardproof_library STATIC ${with_libtorch} ${without_libtorch})
add_library(shardproof::shardproof ALIAS shardproof_library)
set_target_properties(shardproof_library PROPERTIES OUTPUT_NAME shardproof)
target_include_directories(shardproof_library PUBLIC include PRIVATE .)
target_link_libraries(shardproof_library
  PUBLIC shardproof_core LibTorch::cpu Threads::Threads
  PRIVATE Deflate::deflate)
target_precompile_headers(shardproof_library PRIVATE <ATen/core/Tensor.h>)
set_source_files_properties(${without_libtorch} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

# ProcessGroupGloo.hpp includes Gloo's headers, which most LibTorch packages leave out.
if(NOT EXISTS "${LibTorch_INCLUDE_DIR}/gloo/context.h")
  set(gloo_stand_ins "${CMAKE_CURRENT_BINARY_DIR}/gloo_stand_ins")
  foreach(header algorithm.h common/error.h context.h rendezvous/store.h transport/device.h)
    file(CONFIGURE OUTPUT "${gloo_stand_ins}/gloo/${header}"
         CONTENT "#include \"transport/gloo_declarations.h\"\n")
  endforeach()
  target_include_directories(shardproof_library PRIVATE "${gloo_stand_ins}")
endif()

if(SHARDPROOF_BUILD_TESTS)
  add_subdirectory(tests)
endif()
