#include "solvers/levenberg_marquardt.h"

#include <algorithm>

#include "support/monitor.h"

namespace rankfold {
namespace {

struct Iterate {
  Factors factors;
  arma::vec negative_gradient;
  double squares = 0;
  double objective = 0;
};

Iterate evaluate_iterate(const Cells& data, const Factors& factors, double ridge) {
  Pass pass;
  pass.sums = Sums::right_side;
  pass.response = Response::residual;
  Workspace workspace;
  Factors negative_gradient;
  double squares = 0;
  for (Index mode = 0; mode < data.order(); ++mode) {
    const RowSystems systems = data.visit({factors}, pass, mode, workspace);
    negative_gradient.emplace_back(systems.sums - ridge * factors[mode]);
    squares = 2 * systems.total.loss;
    pass.reuse_weights = true;
  }
  return {factors, flatten_factors(negative_gradient), squares,
          squares + ridge * arma::accu(arma::square(flatten_factors(factors)))};
}

// J'J for the flattened factors, from the Gram matrices alone. Fills the upper blocks.
arma::mat compute_gauss_newton_matrix(const Factors& factors, Index size) {
  const Index rank = factors.front().n_cols;
  arma::mat normal(size, size, arma::fill::zeros);
  for (Index a = 0, top = 0; a < factors.size(); top += factors[a++].n_elem) {
    Factors grams = compute_gram_matrices(factors);
    grams[a].ones();
    for (Index b = a, left = top; b < factors.size(); left += factors[b++].n_elem) {
      const arma::mat others = compute_hadamard_except(grams, b);
      const arma::SizeMat shape(factors[a].n_rows, factors[b].n_rows);
      for (Index r = 0; r < rank; ++r) {
        for (Index s = 0; s < rank; ++s) {
          auto block = normal.submat(top + r * shape.n_rows, left + s * shape.n_cols, shape);
          if (a == b) block.diag().fill(others(r, s));
          if (a != b) block = others(r, s) * factors[a].col(s) * factors[b].col(r).t();
        }
      }
    }
  }
  return arma::symmatu(normal);
}

}  // namespace

double refine_by_levenberg_marquardt(const Cells& data, Factors& factors, double ridge,
                                     Index max_steps) {
  Iterate point = evaluate_iterate(data, factors, ridge);
  double damping = std::max(point.squares, 1e-12);
  for (Index step = 0; step < max_steps && point.objective > 1e-30 && damping < 1e3; ++step) {
    check_interrupt();
    arma::mat normal = compute_gauss_newton_matrix(point.factors, point.negative_gradient.n_elem);
    normal.diag() += ridge + damping;
    arma::vec update;
    if (!arma::solve(update, normal, point.negative_gradient,
                     arma::solve_opts::fast + arma::solve_opts::likely_sympd +
                         arma::solve_opts::no_approx)) {
      break;
    }
    unflatten_factors(flatten_factors(point.factors) + update, factors);
    const Iterate trial = evaluate_iterate(data, factors, ridge);
    const double decrease = point.objective - trial.objective;
    damping = std::max(decrease > 0 ? damping / 3 : damping * 4, 1e-15);
    if (decrease > 0) point = trial;
    if (decrease > 0 && decrease < 1e-5 * point.objective) break;
  }
  factors = point.factors;
  return point.squares;
}

}  // namespace rankfold
