#!/usr/bin/env bash
# Usage: tools/sanitize.sh address|thread. Runs the tests under GCC's AddressSanitizer and UBSan,
# or the threaded ones under ThreadSanitizer.
set -euo pipefail
cd "$(dirname "$0")/.."
library=$(mktemp -d)
trap 'rm -rf "$library"' EXIT

if [ "$1" = address ]; then
  flags="-fsanitize=address,undefined"
  runtime="$(g++ -print-file-name=libasan.so) $(g++ -print-file-name=libstdc++.so)"
  filter=""
else
  flags="-fsanitize=thread"
  runtime=$(g++ -print-file-name=libtsan.so)
  filter="threads"
fi
printf 'CXX17 = g++ %s\nCXX17FLAGS = -O1 -g1 -fno-omit-frame-pointer\n' "$flags" >"$library/Makevars"
R_MAKEVARS_USER=$library/Makevars R CMD INSTALL --preclean --clean --no-test-load -l "$library" .

# R's launcher is a shell script, which must not run under the sanitizer. R frees nothing at exit,
# and the BLAS's threads are not instrumented.
R_LIBS=$library:${R_LIBS:-} ASAN_OPTIONS=detect_leaks=0 TSAN_OPTIONS=halt_on_error=1 \
  UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 \
  OPENBLAS_NUM_THREADS=1 R CMD setarch -R env LD_PRELOAD="$runtime" "$(R RHOME)/bin/exec/R" \
  --no-echo --no-restore -e 'Sys.setenv(LD_PRELOAD = if ("'"$1"'" == "address") Sys.getenv("LD_PRELOAD") else "")' \
  -e 'source("tools/run-tests.R")' --args $filter
