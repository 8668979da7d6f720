#!/bin/sh
# Install the programs that slabfit is measured against, into benchmarks/.peers or $SLABFIT_PEERS.
# Needs python3 and one of micromamba, mamba and conda. Running it again completes a broken-off installation.
set -eu

peers=${SLABFIT_PEERS:-$(cd "$(dirname "$0")" && pwd)/.peers}
conda=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "Install micromamba, mamba or conda first: the R packages come from conda-forge." >&2
    exit 1
}

r_environment() {
    prefix=$peers/$1
    shift
    if [ -d "$prefix/conda-meta" ]; then action=install; else action=create; fi
    "$conda" "$action" --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
        "libblas=*=*openblas" "$@"
}

mkdir -p "$peers"
r_environment r r-susier=0.14.2 r-rfast r-mgcv r-coloc=5.2.3
r_environment glmnet r-glmnet=5.0 r-survival

python3 -m venv "$peers/sushie"
"$peers/sushie/bin/pip" install --quiet sushie

echo "The peers are in $peers."
