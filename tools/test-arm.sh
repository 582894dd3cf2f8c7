#!/usr/bin/env bash
# Cross-compiles the kernels for aarch64, and runs their tests under qemu-user.
set -euo pipefail
cd "$(dirname "$0")/.."
tools/install-debian.sh g++-aarch64-linux-gnu qemu-user
program=$(mktemp)
trap 'rm -f "$program"' EXIT
aarch64-linux-gnu-g++ -std=gnu++17 -O2 -Wall -Wextra -Werror -static -Isrc src/kernels/*.cpp \
  tests/kernels/standalone.cpp -o "$program"
qemu-aarch64 "$program"
