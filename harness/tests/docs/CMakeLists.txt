foreach(name Commands Help Links Scenarios)
  add_python_check(docs/${name} test_docs.${name})
endforeach()
