#include "solvers/conditional_mean.h"

#include "solvers/rows.h"
#include "support/threads.h"
#include "tensor/kruskal.h"

namespace rankfold {
namespace {

// Solves (I - x' x) y = right_side.
arma::mat solve_complement(const arma::mat& x, const arma::mat& right_side) {
  const arma::mat gram = arma::eye(x.n_cols, x.n_cols) - compute_cross_product(x, x);
  arma::mat solution(1, x.n_cols, arma::fill::zeros);
  solve_rows(as_input(pack_symmetric(gram)), as_input(arma::mat(right_side.t())),
             RowPenalty::create_uniform(x.n_cols, 0), solution);
  return solution.t();
}

}  // namespace

// With W for the missing rows of `factor`, the system (I - W W') y = W t has the solution
// W (I - W' W)^-1 t too. The smaller of the two is solved.
void impute_conditional_means(arma::mat& points, const arma::mat& factor) {
  const auto work = static_cast<double>(points.n_cols * factor.n_elem);
  parallel_ranges(points.n_cols, 16, 8 * work, [&](Index first, Index count) {
    for (Index column = first; column < first + count; ++column) {
      arma::vec point(points.colptr(column), points.n_rows, false, true);
      const arma::uvec missing = arma::find_nonfinite(point);
      point(missing).zeros();
      if (missing.is_empty() || factor.is_empty()) continue;
      const arma::mat rows = factor.rows(missing);
      const arma::mat projection = compute_cross_product(factor, point);
      point(missing) = rows.n_rows < rows.n_cols
                           ? solve_complement(rows.t(), compute_product(rows, projection))
                           : compute_product(rows, solve_complement(rows, projection));
    }
  });
}

}  // namespace rankfold
