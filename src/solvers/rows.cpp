#include "solvers/rows.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "support/monitor.h"
#include "support/threads.h"
#include "tensor/kruskal.h"

namespace rankfold {
namespace {

// From this order on, a task is long enough to need interrupt checks inside the factorization.
constexpr Index kMinInterruptibleOrder = 100;
// Up to this order, a matrix is inverted fastest in a single SIMD lane.
constexpr Index kMaxSingleLaneOrder = 24;

template <typename Value>
Panel<Value> get_rows_or_shared(Panel<Value> matrix, Index first, Index count) {
  return matrix.rows == 1 ? matrix : matrix.row_range(first, count);
}

}  // namespace

double solve_rows(Input gram, Input right_side, const RowPenalty& penalty, arma::mat& solution,
                  Output covariance) {
  if (solution.is_empty()) return 0;
  const bool is_shared = gram.rows == 1;
  const bool is_bounded = penalty.nonnegative > 0 || !penalty.lasso.is_empty();
  const Index order = solution.n_cols;
  const Index row_cost = (order + 4) * (order + 4) * (is_shared && !is_bounded ? 6 : order + 4);
  // Every task refactorizes a shared Gram matrix, so that case uses few tasks.
  const Index task_count =
      is_shared && !is_bounded ? std::clamp<Index>(solution.n_rows / (4 * order + 256), 2, 32) : 32;
  const Index size = 16 * divide_ceil(solution.n_rows, 16 * task_count);
  std::vector<double> log_determinants(task_count, 0);
  parallel_ranges(solution.n_rows, size, static_cast<double>(solution.n_rows * row_cost),
                  [&](Index first, Index count) {
                    RowProblems problems;
                    problems.gram = get_rows_or_shared(gram, first, count);
                    problems.right_side = right_side.row_range(first, count);
                    problems.solution = as_output(solution).row_range(first, count);
                    problems.ridge = penalty.ridge.memptr();
                    if (!penalty.lasso.is_empty()) {
                      problems.lasso = get_rows_or_shared(as_input(penalty.lasso), first, count);
                    }
                    problems.nonnegative = penalty.nonnegative;
                    if (order >= kMinInterruptibleOrder) problems.check_interrupt = check_interrupt;
                    if (!is_shared || first == 0)
                      problems.covariance = get_rows_or_shared(covariance, first, count);
                    problems.log_determinant = &log_determinants[first / size];
                    get_kernels().solve_rows(problems);
                  });
  return std::accumulate(log_determinants.begin(), log_determinants.end(), 0.0);
}

arma::mat invert_matrix(const arma::mat& matrix, double* log_determinant) {
  double discarded = 0;
  if (log_determinant == nullptr) log_determinant = &discarded;
  const Index order = matrix.n_cols;
  if (order <= kMaxSingleLaneOrder) {
    arma::mat unused(1, order, arma::fill::zeros);
    arma::rowvec packed(get_packed_size(order));
    *log_determinant = solve_rows(as_input(pack_symmetric(matrix)), as_input(unused),
                                  RowPenalty::create_uniform(order, 0), unused, as_output(packed));
    return unpack_symmetric(packed, order);
  }
  // Recursive block inversion by the Schur complement, so that matrix products do most of the work.
  const arma::span head(0, order / 2 - 1);
  const arma::span tail(order / 2, order - 1);
  double logarithms[2] = {};
  const arma::mat first = invert_matrix(matrix(head, head), logarithms);
  const arma::mat regression = compute_product(first, matrix(head, tail));
  const arma::mat second = invert_matrix(
      matrix(tail, tail) - compute_product(matrix(tail, head), regression), logarithms + 1);
  const arma::mat corner = -compute_product(regression, second);
  *log_determinant = logarithms[0] + logarithms[1];
  return arma::join_cols(arma::join_rows(first - compute_product(corner, regression.t()), corner),
                         arma::join_rows(corner.t(), second));
}

}  // namespace rankfold
