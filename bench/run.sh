#!/usr/bin/env bash
# Usage: bench/run.sh [SCRIPT ...]. Installs the peers, and runs the benchmarks (all, by default) on
# OpenBLAS and two threads. Each script's tables go to output/.
set -euo pipefail
cd "$(dirname "$0")/.."
export R_LIBS=$PWD/.cache/library:$PWD/.cache/peers${R_LIBS:+:$R_LIBS} OPENBLAS_NUM_THREADS=2
mkdir -p .cache/peers output

tools/install-debian.sh libopenblas0-pthread r-cran-ranger r-cran-igraph r-cran-data.table r-cran-future.apply r-cran-rcppeigen r-cran-irlba
Rscript tools/install-r-packages.R .cache/peers rTensor rsvd rpca r.jive GFA cmfrec softImpute pls cellWise solitude nycflights13 RcppML
export RANKFOLD_PYTHON=${RANKFOLD_PYTHON:-$PWD/.cache/tensorly/bin/python}
if [ ! -x "$RANKFOLD_PYTHON" ]; then
  micromamba create -y -q -p .cache/tensorly -c conda-forge tensorly 'libblas=*=*openblas'
fi

scripts=(real-jobs cp-sweeps cp-answers cp-validation cliffs toolbox rpmtf-real rpmtf-speed rpmtf-paper gmmm-real gmmm-speech gmmm-movielens gmmm-images gmmm-speed tables exports on-disk scaling memory)
for script in "${@:-${scripts[@]}}"; do
  if [ "$script" = memory ]; then allocator=(MALLOC_MMAP_THRESHOLD_=65536); else allocator=(); fi
  env "${allocator[@]}" Rscript "bench/$script.R" | tee "output/$script.md"
done
