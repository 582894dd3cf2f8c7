#ifndef RANKFOLD_SOLVERS_DESCENT_H
#define RANKFOLD_SOLVERS_DESCENT_H

// L-BFGS and nonlinear conjugate gradients, with a shared strong-Wolfe line search.

#include <functional>

#include "support/armadillo.h"
#include "support/monitor.h"

namespace rankfold {

// Returns the objective at a point, and writes its gradient.
using Objective = std::function<double(const arma::vec& point, arma::vec& gradient)>;

enum class Descent { lbfgs, conjugate_gradient };

// Each step is recorded as one sweep of `monitor`. The objective never increases.
arma::vec minimize_objective(const Objective& objective, const arma::vec& start, Descent method,
                             Monitor& monitor);

}  // namespace rankfold

#endif
