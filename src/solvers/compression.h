#ifndef RANKFOLD_SOLVERS_COMPRESSION_H
#define RANKFOLD_SOLVERS_COMPRESSION_H

// The truncated higher-order SVD. Main thread only.

#include <optional>

#include "tensor/dense.h"

namespace rankfold {

// The leading singular vectors along one mode of a matrix, by subspace iteration from a fixed seed.
arma::mat compute_mode_vectors(const Cells& matrix, Index mode, Index count);

struct CompressedTensor {
  Factors bases;
  arma::mat core;  // in array order
};

// Imputes missing cells and winsorizes outliers: each cell becomes the value of `model` plus its
// residual, clipped and weighted by `rule`, whose loss is `Loss::imputed`.
struct ImputationModel {
  Factors model;
  CellRule rule;
  // Required for cells with weights: a column per mode, whose outer product is the square root of
  // a rank-1 approximation of the weights. The result is multiplied by that root, and the residuals
  // by the weights relative to the approximation.
  Factors weight_roots = {};
};

// Contracts `mode` of `matrix` with `vectors`.
arma::mat project_matrix(const Cells& matrix, Index mode, const arma::mat& vectors,
                         const std::optional<ImputationModel>& imputation);

// Projects each mode onto its basis. An empty basis is replaced by the mode's `sizes[mode]` leading
// singular vectors.
CompressedTensor compress_tensor(const DenseCells& data, Factors bases, const Dimensions& sizes,
                                 const std::optional<ImputationModel>& imputation = {});

}  // namespace rankfold

#endif
