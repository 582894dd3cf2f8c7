#!/usr/bin/env bash
# R CMD check --as-cran on a built tarball, without the network. An error or a warning fails it.
set -euo pipefail
package=$(cd "$(dirname "$0")/.." && pwd)
check_directory=$(mktemp -d)
trap 'rm -rf "$check_directory"' EXIT
cd "$check_directory"
export _R_CHECK_CRAN_INCOMING_REMOTE_=false _R_CHECK_SYSTEM_CLOCK_=false
export _R_CHECK_FUTURE_FILE_TIMESTAMPS_=false _R_CHECK_FORCE_SUGGESTS_=false
# Debug symbols would be most of the installed size. R may strip them; a package may not.
export _R_SHLIB_STRIP_=true R_STRIP_SHARED_LIB='strip -S'
R CMD build "$package"
R CMD check --as-cran --no-manual "$@" rankfold_*.tar.gz
! grep -E '^Status:.*(ERROR|WARNING)' rankfold.Rcheck/00check.log
