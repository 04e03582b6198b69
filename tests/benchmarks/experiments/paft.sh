#!/usr/bin/env bash
# Trains and evaluates the default recipe with two seeds, and alpha 0, in the folder given.
# Run it again to resume. To tune the defaults, set WORDING=development.
# MODEL names another model than that of sft.toml.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${1:?give a folder for the results}"
cd "$1"

arm() {
    local name=$1 seed=$2
    shift 2
    [ -e "data-$name/manifest.json" ] ||
        perturb build-dataset corpus.jsonl --output "data-$name" --seed "$seed" --workers 1 "$@"
    perturb train "data-$name" --config "$here/sft.toml" --seed "$seed" --output "model-$name" \
        ${MODEL:+--model "$MODEL"}
    [ -e "$name.json" ] || perturb evaluate --agent "model-$name" --output "$name.json" \
        --size small --wording "${WORDING:-final}" --tasks 42 --max-new-tokens 80 --batch-size 160
}

[ -e corpus.jsonl ] || perturb sandbox --output corpus.jsonl --size small --tasks 3200
export OMP_NUM_THREADS=${OMP_NUM_THREADS:-$((($(nproc) + 1) / 2))}  # two arms share the cores
arm seed1 1 >seed1.log &
second=$!
arm seed0 0 >seed0.log
wait "$second"
arm clean 0 --alpha 0 >clean.log
perturb evaluate clean.json seed0.json seed1.json --chart paft.svg --overwrite
