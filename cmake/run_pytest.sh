#!/bin/sh
# run_pytest.sh KIND PROGRAM PYTEST_ARGUMENT...: the command of each test that add_pytest registers.
# It exits with 77, which ctest counts as a skip, if PROGRAM or the interpreter of that KIND is
# missing. ci/test installs the interpreters, and names them in the variables below.
set -eu

case $1 in
  pytorch) python=${SHARDPROOF_TEST_PYTHON:-} ;;
  old_pytorch) python=${SHARDPROOF_TEST_OLD_PYTHON:-} ;;
  libraries) python=${SHARDPROOF_TEST_LIBRARIES_PYTHON:-} ;; # PyTorch and ci/env/libraries.txt.
  bindings) python=${SHARDPROOF_TEST_BINDINGS_PYTHON:-} ;;   # PyTorch and shardproof_torch.
  checks) # It has the packages of ci/env/reports.txt and ci/env/checks.txt.
    python=${SHARDPROOF_TEST_REPORTS_PYTHON:-}
    export SHARDPROOF_REPORTS_PYTHON="$python"
    ;;
  any)
    python=${SHARDPROOF_TEST_PYTHON:-}
    if [ -z "$python" ] && python3 -B -c 'import pytest' 2>/dev/null; then python=python3; fi
    ;;
  *) echo "unknown kind of interpreter: $1" && exit 2 ;;
esac
[ -n "$python" ] || { echo "skipped: no '$1' interpreter is named; ci/test names one" && exit 77; }
command -v "$2" >/dev/null || { echo "skipped: there is no $2" && exit 77; }
shift 2

# pytest prunes its usual temporary folder, which all its runs share, and ctest starts many at once.
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
trap 'exit 1' INT TERM
# With a fixed hash seed a failure can be repeated, and a run needs only one fork server.
export PYTHONHASHSEED=0
PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 "$python" -B -m pytest --basetemp "$folder/t" "$@"
