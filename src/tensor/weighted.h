#ifndef RANKFOLD_TENSOR_WEIGHTED_H
#define RANKFOLD_TENSOR_WEIGHTED_H

// Passes over a matrix whose cell weights persist between passes.

#include <array>

#include "tensor/cells.h"

namespace rankfold {

// The row or column factor.
struct WeightedSide {
  Input moments;  // `rank` means and their packed second moments
  const arma::vec& precisions;
};

// The normal equations of the rows (`mode` 0) or columns (`mode` 1), given the other side's
// moments. The `residual_sums()` of the result are the weighted sums of squared values.
RowSystems accumulate_weighted_systems(const arma::mat& values, const arma::mat& weights,
                                       Index mode, const std::array<WeightedSide, 2>& sides,
                                       Index rank);

struct OutlierPrior {
  std::array<arma::vec, 2> odds;  // a cell's odds are its row's times its column's
  double scale = 1;
};

struct CellClassification {
  std::array<arma::vec, 2> outliers;  // the expected number in each row, and in each column
  arma::vec log_likelihood_bounds;    // for each level of one mode
  double cauchy_weight_sum = 0;       // see `Kernels::classify_outliers`
};

// Receives a tile's residuals and outlier probabilities: see `MixtureTile`. `slice` is below
// kMaxSliceCount, and concurrent calls never share a slice or a row.
using ClassificationCallback = std::function<void(Index slice, const Region& tile, Input residuals,
                                                  Input outlier_probabilities)>;

// Classifies every cell by its leave-one-out residual, and updates `weights`.
CellClassification classify_cells(const arma::mat& values, arma::mat& weights,
                                  const std::array<WeightedSide, 2>& sides, Index rank,
                                  const OutlierPrior& prior, Index mode,
                                  const ClassificationCallback& callback = nullptr);

}  // namespace rankfold

#endif
