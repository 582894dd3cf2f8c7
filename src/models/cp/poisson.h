#ifndef RANKFOLD_MODELS_CP_POISSON_H
#define RANKFOLD_MODELS_CP_POISSON_H

// CP for Poisson counts, by Chi and Kolda's multiplicative updates. Half the deviance is the sum of
// the rates, which the factors' column sums give, plus a sum over the counts that are not 0.

#include "models/cp/fit.h"

namespace rankfold {

// `data` may mark its zeros as missing: the masks in `options` define the observed cells.
// `options.ridge` is the weight with which each missing cell is treated as a zero.
CpResult fit_poisson_cp(const Cells& data, const CpStart& start, const CpOptions& options);

}  // namespace rankfold

#endif
