#!/usr/bin/env bash
# Trains on BFCL's scenarios with the default recipe and with alpha 0, and plays the held-out ones.
# Needs `pip install --no-deps bfcl-eval`, as its pins clash with ours. Run it again to resume.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${1:?give a folder for the results}"
cd "$1"
export PYTHONPATH="$here${PYTHONPATH:+:$PYTHONPATH}"

arm() {
    local name=$1
    shift
    [ -e "data-$name/manifest.json" ] || perturb build-dataset train.jsonl --output "data-$name" \
        --copies 2 --test-size 0 --workers 1 "$@"
    perturb train "data-$name" --config "$here/sft.toml" --steps 150 --batch-size 1 \
        --output "model-$name"
    [ -e "$name.json" ] || perturb evaluate --agent "model-$name" --environment bfcl:environment \
        --conditions clean,transient_failure,deprecate_tool,fatal_error --tasks 40 \
        --max-new-tokens 96 --output "$name.json"
}

[ -e train.jsonl ] || python "$here/bfcl.py" train.jsonl
export OMP_NUM_THREADS=${OMP_NUM_THREADS:-$((($(nproc) + 1) / 2))}  # two arms share the cores
arm clean --alpha 0 >clean.log &
second=$!
arm default >default.log
wait "$second"
perturb evaluate clean.json default.json
