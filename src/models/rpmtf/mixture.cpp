#include "models/rpmtf/mixture.h"

#include <algorithm>
#include <cmath>

#include "support/threads.h"
#include "tensor/dense.h"

namespace rankfold::rpmtf {
namespace {

// The prior of the common odds: one outlier per this many inliers.
constexpr double kPriorInlierCount = 50;
// The weight of the prior of `outlier_scale`, in pseudo-observations.
constexpr double kScalePriorOutlierCount = 20;
// With a smaller scale, the outlier class would absorb the tails of the noise. The lower bound of
// `outlier_scale` is kMinScaleToNoiseRatio times the noise, clamped to [1, kMaxOutlierScaleFloor].
constexpr double kMinScaleToNoiseRatio = 6;
constexpr double kMaxOutlierScaleFloor = 2.5;
constexpr double kMaxOutlierScale = 1e6;
// The outliers' mean(1 - w) / mean(w) at the optimal scale, for w = 1 / (1 + (x / scale)^2).
constexpr double kOptimalWeightRatio = 2.8;
// If the median precision rises by this factor, the posterior covariances from the old noise
// inflate the new estimate. The variables are then solved again, which needs no pass over the
// cells.
constexpr double kRepeatSolvePrecisionRatio = 10;
constexpr int kMaxNoiseRoundCount = 4;

}  // namespace

Table Table::select_slices(Role role, const arma::uvec& indices) const {
  if (indices.n_elem == slice_count(role)) return *this;
  return {std::make_shared<arma::mat>(mode(role) == 0 ? arma::mat(values->rows(indices))
                                                      : arma::mat(values->cols(indices))),
          record_mode};
}

Mixture::Mixture(Table data, Parameters parameters)
    : Parameters(std::move(parameters)),
      table(std::move(data)),
      weights(arma::size(*table.values), arma::fill::none) {
  const arma::mat& values = *table.values;
  clear_weights();
  const DenseCells view({values.n_rows, values.n_cols}, values.memptr());
  const bool is_complete = view.compute_summary().observed_count == view.size();
  for (const Role role : {Role::records, Role::variables}) {
    const double length = view.size() / static_cast<double>(table.slice_count(role));
    factor(role).observed_counts =
        is_complete ? arma::vec(table.slice_count(role), arma::fill::value(length))
                    : compute_slice_weights(view, {table.mode(role), table.mode(role) + 1}).front();
  }
}

void Mixture::clear_weights() {
  parallel_for(weights.n_cols, 16 * static_cast<double>(weights.n_elem),
               [&](Index column) { weights.col(column).zeros(); });
}

void Mixture::assign_slices(Role role, const arma::uvec& targets, const Mixture& source,
                            const arma::uvec& sources) {
  factor(role).assign_rows(targets, role == Role::records ? source.records : source.variables,
                           sources);
  if (table.mode(role) == 0) {
    weights.rows(targets) = source.weights.rows(sources);
  } else {
    weights.cols(targets) = source.weights.cols(sources);
  }
}

std::array<WeightedSide, 2> Mixture::sides() const {
  const WeightedSide first{as_input(records.moments), records.precisions};
  const WeightedSide second{as_input(variables.moments), variables.precisions};
  if (table.record_mode == 0) return {first, second};
  return {second, first};
}

RowSystems Mixture::build_normal_equations(Role role) const {
  return accumulate_weighted_systems(*table.values, weights, table.mode(role), sides(),
                                     records.column_count());
}

void Mixture::fit_records(bool update_prior) {
  if (rank() > 0) records.update_posterior(build_normal_equations(Role::records), update_prior);
}

arma::vec Mixture::fit_records_and_sum_squares() {
  const RowSystems systems = build_normal_equations(Role::records);
  records.update_posterior(systems, false);
  return records.sum_squared_residuals(systems);
}

arma::vec Mixture::fit_noise(const arma::vec& residual_squares, bool update_prior) {
  const arma::vec min_variances = arma::square(min_noise);
  Noise model{{CellRule{}}, {Dispersion::precision}, {noise}, 0, min_variances};
  ModeNoise& variable_noise = model.modes[0];
  variable_noise.varies_by_level = true;
  variable_noise.scales = arma::min(variables.precisions, 1 / min_variances);
  // A constant variable, or one whose scale is only rounding error, has no information on the
  // noise.
  variable_noise.observed_counts =
      arma::clamp(variables.observed_counts - variables.outlier_counts, 0, HUGE_VAL) %
      (min_variances != 1);
  if (model.has_precisions(0)) {
    model.fit_precisions(0, residual_squares % variable_noise.scales / variables.precisions,
                         update_prior ? Refit::levels_and_prior : Refit::levels);
  }
  const arma::vec ratios = variable_noise.scales / variables.precisions;
  variables.precisions = variable_noise.scales;
  noise_divergence_ =
      model.compute_elbo_penalty() +
      compute_inner_product(variable_noise.observed_counts, arma::log(variable_noise.scales)) / 2;
  noise = std::move(variable_noise);
  return ratios;
}

double Mixture::fit_variables(bool update_prior) {
  RowSystems systems = build_normal_equations(Role::variables);
  for (int round = 1;; ++round) {
    variables.update_posterior(systems, update_prior);
    const arma::vec residual_squares = variables.sum_squared_residuals(systems);
    const arma::vec ratios = fit_noise(residual_squares, update_prior);
    if (round == kMaxNoiseRoundCount || arma::median(ratios) < kRepeatSolvePrecisionRatio) {
      return compute_inner_product(residual_squares, ratios) / 2 + noise.elbo_penalty.value_or(0) +
             records.divergence + variables.divergence;
    }
    systems.sums.each_col() %= ratios;
  }
}

arma::vec Mixture::update_weights(const ClassificationCallback& reader) {
  const Index variable_mode = table.mode(Role::variables);
  OutlierPrior prior{{}, outlier_scale};
  prior.odds[1 - variable_mode] = records.relative_odds;
  prior.odds[variable_mode] = variables.relative_odds * outlier_odds;
  const CellClassification classes = classify_cells(
      *table.values, weights, sides(), records.column_count(), prior, variable_mode, reader);
  noise.elbo_penalty.reset();  // the cached value is for the previous weights
  elbo = arma::accu(classes.log_likelihood_bounds) - noise_divergence_;
  for (FactorPosterior* posterior : {&records, &variables}) {
    posterior->outlier_counts = classes.outliers[table.mode(posterior->role)];
    elbo -= posterior->divergence + arma::accu(posterior->compute_odds_penalties(outlier_odds));
  }
  cauchy_weight_sum_ = classes.cauchy_weight_sum;
  return classes.log_likelihood_bounds;
}

void Mixture::update_outlier_model() {
  update_weights();
  const double outlier_count = arma::accu(variables.outlier_counts);
  outlier_odds = (outlier_count + 1) / (observed_count() - outlier_count + kPriorInlierCount);
  const double prior_weight_sum =
      kScalePriorOutlierCount /
      (1 + kOptimalWeightRatio * std::pow(kPriorOutlierScale / outlier_scale, 2));
  const double weight_ratio =
      (outlier_count + kScalePriorOutlierCount) / (cauchy_weight_sum_ + prior_weight_sum) - 1;
  const double min_scale =
      std::clamp(kMinScaleToNoiseRatio / std::sqrt(arma::median(variables.precisions)), 1.0,
                 kMaxOutlierScaleFloor);
  outlier_scale = std::clamp(outlier_scale * std::sqrt(weight_ratio / kOptimalWeightRatio),
                             min_scale, kMaxOutlierScale);
  records.fit_odds(outlier_odds);
  variables.fit_odds(outlier_odds);
}

void Mixture::run_sweep() {
  records.precisions.ones();
  fit_records(true);
  fit_variables(true);
  update_outlier_model();
}

Status Mixture::iterate_to_convergence(const StoppingRule& stopping) {
  Monitor monitor(stopping);
  while (monitor.is_running()) {
    const double previous_elbo = elbo;
    run_sweep();
    monitor.record_change(-elbo, std::abs(elbo - previous_elbo) / observed_count());
  }
  return monitor.status();
}

}  // namespace rankfold::rpmtf
