#ifndef RANKFOLD_TENSOR_LAYOUT_H
#define RANKFOLD_TENSOR_LAYOUT_H

// The memory layout of cells.

#include <algorithm>

#include "support/threads.h"
#include "tensor/kruskal.h"

namespace rankfold {

// Contiguous matrices of equal shape. Unfolding and folding transpose each of them.
struct MatrixStack {
  Index rows = 0;
  Index columns = 0;
  Index cells = 0;
};

template <typename Value>
void transpose_stack(const Value* source, const MatrixStack& stack, Value* target) {
  constexpr Index kTile = 32;
  if (stack.cells == 0) return;
  const bool is_identity = stack.rows == 1 || stack.columns == 1;
  const Index rows = is_identity ? stack.cells : stack.rows;
  const Index columns = is_identity ? 1 : stack.columns;
  // A task writes whole columns of the result, which are rows of the source.
  const Index task_size = kTile * divide_ceil(Index{1} << 11, columns);
  parallel_ranges(stack.cells / columns, task_size, 8 * static_cast<double>(stack.cells),
                  [&](Index first, Index count) {
                    if (is_identity) std::copy_n(source + first, count, target + first);
                    for (Index start = 0; !is_identity && start < columns; start += kTile) {
                      const Value* matrix = source + first / rows * rows * columns;
                      for (Index output_column = first, row = first % rows;
                           output_column < first + count; ++output_column) {
                        for (Index column = start; column < std::min(start + kTile, columns);
                             ++column) {
                          target[output_column * columns + column] = matrix[row + column * rows];
                        }
                        if (++row < rows) continue;
                        row = 0;
                        matrix += rows * columns;
                      }
                    }
                  });
}

// Converts column-major linear indices to subscripts. Both are 1-based.
inline void compute_cell_positions(const double* cells, const Dimensions& dimensions,
                                   Panel<int> out) {
  for (Index row = 0; row < out.rows; ++row) {
    Index remainder = static_cast<Index>(cells[row]) - 1;
    for (Index mode = 0; mode < out.columns; remainder /= dimensions[mode++]) {
      out.column(mode)[row] = static_cast<int>(remainder % dimensions[mode]) + 1;
    }
  }
}

// Whether `cell` strictly follows `cell - 1` in column-major order.
inline bool is_after_previous(Panel<const int> positions, Index cell) {
  for (Index mode = positions.columns; cell > 0 && mode-- > 0;) {
    const int* levels = positions.column(mode);
    if (levels[cell] != levels[cell - 1]) return levels[cell] > levels[cell - 1];
  }
  return cell == 0;
}

inline bool is_in_array_order(Panel<const int> positions, const Dimensions& dimensions) {
  for (Index cell = 0; cell < positions.rows; ++cell) {
    for (Index mode = 0; mode < positions.columns; ++mode) {
      const int level = positions.column(mode)[cell];
      if (level < 1 || static_cast<Index>(level) > dimensions[mode]) return false;
    }
    if (!is_after_previous(positions, cell)) return false;
  }
  return true;
}

}  // namespace rankfold

#endif
