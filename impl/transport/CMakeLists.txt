set(sources collective.cpp connect.cpp deadline.cpp exchange.cpp group.cpp nccl_setup.cpp
            peer_monitor.cpp)
target_sources(shardproof_library PRIVATE ${sources})
shardproof_compile_together(shardproof_library FILES ${sources})

# ProcessGroupGloo.hpp includes Gloo's headers, which most LibTorch packages leave out.
if(NOT EXISTS "${LibTorch_INCLUDE_DIR}/gloo/context.h")
  set(gloo_stand_ins "${CMAKE_CURRENT_BINARY_DIR}/gloo_stand_ins")
  foreach(header algorithm.h common/error.h context.h rendezvous/store.h transport/device.h)
    file(CONFIGURE OUTPUT "${gloo_stand_ins}/gloo/${header}"
         CONTENT "#include \"transport/gloo_declarations.h\"\n")
  endforeach()
  target_include_directories(shardproof_library PRIVATE "${gloo_stand_ins}")
endif()
