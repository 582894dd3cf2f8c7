#ifndef RANKFOLD_MODELS_GMMM_ELBO_CORRECTION_H
#define RANKFOLD_MODELS_GMMM_ELBO_CORRECTION_H

// A second-order correction from the ELBO to the log evidence.
//
// The mean-field posterior treats the modes as independent, and so omits the directions in which
// two modes covary. The error is largest for weak components, which the ELBO would prune, and for
// unshared components, which it would share. To second order it is -log(1 - r^2) / 2 for each
// direction with correlation r, and the posterior moments determine every r.

#include "models/gmmm/state.h"

namespace rankfold::gmmm {

struct ElboCorrection {
  double total = 0;
  arma::mat by_weight;  // blocks by components: the approximate decrease without each weight
};

// Zero under the penalized likelihood.
ElboCorrection compute_elbo_correction(const Problem& problem, const State& state);

}  // namespace rankfold::gmmm

#endif
