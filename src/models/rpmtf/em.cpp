// Conditional EM for the Laplace model: the cell weights are recomputed before each block of
// unknowns is solved for.

#include <cmath>

#include "models/rpmtf/fit.h"
#include "solvers/rows.h"

namespace rankfold {
namespace {

constexpr double kMinSmoothingWidth = 1e-9;

double compute_min_smoothing_width(const LaplaceOptions& options) {
  if (options.method != LaplaceMethod::variational) return kMinSmoothingWidth;
  // Below this width, the variance E[z^2] - z^2 is lost to rounding.
  return 1e-5 + 1e-6 * (std::abs(options.centre) + options.range);
}

double compute_squared_frobenius_norm(const arma::mat& x) { return compute_inner_product(x, x); }

class ConditionalEm {
 public:
  ConditionalEm(const DenseCells& data, TriFactors factors, const LaplaceOptions& options)
      : data_(data), options_(options), factors_(std::move(factors)) {
    smoothing_.min_width = options.width.value_or(compute_min_smoothing_width(options));
    smoothing_.width =
        options.width.value_or(std::max({10 * options.range, 10.0, smoothing_.min_width}));
    if (!options.width) {
      const Kruskal model{{compute_product(factors_.u, factors_.s), factors_.v}};
      smoothing_.initialize_width(options.observed_count, [&](double width) {
        return data_.visit(model, create_reweighting_pass(width, Sums::none), 0, workspace_).total;
      });
    }
    evaluate_objective();
  }

  [[nodiscard]] const TriFactors& factors() const { return factors_; }
  [[nodiscard]] const HuberSmoothing& smoothing() const { return smoothing_; }
  void set_factors(TriFactors factors) { factors_ = std::move(factors); }

  void update_v_and_u() {
    solve_ridge_rows(v_systems_, options_.ridge_v, factors_.v);
    const RowSystems systems =
        build_weighted_systems({factors_.u, compute_product(factors_.v, factors_.s.t())}, 0);
    solve_ridge_rows(systems, options_.ridge_u, factors_.u);
    smoothing_.update_width(systems.total, options_.observed_count);
  }

  // (sum_i G_i (x) u_i u_i' + ridge I) vec(S) = vec(U' (W * D) V), with G_i = V' diag(w_i) V.
  void update_s() {
    const Index rank = factors_.s.n_rows;
    if (rank == 0) return;
    const RowSystems systems =
        build_weighted_systems({compute_product(factors_.u, factors_.s), factors_.v}, 0);
    const arma::mat features =
        Kruskal{{factors_.u}}.compute_features(0, 0, factors_.u.n_rows, true);
    const arma::mat sums = compute_cross_product(features, systems.sums);
    arma::mat normal(rank * rank, rank * rank, arma::fill::none);
    for (Index column = 0; column < normal.n_cols; ++column) {
      for (Index row = 0; row < normal.n_rows; ++row) {
        normal.at(row, column) = sums.at(rank + get_packed_index(row % rank, column % rank),
                                         rank + get_packed_index(row / rank, column / rank));
      }
    }
    normal.diag() += options_.ridge_s;
    const arma::vec negative_gradient = arma::vectorise(sums.submat(0, 0, rank - 1, rank - 1)) -
                                        compute_product(normal, arma::vectorise(factors_.s));
    arma::vec step;
    if (arma::solve(step, normal, negative_gradient, arma::solve_opts::likely_sympd)) {
      factors_.s += arma::reshape(step, rank, rank);
    }
  }

  // The pass that evaluates the objective also builds the next sweep's normal equations for V.
  double evaluate_objective() {
    v_systems_ = build_weighted_systems({compute_product(factors_.u, factors_.s), factors_.v}, 1);
    return v_systems_.total.loss +
           0.5 * (options_.ridge_u * compute_squared_frobenius_norm(factors_.u) +
                  options_.ridge_s * compute_squared_frobenius_norm(factors_.s) +
                  options_.ridge_v * compute_squared_frobenius_norm(factors_.v));
  }

  [[nodiscard]] LaplaceResult result(const Monitor& monitor) const {
    return {factors_, monitor.trace(), monitor.status(), smoothing_.width, {}};
  }

 private:
  RowSystems build_weighted_systems(Factors factors, Index mode) {
    return data_.visit({std::move(factors)}, create_reweighting_pass(smoothing_.width), mode,
                       workspace_);
  }

  static void solve_ridge_rows(const RowSystems& systems, double ridge, arma::mat& factor) {
    solve_rows(systems.gram(), systems.right_side(),
               RowPenalty::create_uniform(factor.n_cols, ridge), factor);
  }

  const DenseCells& data_;
  const LaplaceOptions& options_;
  TriFactors factors_;
  HuberSmoothing smoothing_;
  Workspace workspace_;
  RowSystems v_systems_;
};

// |after - before| / |after|, computed from the factors' differences to avoid cancellation.
double compute_relative_change(const TriFactors& before, const TriFactors& after) {
  const arma::mat old_left = compute_product(before.u, before.s);
  const arma::mat new_left = compute_product(after.u, after.s);
  const auto compute_squared_norm = [](const Factors& factors) {
    return std::max(arma::accu(compute_hadamard_except(compute_gram_matrices(factors), 2)), 0.0);
  };
  const double change = compute_squared_norm({arma::join_rows(new_left - old_left, old_left),
                                              arma::join_rows(after.v, after.v - before.v)});
  return change == 0 ? 0 : std::sqrt(change / compute_squared_norm({new_left, after.v}));
}

SingularTriplets drop_negligible_components(const SingularTriplets& model) {
  const arma::uvec retained = arma::find(model.values > kMinSmoothingWidth);
  return {model.left.cols(retained), model.values(retained), model.right.cols(retained)};
}

}  // namespace

// Algorithm 1 of the RPMTF paper.
LaplaceResult run_conditional_em(const DenseCells& data, TriFactors factors,
                                 const LaplaceOptions& options) {
  ConditionalEm em(data, std::move(factors), options);
  Monitor monitor(options.stopping);
  while (monitor.is_running()) {
    const TriFactors before = em.factors();
    em.update_v_and_u();
    em.update_s();
    monitor.record_change(em.evaluate_objective(), compute_relative_change(before, em.factors()));
  }
  return em.result(monitor);
}

// Updates V and U as `run_conditional_em` does. The update of S is replaced by an SVD, which gives
// the U, S and V of minimum penalty for the current product without a pass over the data.
LaplaceResult run_balanced_em(const DenseCells& data, SingularTriplets model,
                              const LaplaceOptions& options) {
  ConditionalEm em(data, balance_tri_factors(drop_negligible_components(model), options), options);
  Monitor monitor(options.stopping);
  while (monitor.is_running()) {
    em.update_v_and_u();
    model = compute_product_svd(compute_product(em.factors().u, em.factors().s), em.factors().v);
    em.set_factors(balance_tri_factors(drop_negligible_components(model), options));
    const double objective = em.evaluate_objective();
    // Noise-free data converges in a few sweeps. After many, a small width means only that the
    // model interpolates half of the cells, so the change is measured relative to the whole
    // objective.
    const double objective_scale = std::max(em.smoothing().width, 1e-5) * options.observed_count;
    monitor.record_scaled_objective(objective, monitor.sweep_count() < 100
                                                   ? objective_scale
                                                   : std::max(objective_scale, objective / 10));
  }
  return em.result(monitor);
}

}  // namespace rankfold
