# Run by ctest for shardproof_add_scenarios, with `binary`, `folder`, `prefix`, `exclude` and
# `arguments` set.

string(REGEX REPLACE "([][*?])" "[\\1]" literal_folder "${folder}")
file(GLOB_RECURSE files FOLLOW_SYMLINKS RELATIVE "${folder}" "${literal_folder}/*.toml")
list(FILTER files EXCLUDE REGEX "(^|/)(\\.|pyproject\\.toml$)")
if(exclude)
  list(FILTER files EXCLUDE REGEX "${exclude}")
endif()

foreach(file IN LISTS files)
  string(REGEX REPLACE "\\.toml$" "" name "${prefix}/${file}")
  get_filename_component(topic "${folder}/${file}" DIRECTORY)
  get_filename_component(topic "${topic}" NAME)
  add_test("${name}" "${binary}" run "${folder}/${file}" ${arguments})
  set_tests_properties("${name}" PROPERTIES LABELS "scenario;${topic}" SKIP_RETURN_CODE 77)
endforeach()
