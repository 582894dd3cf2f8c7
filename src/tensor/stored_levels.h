#ifndef RANKFOLD_TENSOR_STORED_LEVELS_H
#define RANKFOLD_TENSOR_STORED_LEVELS_H

// Operations by level on the stored cells of a sparse tensor, which need no sorted copy.

#include <cmath>

#include "tensor/sparse.h"

namespace rankfold {

// For each level of `mode`, the sum of its values that are not NaN. Null values are all 1.
inline arma::vec sum_stored_by_level(const StoredCells& cells, Index mode, Index level_count) {
  arma::vec sums(level_count, arma::fill::zeros);
  const int* levels = cells.positions.column(mode);
  for (Index cell = 0; cell < cells.positions.rows; ++cell) {
    const double value = cells.values == nullptr ? 1 : cells.values[cell];
    if (!std::isnan(value)) sums[levels[cell] - 1] += value;
  }
  return sums;
}

// Copies each cell to the new levels of `mode` that `targets` lists for its own. Both are 1-based.
inline void copy_stored_levels(const StoredCells& cells, Index mode,
                               const std::vector<std::vector<int>>& targets, Panel<int> positions,
                               double* values) {
  Index copy = 0;
  for (Index cell = 0; cell < cells.positions.rows; ++cell) {
    for (const int level : targets[cells.positions.column(mode)[cell]]) {
      for (Index other = 0; other < positions.columns; ++other)
        positions.column(other)[copy] = other == mode ? level : cells.positions.column(other)[cell];
      values[copy++] = cells.values[cell];
    }
  }
}

}  // namespace rankfold

#endif
