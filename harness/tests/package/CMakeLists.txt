# What the wheel adds. ci/try_install tests the wheel itself.
add_pytest(package/api test_testing_api.py PYTHON any)
add_pytest(package/defaults test_defaults.py PYTHON any)
add_pytest(package/init test_init.py PYTHON pytorch)
add_pytest(package/plugin test_plugin.py PYTHON any)
add_pytest(package/recognition test_recognition.py PYTHON any)
add_pytest(package/system_packages test_system_packages.py PYTHON any NEEDS cmake)
