add_executable(doubles
  device.cpp memory.cpp planted.cpp stand_in.cpp streams.cpp strict_backend.cpp subject.cpp)
target_link_libraries(doubles PRIVATE shardproof::rank shardproof_protocol)
shardproof_compile_together(doubles)
target_compile_options(doubles PRIVATE -O0)  # Compiling takes far longer than running.

# The harness holds the reference to more than other subjects, such as the kind of each error. It
# takes the program beside itself for the reference, so a copy of it goes beside the doubles.
set(bin "${CMAKE_CURRENT_BINARY_DIR}/bin")
set_target_properties(doubles PROPERTIES OUTPUT_NAME shardproof-reference
                                         RUNTIME_OUTPUT_DIRECTORY "${bin}")
add_custom_command(OUTPUT "${bin}/shardproof" DEPENDS shardproof
                   COMMAND "${CMAKE_COMMAND}" -E copy $<TARGET_FILE:shardproof> "${bin}/shardproof")
add_custom_target(shardproof_on_doubles ALL DEPENDS doubles "${bin}/shardproof")
file(CREATE_LINK "${PROJECT_BINARY_DIR}/share" "${CMAKE_CURRENT_BINARY_DIR}/share" SYMBOLIC)

if(NOT SHARDPROOF_BUILD_TESTS)
  return()
endif()

file(GLOB topics RELATIVE "${PROJECT_SOURCE_DIR}/scenarios"
     "${PROJECT_SOURCE_DIR}/scenarios/*/")
list(REMOVE_ITEM topics bench training upgrade)  # The stand-in device cannot train.
set(nccl_topics ${topics})
set(gloo_topics ${topics})
list(REMOVE_ITEM gloo_topics faults)  # Slow, and under Gloo they take the same path as on the CPU.
foreach(backend nccl gloo)
  foreach(topic IN LISTS ${backend}_topics)
    add_test(NAME "doubles/${backend}/${topic}"
             COMMAND "${bin}/shardproof" run "${PROJECT_SOURCE_DIR}/scenarios/${topic}"
                     --device cuda --backend ${backend} --no-skips)
    set_tests_properties("doubles/${backend}/${topic}" PROPERTIES LABELS doubles)
  endforeach()
  add_test(NAME "doubles/${backend}/explore"
           COMMAND "${bin}/shardproof" explore --cases 100 --seed 7 --device cuda --backend ${backend})
  set_tests_properties("doubles/${backend}/explore" PROPERTIES LABELS doubles)
endforeach()

set(on_doubles PYTHON any ENVIRONMENT
    "SHARDPROOF_BINARY=${bin}/shardproof" "SHARDPROOF_PLANTED=$<TARGET_FILE:doubles>")
add_pytest(doubles/Bench test_gpu_bench.py ${on_doubles})
add_pytest(doubles/GpuFailures test_gpu_failures.py ${on_doubles})
add_pytest(doubles/PlantedBugs test_doubles.py ${on_doubles})
add_pytest(doubles/Ranks test_gpu_ranks.py ${on_doubles})
add_pytest(doubles/python_gpus test_python_gpus.py PYTHON pytorch)
