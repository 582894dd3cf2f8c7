#ifndef RANKFOLD_TENSOR_PRODUCTS_H
#define RANKFOLD_TENSOR_PRODUCTS_H

// Matrix products on the SIMD kernels. They do not use the BLAS, so worker threads may call them.
// Work is partitioned by shape alone, so results do not depend on the thread count.

#include <functional>

#include "kernels/kernels.h"
#include "support/armadillo.h"

namespace rankfold {

inline Input as_input(const arma::mat& x) { return {x.memptr(), x.n_rows, x.n_cols, x.n_rows}; }
template <typename Scalar>
Panel<Scalar> as_output(arma::Mat<Scalar>& x) {
  return {x.memptr(), x.n_rows, x.n_cols, x.n_rows};
}

// A matrix in single precision, whose columns start on cache lines.
class SingleMatrix {
 public:
  SingleMatrix() = default;
  SingleMatrix(Index rows, Index columns);  // of zeros
  explicit SingleMatrix(Input x);

  [[nodiscard]] Panel<float> view() { return as_output(memory_).row_range(0, rows_); }
  [[nodiscard]] Panel<const float> view() const {
    return {memory_.memptr(), rows_, memory_.n_cols, memory_.n_rows};
  }

 private:
  Index rows_ = 0;
  arma::fmat memory_;
};

struct Region {
  Index row = 0;
  Index column = 0;
  Index rows = 0;
  Index columns = 0;
};

// A matrix that is read by tiles: directly, or through `reader` if it is not stored as doubles.
struct MatrixView {
  Input doubles;  // the shape is valid even with a `reader`
  std::function<void(Index row, Index column, Output tile)> reader;

  [[nodiscard]] Input read(const Region& tile, arma::vec& buffer) const;
};

// The side of a matrix that a contraction keeps: x f keeps the rows, and x' f the columns.
enum class Side { rows, columns };

// Reading a cell from memory takes about as long as this many multiply-adds.
constexpr Index kReadCost = 6;
constexpr Index kMaxSliceCount = 32;
constexpr Index kTileCells = 6144;

// Partitions `x` into slices for the threads. `task` adds a slice's contribution to its output
// argument, which has one row per row or column of the slice. `extra_cost` is the task's
// multiply-adds per cell in addition to the contraction.
void contract_slices(Input x, Side side, Output out, Index extra_cost,
                     const std::function<void(Index slice, const Region&, Output)>& task);
// Visits `region` in cache-sized tiles.
void for_each_tile(const Region& region, Side side,
                   const std::function<void(const Region&)>& visit);
// Adds the contribution of `tile` to `out`, the result of the enclosing `slice`.
template <typename Scalar>
void contract_tile(Panel<const Scalar> values, const Region& tile, const Region& slice, Side side,
                   Panel<const Scalar> operand, Panel<Scalar> out) {
  const ProductKernels<Scalar>& kernels = get_kernels().get_products<Scalar>();
  if (side == Side::rows) {
    kernels.multiply(values, operand.row_range(tile.column, tile.columns),
                     out.row_range(tile.row - slice.row, tile.rows), Product::add);
  } else {
    kernels.multiply_transposed(values, operand.row_range(tile.row, tile.rows),
                                out.row_range(tile.column - slice.column, tile.columns));
  }
}

void contract(const MatrixView& x, Side side, Input operand, Output out);
void contract_singles(Panel<const float> x, Side side, const SingleMatrix& operand, Output out);
arma::mat compute_product(const arma::mat& x, const arma::mat& f);                // x f
arma::mat compute_cross_product(const arma::mat& x, const arma::mat& f);          // x' f
void compute_outer_products(const arma::mat& x, const arma::mat& f, Output out);  // x f'
double compute_inner_product(const arma::mat& a, const arma::mat& b);             // sum(a * b)
arma::vec compute_quadratic_forms(const arma::mat& x, const arma::mat& matrix);   // of each row
// sum(log(x)), with one logarithm per eight values. Requires values between 1e-30 and 1e30.
double sum_logs(const arma::mat& x);

}  // namespace rankfold

#endif
