#ifndef RANKFOLD_MODELS_CP_INITIALIZATION_H
#define RANKFOLD_MODELS_CP_INITIALIZATION_H

// Random and greedy initialization of CP.

#include <cstdint>

#include "models/cp/als.h"

namespace rankfold {

// Random starts are the most diverse, but tend to fit the largest component with several terms.
void initialize_randomly(CpAlsSolver& solver, std::uint64_t seed);
// Adds one component at a time, each fitted to the residuals, so that small components are found.
void initialize_greedily(CpAlsSolver& solver, std::uint64_t seed);

}  // namespace rankfold

#endif
