#ifndef RANKFOLD_SOLVERS_SCATTER_H
#define RANKFOLD_SOLVERS_SCATTER_H

// Robust location and scatter: Rousseeuw's minimum covariance determinant (MCD), with deterministic
// starts.

#include "support/armadillo.h"

namespace rankfold {

struct Scatter {
  arma::rowvec centre;
  arma::mat precision;
  double log_determinant = 0;  // of the precision

  // The squared Mahalanobis distance of each row.
  [[nodiscard]] arma::vec compute_squared_distances(const arma::mat& points) const;
};

// `points` has one row per point. `error_covariance`, their measurement error, is added to every
// covariance estimate. Uses LAPACK.
Scatter estimate_mcd_scatter(const arma::mat& points, const arma::mat& error_covariance);

}  // namespace rankfold

#endif
