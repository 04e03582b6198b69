#!/usr/bin/env bash
# Checks training on a GPU. Any arguments go to gpu.py, such as `--shape 7b --rows 32`.
# It builds short rows in .gpu/data, unless you have built your own logs there.
# For a machine with no network, run `gpu.sh pack 3.12` (its Python) here first, and copy the
# checkout with .gpu/. That machine needs torch, transformers, accelerate, pyarrow and pandas.
set -euo pipefail
cd "$(dirname "$0")/../.."

if [ ! -e .gpu/data/manifest.json ]; then
    mkdir -p .gpu
    perturb sandbox --output .gpu/corpus.jsonl --size small --tasks 1200 --overwrite
    perturb build-dataset .gpu/corpus.jsonl --output .gpu/data
fi
if [ "${1:-}" = pack ]; then
    exec python3 -m pip download --quiet --no-deps --only-binary :all: --dest .gpu/wheels \
        --python-version "${2:?give the Python of the other machine}" \
        --platform manylinux2014_x86_64 --platform manylinux_2_28_x86_64 \
        'trl>=1.20,<2' peft 'datasets==4.8.*' dill multiprocess msgspec orjson jsonschema-rs \
        lazy-loader tomli-w ijson backports-zstd phonenumberslite python-stdnum \
        'snowballstemmer<3' cloudpickle click
fi
site=$(mktemp -d)
trap 'rm -rf "$site"' EXIT
for wheel in .gpu/wheels/*.whl; do
    [ ! -e "$wheel" ] || python3 -m zipfile -e "$wheel" "$site"
done
PYTHONPATH="$PWD/.dev:$site" python3 -m tests.benchmarks.gpu .gpu/data "$@"
