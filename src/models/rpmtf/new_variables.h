#ifndef RANKFOLD_MODELS_RPMTF_NEW_VARIABLES_H
#define RANKFOLD_MODELS_RPMTF_NEW_VARIABLES_H

// Fits variables with the records fixed, by deterministic annealing. A variable may have several
// local optima, which flag different numbers of its cells. Its noise is lowered through all of
// them, and the one with the highest ELBO is retained.

#include "models/rpmtf/mixture.h"

namespace rankfold::rpmtf {

// `table` has the records of `parameters`, and one variable for each element of `min_noise`.
Mixture score_variables(const Table& table, Parameters parameters, const arma::vec& min_noise);

// Anneals the variables whose noise is above `min_noise` again, from a noise level at which nearly
// all cells are inliers. Returns whether any improved.
bool restart_noisy_variables(Mixture& model);

}  // namespace rankfold::rpmtf

#endif
