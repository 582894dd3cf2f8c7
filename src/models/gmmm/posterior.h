#ifndef RANKFOLD_MODELS_GMMM_POSTERIOR_H
#define RANKFOLD_MODELS_GMMM_POSTERIOR_H

// Posterior variances of a fitted model's cells. A covariance for every row can be far larger than
// the data, so a fit stores only each mode's mean covariance, and the rest are recomputed from the
// posterior means.

#include "models/gmmm/fit.h"

namespace rankfold::gmmm {

// Replaces the covariances of `state` by per-row ones. The means do not change.
void recompute_covariances(const Problem& problem, State& state, const Options& options);
// The variance of a block's linear predictor at `positions`. These are one-based rows of its modes,
// which the block need not contain, so `known` has each effect's known columns on all rows.
arma::vec compute_link_variances(const Problem& problem, const State& state, Index block,
                                 const std::vector<Factors>& known, Panel<const int> positions);

}  // namespace rankfold::gmmm

#endif
