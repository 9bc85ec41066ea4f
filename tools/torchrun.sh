#!/bin/sh
# Shared by dist_train.sh and dist_test.sh: torchrun.sh PROCESSES SCRIPT [arguments]
set -eu
num_processes=$1
script=$2
shift 2
exec "${PYTHON:-python}" -m torch.distributed.run --nproc-per-node="$num_processes" \
    --nnodes="${NNODES:-1}" --node-rank="${NODE_RANK:-0}" \
    --master-addr="${MASTER_ADDR:-127.0.0.1}" --master-port="${PORT:-29500}" \
    "$(dirname "$0")/$script" --launcher pytorch "$@"
