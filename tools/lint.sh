#!/usr/bin/env bash
# lintr, clang-format, the compiler's warnings and clang-tidy, each as errors. Needs the package
# installed, for lintr to know its functions.
set -euo pipefail
cd "$(dirname "$0")/.."

Rscript -e '
  library(testthat)
  for (file in c(Sys.glob("tests/testthat/helper-*.R"), "bench/common.R")) source(file)
  lints <- do.call(c, lapply(c("R", "tests", "vignettes", "bench", "tools"), function(directory) {
    lintr::lint_dir(directory, pattern = "[.]R(md)?$", exclusions = list("RcppExports.R"))
  }))
  for (lint in lints) print(lint)
  quit(status = length(lints) > 0)'

tools/cpp-files.sh | xargs clang-format --dry-run --Werror

read -ra flags < <(Rscript -e '
  headers <- vapply(c("Rcpp", "RcppArmadillo"), function(name) system.file("include", package = name), "")
  cat("-std=gnu++17 -Isrc", paste("-isystem", c(R.home("include"), headers)), "\n")')
each_unit() {
  ls src/units/*.cpp src/kernels/*.cpp tests/kernels/*.cpp | xargs -P "${JOBS:-2}" -I '{}' "$@"
}
# The optimizer's warnings come from CI's build: see .ci/Makevars.
each_unit g++ "${flags[@]}" -Wall -Wextra -Wpedantic -Werror -fsyntax-only '{}'
each_unit clang-tidy --quiet --config-file=.clang-tidy '{}' -- "${flags[@]}" -Wall -Wextra \
  2> >(grep -v 'warnings generated' >&2)
