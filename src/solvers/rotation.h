#ifndef RANKFOLD_SOLVERS_ROTATION_H
#define RANKFOLD_SOLVERS_ROTATION_H

#include <vector>

#include "support/armadillo.h"

namespace rankfold {

// The orthogonal T that maximises the sum, over groups of consecutive rows and over columns, of the
// fourth power of the norms in `rows * T`. It diagonalises the groups' Gram matrices jointly, by
// Jacobi's rotations; with one row to a group it is the quartimax rotation.
arma::mat compute_group_quartimax_rotation(arma::mat rows, const std::vector<Index>& group_sizes);

}  // namespace rankfold

#endif
