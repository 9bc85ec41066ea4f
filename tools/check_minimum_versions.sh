#!/bin/sh
# Test the installation without extras, with every requirement at its lower bound, in a new environment.
set -eu
cd "$(dirname "$0")/.."
temporary_directory=$(mktemp -d)
trap 'rm -rf "$temporary_directory"' EXIT
"${PYTHON:-python3}" -m venv "$temporary_directory"
sed 's/>=/==/' requirements/runtime.txt > "$temporary_directory/minimum.txt"
"$temporary_directory/bin/pip" install --quiet --disable-pip-version-check --no-compile \
    -r "$temporary_directory/minimum.txt" hypothesis pytest pytest-timeout pytest-xdist
PYTHONPATH="$PWD/projects" "$temporary_directory/bin/pytest" -q -p no:cacheprovider \
    tests/media tests/inference/test_backends.py tests/cli/test_detect_inputs.py \
    tests/monitoring/test_live.py -k "not rtsp"
