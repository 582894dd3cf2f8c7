#ifndef RANKFOLD_SOLVERS_SUBSPACE_H
#define RANKFOLD_SOLVERS_SUBSPACE_H

// Bases and singular vectors of tall matrices. LAPACK receives only small square matrices, so the
// speed of the BLAS is irrelevant. The functions that use LAPACK are restricted to the main thread.

#include <functional>

#include "support/random.h"
#include "tensor/products.h"

namespace rankfold {

// Gram-Schmidt in place, returning R of the QR form. A dependent column becomes zero.
arma::mat orthonormalize(arma::mat& x);
// Replaces the zero columns of an otherwise orthonormal `x` by orthonormal ones, up to its row
// count.
void complete_basis(arma::mat& x);

struct SingularTriplets {
  arma::mat left;
  arma::vec values;  // descending
  arma::mat right;
};

// The singular value decomposition of a b'. Uses LAPACK.
SingularTriplets compute_product_svd(arma::mat a, arma::mat b);

// Multiplies a block of vectors by the Gram matrix A A' of some matrix A.
using LinearOperator = std::function<arma::mat(const arma::mat&)>;

struct Subspace {
  arma::mat basis;     // orthonormal
  arma::mat triangle;  // R of the last QR step: the operator's last product is basis * R
};

// Subspace iteration from the orthonormal `start`, towards A's leading left singular vectors.
Subspace compute_leading_subspace(const LinearOperator& gram, arma::mat start, int iteration_count);
// `count` of those vectors, in descending order, for an A of `row_count` rows: a randomized range
// finder with a fixed seed. Uses LAPACK.
arma::mat compute_leading_vectors(const LinearOperator& gram, Index row_count, Index count);
// The SVD of `x` in the subspace that iteration reaches from `start`, which has a row for each of
// the rows or columns of `x`, as `side` says. That side's vectors are `left`. Uses LAPACK.
SingularTriplets compute_truncated_svd(const arma::mat& x, Side side, arma::mat start,
                                       int iteration_count);

// The eigenvalues of a symmetric matrix, descending, with the vectors in `left`. Uses LAPACK.
SingularTriplets compute_symmetric_eigen(const arma::mat& x);
// log(abs(det(x))). Uses LAPACK.
double compute_log_determinant(const arma::mat& x);

}  // namespace rankfold

#endif
