add_library(shardproof_fuzz_targets STATIC targets.cpp)
target_include_directories(shardproof_fuzz_targets PUBLIC ..)
target_link_libraries(shardproof_fuzz_targets PRIVATE shardproof_simulated_disk Deflate::deflate)

# ci/fuzz builds these, with a compiler that has libFuzzer.
foreach(target json pickle safetensors table torch zip)
  add_executable(fuzz_${target} EXCLUDE_FROM_ALL entry.cpp)
  target_compile_definitions(fuzz_${target} PRIVATE SHARDPROOF_FUZZ_TARGET=${target})
  target_link_libraries(fuzz_${target} PRIVATE shardproof_fuzz_targets)
  target_link_options(fuzz_${target} PRIVATE -fsanitize=fuzzer)
endforeach()
