#ifndef RANKFOLD_SOLVERS_UNIMODAL_H
#define RANKFOLD_SOLVERS_UNIMODAL_H

// Unimodal regression: the weighted least-squares fit by a sequence that increases, then decreases.

#include "tensor/products.h"

namespace rankfold {

// Every fitted value is at least `lower_bound`. `weights` must be positive.
arma::vec fit_unimodal_regression(const arma::vec& values, const arma::vec& weights,
                                  double lower_bound);

}  // namespace rankfold

#endif
