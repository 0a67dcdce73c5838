set(without_libtorch deadline.cpp exchange.cpp lifelines.cpp party.cpp staging.cpp)
target_sources(shardproof_library PRIVATE connect.cpp group.cpp ${without_libtorch})
set_source_files_properties(${without_libtorch} TARGET_DIRECTORY shardproof_library
                            PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

# ProcessGroupGloo.hpp includes Gloo's headers, which most LibTorch packages leave out.
if(NOT EXISTS "${LibTorch_INCLUDE_DIR}/gloo/context.h")
  set(gloo_stand_ins "${CMAKE_CURRENT_BINARY_DIR}/gloo_stand_ins")
  foreach(header algorithm.h common/error.h context.h rendezvous/store.h transport/device.h)
    file(CONFIGURE OUTPUT "${gloo_stand_ins}/gloo/${header}"
         CONTENT "#include \"transport/gloo_declarations.h\"\n")
  endforeach()
  target_include_directories(shardproof_library PRIVATE "${gloo_stand_ins}")
endif()
