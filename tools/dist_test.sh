#!/bin/sh
# dist_test.sh CONFIG CHECKPOINT PROCESSES [arguments of test.py]
set -eu
config=$1
checkpoint=$2
num_processes=$3
shift 3
exec "$(dirname "$0")/torchrun.sh" "$num_processes" test.py "$config" "$checkpoint" "$@"
