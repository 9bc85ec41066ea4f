#!/bin/sh
# dist_train.sh CONFIG PROCESSES [arguments of train.py]
# For several nodes, set NNODES, NODE_RANK and MASTER_ADDR on every node.
set -eu
config=$1
num_processes=$2
shift 2
exec "$(dirname "$0")/torchrun.sh" "$num_processes" train.py "$config" "$@"
