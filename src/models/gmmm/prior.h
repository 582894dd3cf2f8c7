#ifndef RANKFOLD_MODELS_GMMM_PRIOR_H
#define RANKFOLD_MODELS_GMMM_PRIOR_H

#include "models/gmmm/state.h"

namespace rankfold::gmmm {

// Rescales a mode's columns to maximize the ELBO, compensating in the weights, and then fits a
// shared mode's prior correlation. `means` and `covariance` are the mode's new posterior, which is
// not yet in `state`.
void update_prior(const Problem& problem, const ModeColumns& columns, State& state,
                  arma::mat& means, Covariance& covariance);

}  // namespace rankfold::gmmm

#endif
