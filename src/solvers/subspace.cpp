#include "solvers/subspace.h"

#include <cmath>
#include <stdexcept>

#include "tensor/kruskal.h"

namespace rankfold {
namespace {

// Block Gram-Schmidt, so that the kernels operate on tiles.
constexpr Index kBlockColumns = 12;
constexpr int kRangeFinderIterationCount = 2;

// Projects `columns` off the span of `basis`, with one reorthogonalization to remove rounding
// error.
void remove_span(Input basis, Output columns, Output coefficients) {
  if (basis.columns == 0) return;
  arma::mat overlap;
  for (int round = 0; round < 2; ++round) {
    overlap.zeros(basis.columns, columns.columns);
    get_kernels().multiply_transposed(basis, columns.as_const(), as_output(overlap));
    for (Index column = 0; column < overlap.n_cols; ++column) {
      for (Index row = 0; row < overlap.n_rows; ++row)
        coefficients.column(column)[row] += overlap.at(row, column);
    }
    overlap *= -1;
    get_kernels().multiply(basis, as_input(overlap), columns, Product::add);
  }
}

}  // namespace

arma::mat orthonormalize(arma::mat& x) {
  arma::mat triangle(x.n_cols, x.n_cols, arma::fill::zeros);
  const arma::rowvec lengths = compute_column_norms(x);
  const auto orthogonalize_columns = [&](Index from, Index first, Index count) {
    remove_span(as_input(x).column_range(from, first - from),
                as_output(x).column_range(first, count),
                as_output(triangle).block(from, first, first - from, count));
  };
  for (Index column = 0; column < x.n_cols; ++column) {
    const Index block = column / kBlockColumns * kBlockColumns;
    if (column == block) orthogonalize_columns(0, block, std::min(kBlockColumns, x.n_cols - block));
    orthogonalize_columns(block, column, 1);
    double length = compute_column_norms(x.unsafe_col(column))[0];
    if (block > 0 && length < 1e-4 * lengths[column]) {
      orthogonalize_columns(0, column, 1);
      length = compute_column_norms(x.unsafe_col(column))[0];
    }
    const bool independent = length > 1e-13 * lengths[column];
    triangle(column, column) = independent ? length : 0;
    x.col(column) *= independent ? 1 / length : 0;
  }
  return triangle;
}

void complete_basis(arma::mat& x) {
  for (const Index column : arma::uvec(arma::find(compute_column_norms(x) == 0))) {
    const Index row = arma::vec(arma::sum(arma::square(x), 1)).index_min();
    arma::mat new_column = -compute_product(x, x.row(row).t());
    new_column[row] += 1;
    if (new_column[row] < 1e-8) return;
    x.col(column) = new_column / std::sqrt(new_column[row]);
  }
}

SingularTriplets compute_product_svd(arma::mat a, arma::mat b) {
  if (a.n_cols == 0) return {a, {}, b};
  const arma::mat left_triangle = orthonormalize(a);
  const arma::mat core = compute_product(left_triangle, orthonormalize(b).t());
  SingularTriplets parts;
  if (!arma::svd(parts.left, parts.values, parts.right, core)) {
    throw std::range_error("a singular value decomposition failed");
  }
  return {compute_product(a, parts.left), parts.values, compute_product(b, parts.right)};
}

Subspace compute_leading_subspace(const LinearOperator& gram, arma::mat start,
                                  int iteration_count) {
  Subspace subspace{std::move(start), {}};
  for (int iteration = 0; iteration < iteration_count; ++iteration) {
    subspace.basis = gram(subspace.basis);
    subspace.triangle = orthonormalize(subspace.basis);
    complete_basis(subspace.basis);
  }
  return subspace;
}

arma::mat compute_leading_vectors(const LinearOperator& gram, Index row_count, Index count) {
  arma::mat start = Random(1).draw_uniform(row_count, count);
  orthonormalize(start);
  const auto [basis, triangle] =
      compute_leading_subspace(gram, std::move(start), kRangeFinderIterationCount);
  return compute_product(basis,
                         compute_symmetric_eigen(compute_product(triangle, triangle.t())).left);
}

SingularTriplets compute_truncated_svd(const arma::mat& x, Side side, arma::mat start,
                                       int iteration_count) {
  const auto contract_side = [&x](const arma::mat& vectors, bool is_row_side) {
    return is_row_side ? compute_cross_product(x, vectors) : compute_product(x, vectors);
  };
  const bool is_row_side = side == Side::rows;
  const LinearOperator gram = [&](const arma::mat& vectors) {
    return contract_side(contract_side(vectors, is_row_side), !is_row_side);
  };
  orthonormalize(start);
  const arma::mat basis = compute_leading_subspace(gram, std::move(start), iteration_count).basis;
  SingularTriplets svd =
      compute_product_svd(arma::eye(basis.n_cols, basis.n_cols), contract_side(basis, is_row_side));
  svd.left = compute_product(basis, svd.left);
  return svd;
}

SingularTriplets compute_symmetric_eigen(const arma::mat& x) {
  SingularTriplets parts;
  if (!arma::eig_sym(parts.values, parts.left, arma::symmatu(x))) {
    throw std::range_error("an eigendecomposition failed");
  }
  return {arma::fliplr(parts.left), arma::reverse(parts.values), {}};
}

double compute_log_determinant(const arma::mat& x) {
  double value = 0;
  double sign = 0;
  return arma::log_det(value, sign, x) ? value : arma::datum::nan;
}

}  // namespace rankfold
