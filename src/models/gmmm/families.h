#ifndef RANKFOLD_MODELS_GMMM_FAMILIES_H
#define RANKFOLD_MODELS_GMMM_FAMILIES_H

// The likelihood of a column under each distribution family, given the principal components of the
// other columns. The sum over the columns is a pseudo-likelihood: it does not depend on how the
// components are distributed, so a linear mixture of skewed sources is Gaussian.

#include <vector>

#include "support/armadillo.h"

namespace rankfold::gmmm {

enum class Family { gaussian, lognormal, counts, ordinal };

// Returns the log probability of each column of `x` (rows) under each family (columns), less
// Schwarz's penalty, or -infinity where `is_candidate` is 0. The components are those of the
// columns on the link scales of their `current` families. NaN is missing. Uses LAPACK.
arma::mat compute_family_likelihoods(const arma::mat& x, const std::vector<Family>& current,
                                     const arma::umat& is_candidate);

}  // namespace rankfold::gmmm

#endif
