find_package(benchmark REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(pugixml REQUIRED)
find_package(Seccomp REQUIRED)
find_package(tomlplusplus REQUIRED)

# What a rank and its warden share.
shardproof_sources_in(sources process protocol values)
add_library(shardproof_protocol STATIC ${sources})
target_include_directories(shardproof_protocol PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
target_link_libraries(shardproof_protocol
  PUBLIC $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> PRIVATE absl::strings fmt::fmt)
shardproof_compile_together(shardproof_protocol AS protocol)

# All of the binary but its command line and the checkpoint tools. It sees neither impl/ nor LibTorch.
shardproof_sources_in(sources bench checker explore faults model network repro results scenario
                      supervisor verdict warden)
add_library(shardproof_harness STATIC ${sources})
target_compile_definitions(shardproof_harness PUBLIC SHARDPROOF_VERSION="${PROJECT_VERSION}")
target_link_libraries(shardproof_harness
  PUBLIC shardproof_protocol fmt::fmt
  PRIVATE benchmark::benchmark Deflate::deflate pugixml::pugixml Seccomp::seccomp Threads::Threads
          tomlplusplus::tomlplusplus)
shardproof_compile_together(shardproof_harness)

add_subdirectory(checkpoint_tools)

# It compares checkpoints through the tools, whose header shows no type of the reference.
shardproof_sources_in(sources resume)
add_library(shardproof_resume STATIC ${sources})
target_link_libraries(shardproof_resume PUBLIC shardproof_harness PRIVATE shardproof_checkpoint_tools)
shardproof_compile_together(shardproof_resume)

include(BuildName)
shardproof_sources_in(sources cli)
add_executable(shardproof "${build_name_source}" ${sources})
target_link_libraries(shardproof PRIVATE shardproof_checkpoint_tools shardproof_resume CLI11::CLI11)
shardproof_compile_together(shardproof)
add_executable(shardproof::cli ALIAS shardproof)

# The binary finds what it ships with relative to itself, here as in an installation.
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/share/shardproof")
file(CREATE_LINK "${PROJECT_SOURCE_DIR}/scenarios" "${PROJECT_BINARY_DIR}/share/shardproof/scenarios"
     SYMBOLIC)
file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/python"
     "${PROJECT_BINARY_DIR}/share/shardproof/python" SYMBOLIC)

# What a run needs, and no test.
add_custom_target(shardproof_programs)
add_dependencies(shardproof_programs shardproof)
if(SHARDPROOF_HAS_REFERENCE)
  add_subdirectory(ranks/cpp)
  add_dependencies(shardproof_programs shardproof-reference)
endif()

if(SHARDPROOF_BUILD_TESTS)
  add_subdirectory(tests)
elseif(SHARDPROOF_BUILD_DOUBLES)
  add_subdirectory(tests/doubles)
endif()
