#ifndef RANKFOLD_TENSOR_TUCKER_H
#define RANKFOLD_TENSOR_TUCKER_H

// The Tucker model: a small core, multiplied along each mode by a factor matrix.

#include "tensor/dense.h"

namespace rankfold {

// A tensor that owns its values, in column-major order.
struct Tensor {
  Dimensions dimensions;
  arma::mat values;  // of any shape
};

struct Tucker {
  Tensor core;
  Factors factors;
};

// The mode-n product with the transpose of `matrix`: `mode` gets one level per column.
Tensor compute_mode_product(const Tensor& tensor, Index mode, const arma::mat& matrix);
// The mode-n unfolding, with one row per level of `mode`, and its inverse.
arma::mat unfold_tensor(const Tensor& tensor, Index mode);
Tensor fold_tensor(const arma::mat& unfolding, Dimensions dimensions, Index mode);

Tensor expand_tucker(const Tucker& model);
// Evaluates the model at `positions`, which is 1-based with one column per mode.
void evaluate_cells(const Tucker& model, Panel<const int> positions, double* out);

// The tensor-times-matrix chain (TTMc): data without NaN, contracted with the factors of all modes
// but one. Dense data is read twice per sweep if the modes are taken in order.
class Projector {
 public:
  explicit Projector(const Cells& data) : data_(data) {}
  // Returns the unfolding along `mode`.
  arma::mat project(const Factors& factors, Index mode);

 private:
  [[nodiscard]] arma::mat project_sparse(const Factors& factors, Index mode) const;

  const Cells& data_;
  Tensor cached_contraction_;  // the data, contracted with `cached_factor_` along the last mode
  arma::mat cached_factor_;
};

}  // namespace rankfold

#endif
