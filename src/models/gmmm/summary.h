#ifndef RANKFOLD_MODELS_GMMM_SUMMARY_H
#define RANKFOLD_MODELS_GMMM_SUMMARY_H

// The summaries of a state that a fit stores besides its means.

#include "models/gmmm/fit.h"

namespace rankfold::gmmm {

// Refits the effects and the noise of `state` without any component.
State fit_null_model(const Problem& problem, State state, const Options& options);
// The fraction of each block's deviance that the components explain, relative to a model of its
// effects alone.
arma::vec compute_explained_fractions(const Problem& problem, const State& state,
                                      const Options& options);
// For each mode, the components' covariance averaged over rows. Rows are weighted by their
// information, as they are when new rows are scored.
Factors compute_mean_covariances(const Problem& problem, const State& state);
Factors get_prior_covariances(const State& state);
// Restores the results of the two functions above to `state`.
void restore_covariances(const Factors& mean_covariances, const Factors& priors, State& state);
// For each mode, the posterior standard deviations of its components. Empty under the penalized
// likelihood.
Factors compute_standard_errors(const State& state);

}  // namespace rankfold::gmmm

#endif
