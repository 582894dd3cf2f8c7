#ifndef RANKFOLD_MODELS_RPMTF_LOW_RANK_H
#define RANKFOLD_MODELS_RPMTF_LOW_RANK_H

// Extracts the low-rank part of the data from a mixture. The centres add 1 to its rank, unless they
// lie in the span of the loadings, as they do for data without an intercept.

#include "models/rpmtf/mixture.h"
#include "models/rpmtf/standardization.h"

namespace rankfold::rpmtf {

// The low-rank part is (scores * score_transform) (loadings * loading_transform)', where the
// loadings are in the data's units, with the total centres as last column. Both products have
// orthogonal columns, and those of the first have unit norm.
struct LowRank {
  arma::mat score_transform;
  arma::mat loading_transform;
};

// If the rank would exceed `max_rank`, returns the best approximation of that rank, in units of the
// noise.
LowRank compute_low_rank_part(const Mixture& model, const Standardization& standardization,
                              Index max_rank);

}  // namespace rankfold::rpmtf

#endif
