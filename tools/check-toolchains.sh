#!/usr/bin/env bash
# Runs tools/check.sh on the system's R and on conda-forge's newest, each with GCC and with clang.
# Needs micromamba. conda-forge's R packages lag behind its R, so they are built from CRAN.
set -euo pipefail
cd "$(dirname "$0")/.."
current=$PWD/.cache/r-current
export R_MAKEVARS_USER=$PWD/.cache/Makevars

tools/install-debian.sh clang
if [ ! -x "$current/bin/R" ]; then
  micromamba create -y -q -p "$current" -c conda-forge r-base clangxx libuv pkg-config zlib
fi
on_current() { micromamba run -p "$current" env -u R_LIBS "$@"; }
printf '%sFLAGS = -O0\n' C CXX CXX17 CXX20 >"$R_MAKEVARS_USER"
on_current Rscript tools/install-r-packages.R "$current/lib/R/library"

# conda-forge's default flags name a processor and a linker path, which the check would blame on the package.
for compiler in g++ clang++; do
  printf 'CXX17 = %s\nCPPFLAGS =\nCXX17FLAGS = -O2 -Wall -pedantic\n' "$compiler" >"$R_MAKEVARS_USER"
  tools/check.sh
  on_current tools/check.sh
done
