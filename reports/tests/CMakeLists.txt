foreach(name ci_scripts gate history program_cases)
  add_pytest(reports/${name} test_${name}.py PYTHON checks)
endforeach()
add_pytest(reports/browser test_browser.py PYTHON checks NEEDS chromedriver)
