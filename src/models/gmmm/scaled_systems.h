#ifndef RANKFOLD_MODELS_GMMM_SCALED_SYSTEMS_H
#define RANKFOLD_MODELS_GMMM_SCALED_SYSTEMS_H

// The normal equations of a mode whose blocks are all pooled. Each row's matrix is the prior
// precision plus a multiple of one Gram matrix per block, so no per-row factorization is needed.

#include "models/gmmm/covariance.h"

namespace rankfold::gmmm {

struct ScaledGram {
  arma::uvec columns;  // the mode's columns that `gram` covers
  arma::mat gram;
  arma::vec scales;  // for each of the mode's rows; 0 where the block lacks it
};

// The sum of `terms` for each of `rows`, as packed matrices of dimension `order`.
arma::mat build_packed_grams(const std::vector<ScaledGram>& terms, const arma::uvec& rows,
                             Index order);

struct ScaledSystems {
  std::vector<ColumnId> ids;
  std::vector<ScaledGram> terms;
  arma::mat prior;  // the prior precision; empty for the identity

  // Moves `means` towards the solutions, and returns a covariance whose ELBO is at least that of
  // `previous`. Both are exact for one block. `groups` are the sets of rows with the same blocks.
  Covariance solve(const arma::mat& right_side, const std::vector<arma::uvec>& groups,
                   const Covariance* previous, arma::mat& means) const;
};

}  // namespace rankfold::gmmm

#endif
