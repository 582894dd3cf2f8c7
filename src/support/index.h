#ifndef RANKFOLD_SUPPORT_INDEX_H
#define RANKFOLD_SUPPORT_INDEX_H

namespace rankfold {

// Armadillo's 64-bit `uword`, declared here so that the kernels do not depend on Armadillo.
using Index = unsigned long long;

constexpr Index divide_ceil(Index count, Index size) { return (count + size - 1) / size; }

// A symmetric matrix is packed as its lower triangle, row by row.
constexpr Index get_packed_size(Index order) { return order * (order + 1) / 2; }
constexpr Index get_packed_index(Index row, Index column) {
  return row >= column ? get_packed_size(row) + column : get_packed_size(column) + row;
}

}  // namespace rankfold

#endif
