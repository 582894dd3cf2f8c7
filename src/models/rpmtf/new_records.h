#ifndef RANKFOLD_MODELS_RPMTF_NEW_RECORDS_H
#define RANKFOLD_MODELS_RPMTF_NEW_RECORDS_H

// Fits records with the variables fixed, by deterministic annealing. Each record's noise starts at
// its scale and is then lowered, so that outliers are excluded in order of magnitude.

#include "models/rpmtf/mixture.h"

namespace rankfold::rpmtf {

// `table` has the variables of `parameters`, and `loading_covariance` is their mean posterior
// covariance.
Mixture score_records(const Table& table, Parameters parameters,
                      const arma::mat& loading_covariance);

// A record whose cells are mostly outliers may be in a local optimum. Anneals such records again,
// and returns whether any was replaced.
bool restart_outlying_records(Mixture& model, const arma::mat& loading_covariance);

}  // namespace rankfold::rpmtf

#endif
