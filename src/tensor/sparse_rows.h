#ifndef RANKFOLD_TENSOR_SPARSE_ROWS_H
#define RANKFOLD_TENSOR_SPARSE_ROWS_H

// Row-wise accumulation over the stored cells, shared by both passes over a sparse tensor.

#include "support/threads.h"
#include "tensor/sparse.h"

namespace rankfold {

constexpr Index kStripRows = 32;

template <typename Scalar>
Index pad_to_cache_lines(Index width) {
  return kCacheLineOf<Scalar> * divide_ceil(width, kCacheLineOf<Scalar>);
}

// Copies `rows` to the row-major `table`, with a stride of `width`.
template <typename Scalar>
void copy_rows(Input rows, Scalar* table, Index width) {
  for (Index column = 0; column < rows.columns; ++column) {
    for (Index row = 0; row < rows.rows; ++row)
      table[row * width + column] = convert_value<Scalar>(rows.column(column)[row]);
  }
}

// Row-major copies of the features of all modes except `skipped_mode`, padded to cache lines. The
// methods take `count` sorted cells from `first` on, each as the product of its rows.
template <typename Scalar>
class Tables {
 public:
  using Source =
      std::function<void(Index mode, Index first, Index count, Scalar* table, Index width)>;

  Tables(const SparseCells::Sorted& cells, const Dimensions& dimensions, Index skipped_mode,
         Index columns, const Source& source)
      : width_(pad_to_cache_lines<Scalar>(columns)) {
    memory_.reserve(dimensions.size());
    for (Index mode = 0; mode < dimensions.size() && columns > 0; ++mode) {
      if (mode == skipped_mode) continue;
      const Index size = dimensions[mode] * width_;
      Scalar* table = memory_.emplace_back(size, arma::fill::none).memptr();
      parallel_ranges(dimensions[mode], 2 * kStripRows, 20 * static_cast<double>(size),
                      [&](Index first, Index count) {
                        std::fill_n(table + first * width_, count * width_, Scalar{0});
                        source(mode, first, count, table + first * width_, width_);
                      });
      indices_.push_back(cells.indices[tables_.size()].data());
      tables_.push_back(table);
    }
  }

  [[nodiscard]] Index width() const { return width_; }
  void compute_dots(Index first, Index count, const Scalar* row, double* out) const {
    kernels_.gather_dot(create_gather(first, count), row, out);
  }
  void add_weighted_rows(Index first, Index count, const double* coefficients, double scale,
                         double* out) const {
    kernels_.gather_sum(create_gather(first, count), coefficients, scale, out);
  }

 private:
  [[nodiscard]] Gather<Scalar> create_gather(Index first, Index count) const {
    return {tables_.data(), indices_.data(), tables_.size(), width_, first, count};
  }

  const ProductKernels<Scalar>& kernels_ = get_kernels().get_products<Scalar>();
  Index width_;
  std::vector<arma::Col<Scalar>> memory_;
  std::vector<const Scalar*> tables_;
  std::vector<const int*> indices_;
};

template <typename Scalar>
Tables<Scalar> create_factor_tables(const SparseCells::Sorted& cells, const Dimensions& dimensions,
                                    Index skipped_mode, const Factors& factors, Index columns) {
  return {cells, dimensions, skipped_mode, columns,
          [&](Index mode, Index first, Index count, Scalar* table, Index width) {
            copy_rows(as_input(factors[mode]).row_range(first, count), table, width);
          }};
}

// Consecutive rows, the range of their cells assigned to one task, and their row-major sums.
struct Strip {
  Index task = 0;
  Index first_row = 0;
  Index rows = 0;
  std::vector<Index> bounds;  // the offset of each row's first cell, then the end offset
  arma::mat right_sides;
  arma::mat grams;
};

// How the rows are partitioned into strips and tasks.
struct StripLayout {
  Index height = kStripRows;
  Index max_task_count = 64;

  [[nodiscard]] Index count_tasks(const SparseCells::Sorted& cells) const {
    return std::clamp<Index>(cells.values.size() / 4096, 1, max_task_count);
  }
};

// Calls `fill` on each strip, and returns `width` sums per row: `right_side_count` right-hand
// sides, then the packed Gram matrix.
arma::mat sum_rows(const SparseCells::Sorted& cells, StripLayout layout, Index right_side_count,
                   Index width, Index cell_cost, const std::function<void(Strip&)>& fill);

}  // namespace rankfold

#endif
