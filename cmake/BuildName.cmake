# Sets `build_name_source` to a file that defines harness::build_name. It is written again after
# each commit, by this file run as a script, and nothing else is compiled again.

if(CMAKE_SCRIPT_MODE_FILE)
  if(EXISTS "${source}/.git")
    execute_process(COMMAND git -C "${source}" rev-parse --verify --short=12 HEAD
                    OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  endif()
  if(commit)
    string(PREPEND traits "commit ${commit}, ")
  endif()
  file(WRITE "${output}" "namespace harness {\nconst char* build_name() { return \"${traits}\"; }\n}\n")
  return()
endif()

block(PROPAGATE build_name_source)
  set(traits "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}, $<IF:$<CONFIG:>,no build type,$<CONFIG>>, ")
  if(TARGET LibTorch::cuda)
    string(APPEND traits "LibTorch ${LibTorch_VERSION} with CUDA")
  elseif(SHARDPROOF_HAS_REFERENCE)
    string(APPEND traits "LibTorch ${LibTorch_VERSION}")
  else()
    string(APPEND traits "no LibTorch")
  endif()

  execute_process(COMMAND git rev-parse --git-path logs/HEAD WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
                  OUTPUT_VARIABLE log OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  cmake_path(ABSOLUTE_PATH log BASE_DIRECTORY "${PROJECT_SOURCE_DIR}")
  if(NOT EXISTS "${log}" OR IS_DIRECTORY "${log}")
    set(log "")
  endif()

  set(build_name_source "${CMAKE_CURRENT_BINARY_DIR}/build_name.cpp")
  add_custom_command(OUTPUT "${build_name_source}" DEPENDS ${log} VERBATIM
    COMMAND "${CMAKE_COMMAND}" "-Dsource=${PROJECT_SOURCE_DIR}" "-Dtraits=${traits}"
            "-Doutput=${build_name_source}" -P "${CMAKE_CURRENT_LIST_FILE}")
endblock()
