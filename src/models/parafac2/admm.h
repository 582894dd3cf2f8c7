#ifndef RANKFOLD_MODELS_PARAFAC2_ADMM_H
#define RANKFOLD_MODELS_PARAFAC2_ADMM_H

// Non-negative or unimodal profiles, by ADMM as in Roald and others (2022). The profiles satisfy
// their constraint exactly, and are coupled to auxiliary variables of the form P_k F.

#include "models/parafac2/fit.h"

namespace rankfold {

// Starts from a fit whose profiles are P_k F.
Parafac2Result fit_parafac2_admm(const Slices& data, const Parafac2Options& options,
                                 Parafac2Result start);

}  // namespace rankfold

#endif
