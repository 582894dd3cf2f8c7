#ifndef RANKFOLD_SOLVERS_CONDITIONAL_MEAN_H
#define RANKFOLD_SOLVERS_CONDITIONAL_MEAN_H

#include "support/armadillo.h"

namespace rankfold {

// Replaces the NaN entries of each column of `points` by their means given its other entries, under
// a centred normal distribution whose precision is proportional to I - factor factor'.
void impute_conditional_means(arma::mat& points, const arma::mat& factor);

}  // namespace rankfold

#endif
