#ifndef RANKFOLD_MODELS_GMMM_PARAMETER_EXPANSION_H
#define RANKFOLD_MODELS_GMMM_PARAMETER_EXPANSION_H

// Parameter expansion. Transforming a matrix's scores by a linear map and its loadings by the
// inverse leaves the linear predictor unchanged. Only the priors determine that map, so alternating
// updates converge to it very slowly.

#include "models/gmmm/state.h"

namespace rankfold::gmmm {

// Applies the map that maximizes the ELBO, among those that activate no component in a further
// block.
void apply_parameter_expansion(const Problem& problem, State& state);

}  // namespace rankfold::gmmm

#endif
