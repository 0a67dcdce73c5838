foreach(name ci_scripts gate history)
  add_python_check(reports/${name} test_${name})
endforeach()
add_python_check(reports/browser test_browser NEEDS chromedriver)
