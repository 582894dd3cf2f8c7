#include "models/cp/poisson.h"

#include <cmath>
#include <utility>

#include "solvers/accelerator.h"
#include "solvers/subspace.h"

namespace rankfold {
namespace {

// A multiplicative update cannot leave 0, so entries are clamped to this fraction of their column's
// sum.
constexpr double kMinColumnFraction = 1e-20;
constexpr double kSumRounding = 4e-16;

class PoissonSolver {
 public:
  PoissonSolver(const Cells& data, const CpOptions& options, Factors factors)
      : data_(data), options_(options), model_{std::move(factors)} {}

  CpResult run() {
    Monitor monitor(options_.stopping);
    clamp_and_balance();
    evaluate_objective();
    while (monitor.is_running()) {
      const arma::vec roots = arma::sqrt(flatten_factors(model_.factors));
      const double bound = deviance_;
      run_sweep();
      if (!options_.accelerate || !extrapolate(roots, bound)) evaluate_objective();
      monitor.record_objective(deviance_, kSumRounding * rate_sum_);
    }
    return {model_.factors, monitor.trace(), options_.ridge, 0, monitor.status(), {}};
  }

 private:
  // The derivative of the sum of the rates with respect to each entry of the factor of `mode`.
  arma::mat compute_exposure(Index mode) {
    arma::rowvec column_products(model_.rank(), arma::fill::ones);
    for (Index other = 0; other < data_.order(); ++other) {
      if (other != mode) column_products %= arma::sum(model_.factors[other]);
    }
    const Cells* mask =
        options_.observed_mask != nullptr ? options_.observed_mask : options_.missing_mask;
    if (mask == nullptr) return arma::repmat(column_products, data_.dimensions()[mode], 1);
    arma::mat sums = mask->compute_mttkrp(model_.factors, mode, mask_workspace_);
    if (mask == options_.missing_mask)
      sums = arma::clamp(column_products - sums.each_row(), 0, arma::datum::inf);
    sums *= 1 - options_.ridge;
    return sums.each_row() + options_.ridge * column_products;
  }

  // Returns the counts' term of the loss, unless `constant` is `none`.
  double compute_update_terms(Index mode, LossConstant constant) {
    Pass pass;
    pass.rules.front().loss = Loss::poisson_identity;
    pass.rules.front().constant = constant;
    pass.sums = Sums::right_side;
    pass.response = Response::residual;
    RowSystems systems = data_.visit(model_, pass, mode, workspace_);
    numerator_ = std::move(systems.sums);
    exposure_ = compute_exposure(mode);
    return systems.total.loss;
  }

  // The pass that evaluates the deviance is reused as the first pass of the next sweep.
  void evaluate_objective() {
    const Index mode = options_.free_modes.front();
    const double count_loss = compute_update_terms(mode, LossConstant::saturated);
    rate_sum_ = compute_inner_product(exposure_, model_.factors[mode]);
    deviance_ = std::max(2 * (rate_sum_ + count_loss), 0.0);
  }

  void run_sweep() {
    for (const Index mode : options_.free_modes) {
      if (mode != options_.free_modes.front()) compute_update_terms(mode, LossConstant::none);
      const Index free_count = options_.modes[mode].count_free_columns(model_.rank());
      model_.factors[mode].head_cols(free_count) %=
          numerator_.head_cols(free_count) / (exposure_.head_cols(free_count) + 1e-300);
    }
    clamp_and_balance();
  }

  // Keeps entries positive, and equalizes a component's column sums across modes if it is free in
  // all.
  void clamp_and_balance() {
    Index free_count = model_.rank();
    arma::rowvec means(free_count, arma::fill::ones);
    const auto root = 1 / static_cast<double>(options_.free_modes.size());
    for (const Index mode : options_.free_modes) {
      arma::mat& factor = model_.factors[mode];
      const Index mode_free_count = options_.modes[mode].count_free_columns(model_.rank());
      for (Index column = 0; column < mode_free_count; ++column) {
        const double sum = std::max(arma::accu(factor.col(column)), kMinColumnFraction);
        factor.col(column).clamp(kMinColumnFraction * sum, arma::datum::inf);
      }
      means %= arma::pow(arma::sum(factor), root);
      free_count = std::min(free_count, mode_free_count);
    }
    for (const Index mode : options_.free_modes) {
      for (Index column = 0; column < free_count; ++column)
        model_.factors[mode].col(column) *=
            means[column] / arma::accu(model_.factors[mode].col(column));
    }
  }

  // Extrapolates the square roots of the entries, so that every proposal is non-negative.
  bool extrapolate(const arma::vec& roots, double bound) {
    const std::optional<arma::vec> proposal =
        accelerator_.propose_point(roots, arma::sqrt(flatten_factors(model_.factors)));
    if (!proposal || !proposal->is_finite()) return false;
    const Factors image = model_.factors;
    unflatten_factors(arma::square(*proposal), model_.factors);
    clamp_and_balance();
    evaluate_objective();
    if (deviance_ < bound) return true;
    accelerator_.reject_proposal();
    model_.factors = image;
    return false;
  }

  const Cells& data_;
  const CpOptions& options_;
  Kruskal model_;
  Workspace workspace_;
  Workspace mask_workspace_;
  Accelerator accelerator_;
  arma::mat numerator_;
  arma::mat exposure_;
  double rate_sum_ = 0;  // over the observed cells
  double deviance_ = 0;
};

}  // namespace

CpResult fit_poisson_cp(const Cells& data, const CpStart& start, const CpOptions& options) {
  Factors factors = start.factors;
  Random random(start.seed);
  for (Index mode = 0; start.kind != StartKind::supplied && mode < data.order(); ++mode) {
    const arma::mat& fixed_columns = options.modes[mode].fixed_columns;
    factors.emplace_back(arma::square(random.draw_uniform(data.dimensions()[mode], options.rank)) +
                         0.01);
    if (!fixed_columns.is_empty()) factors.back().tail_cols(fixed_columns.n_cols) = fixed_columns;
  }
  return PoissonSolver(data, options, std::move(factors)).run();
}

}  // namespace rankfold
