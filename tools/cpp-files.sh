#!/usr/bin/env bash
# Lists the C++ files that are not generated.
find src tests -name '*.h' -o -name '*.cpp' ! -name RcppExports.cpp | sort
