add_pytest(schema/matches_the_parser test_schema.py PYTHON checks)
