#ifndef RANKFOLD_SOLVERS_LEVENBERG_MARQUARDT_H
#define RANKFOLD_SOLVERS_LEVENBERG_MARQUARDT_H

// Levenberg-Marquardt for the CP decomposition of a small, complete tensor. Unlike alternating
// least squares, it does not stall where components nearly cancel, the case that determines tensor
// rank.

#include "tensor/cells.h"

namespace rankfold {

// Minimises |x - model|^2 + ridge |factors|^2 in place, and returns |x - model|^2.
double refine_by_levenberg_marquardt(const Cells& data, Factors& factors, double ridge,
                                     Index max_steps);

}  // namespace rankfold

#endif
