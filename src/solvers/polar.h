#ifndef RANKFOLD_SOLVERS_POLAR_H
#define RANKFOLD_SOLVERS_POLAR_H

// The polar decomposition. It does not use LAPACK, so worker threads may call it.

#include "tensor/products.h"

namespace rankfold {

// U V' from the SVD of a tall `x`: the orthonormal Q that maximises trace(Q' x). If `x` is
// rank-deficient, the basis is completed.
arma::mat compute_polar_factor(const arma::mat& x);

}  // namespace rankfold

#endif
