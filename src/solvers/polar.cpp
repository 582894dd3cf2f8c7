#include "solvers/polar.h"

#include <cmath>

#include "solvers/subspace.h"
#include "tensor/kruskal.h"

namespace rankfold {
namespace {

constexpr int kMaxJacobiSweepCount = 40;
// A Gram matrix squares the condition number, so below this the result is reorthogonalized.
constexpr double kMinEigenvalueRatio = 1e-5;

void apply_givens_rotation(double* first, double* second, Index count, Index step, double cosine,
                           double sine) {
  for (Index i = 0; i < count * step; i += step) {
    const double old = first[i];
    first[i] = cosine * old - sine * second[i];
    second[i] = sine * old + cosine * second[i];
  }
}

// The Jacobi eigenvalue algorithm. Leaves the eigenvalues on the diagonal of `gram`, and returns
// the eigenvectors.
arma::mat diagonalize(arma::mat& gram) {
  const Index order = gram.n_cols;
  arma::mat vectors(order, order, arma::fill::eye);
  bool has_rotated = true;
  for (int sweep = 0; has_rotated && sweep < kMaxJacobiSweepCount; ++sweep) {
    has_rotated = false;
    for (Index a = 0; a + 1 < order; ++a) {
      for (Index b = a + 1; b < order; ++b) {
        const double off_diagonal = gram.at(a, b);
        if (!(off_diagonal * off_diagonal > 1e-26 * std::abs(gram.at(a, a) * gram.at(b, b))))
          continue;
        has_rotated = true;
        const double half = (gram.at(b, b) - gram.at(a, a)) / 2;
        const double side = std::abs(half) + std::sqrt(half * half + off_diagonal * off_diagonal);
        const double inverse = 1 / std::sqrt(side * side + off_diagonal * off_diagonal);
        const double sine = (half < 0 ? -off_diagonal : off_diagonal) * inverse;
        apply_givens_rotation(gram.colptr(a), gram.colptr(b), order, 1, side * inverse, sine);
        apply_givens_rotation(gram.memptr() + a, gram.memptr() + b, order, order, side * inverse,
                              sine);
        apply_givens_rotation(vectors.colptr(a), vectors.colptr(b), order, 1, side * inverse, sine);
        gram.at(a, b) = gram.at(b, a) = 0;
      }
    }
  }
  return vectors;
}

}  // namespace

arma::mat compute_polar_factor(const arma::mat& x) {
  arma::mat gram = compute_cross_product(x, x);
  const double size = std::max(gram.max(), 1e-300);
  gram /= size;
  arma::mat vectors = diagonalize(gram);
  const arma::vec squares = gram.diag();
  if (squares.min() > kMinEigenvalueRatio) {
    const arma::mat scaled = vectors.each_row() / arma::sqrt(squares.t() * size);
    return compute_product(x, compute_product(scaled, vectors.t()));
  }
  if (!squares.is_finite()) throw std::range_error("a factor is not finite");
  vectors = vectors.cols(arma::sort_index(squares, "descend"));
  arma::mat left = compute_product(x, vectors);
  orthonormalize(left);
  complete_basis(left);
  return compute_product(left, vectors.t());
}

}  // namespace rankfold
