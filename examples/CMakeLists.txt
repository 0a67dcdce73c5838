add_subdirectory(cpp)

# It gets layouts right, and the harness finds what it forgets: tied weights come back untied.
set(gather "${PROJECT_SOURCE_DIR}/scenarios/gather")
add_test(NAME example/cpp_passes
         COMMAND shardproof run --subject $<TARGET_FILE:naive_gather> --no-skips
                 "${gather}/memory_forms.toml" "${gather}/subgroup.toml")
add_test(NAME example/cpp_is_caught
         COMMAND shardproof run --subject $<TARGET_FILE:naive_gather> "${gather}/tied.toml")
set_tests_properties(example/cpp_is_caught PROPERTIES
                     PASS_REGULAR_EXPRESSION "expected it tied to embed")
set_tests_properties(example/cpp_passes example/cpp_is_caught PROPERTIES LABELS example)

add_executable(train_and_resume training/train_and_resume.cpp)
target_link_libraries(train_and_resume PRIVATE shardproof::shardproof)
target_compile_options(train_and_resume PRIVATE -O0)  # Compiling takes far longer than running.
