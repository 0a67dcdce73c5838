add_pytest(docs/Commands test_commands.py PYTHON checks)
add_pytest(docs/Help test_help.py PYTHON checks)
add_pytest(docs/Links test_links.py PYTHON checks)
add_pytest(docs/Scenarios test_shown_scenarios.py PYTHON checks)
