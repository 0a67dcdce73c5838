# A project of its own that tests its code with shardproof. Copy this folder to start one.
cmake_minimum_required(VERSION 3.25)
project(naive_gather LANGUAGES CXX)
enable_testing()

set(SHARDPROOF_GIT "" CACHE STRING "Build shardproof from this git URL instead of finding it")
if(SHARDPROOF_GIT)
  include(FetchContent)
  FetchContent_Declare(shardproof GIT_REPOSITORY "${SHARDPROOF_GIT}" GIT_TAG main)
  FetchContent_MakeAvailable(shardproof)
elseif(NOT TARGET shardproof::rank)
  find_package(shardproof 0.1 REQUIRED COMPONENTS library)
endif()

add_executable(naive_gather naive_gather.cpp)
target_link_libraries(naive_gather PRIVATE shardproof::rank)

shardproof_add_scenarios(scenarios SUBJECT naive_gather PREFIX naive_gather ARGS --no-skips)
