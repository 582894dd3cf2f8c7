#include "models/rpmtf/new_variables.h"

#include "models/rpmtf/robust_scale.h"

namespace rankfold::rpmtf {
namespace {

// Each step multiplies a variable's noise standard deviation by at most this rate.
constexpr double kVariableCoolingRate = 0.5;
constexpr int kInitialStepCount = 6;
constexpr int kRestartStepCount = 8;
// The shape of the precisions' gamma prior during annealing: a weight of twice this many cells.
constexpr double kAnnealingPriorShape = 1;
// An optimum with a larger outlier fraction is rejected as degenerate.
constexpr double kMaxOutlierFraction = 0.65;
// A new variable is restarted if its outlier fraction exceeds the common one by this much.
constexpr double kRestartExcessFraction = 0.25;
// A restart must gain this many nats per cell, plus the offset: any sweep could gain less.
constexpr double kMinRestartGainPerCell = 0.05;
constexpr double kRestartGainOffset = 5;

// Each variable's contribution to the ELBO. The log-precision term is the Occam factor: lower noise
// narrows the posterior of the loadings.
arma::vec compute_variable_elbos(Mixture& model) {
  const FactorPosterior& variables = model.variables;
  arma::vec elbos = model.update_weights();
  elbos -= variables.compute_odds_penalties(model.outlier_odds) +
           static_cast<double>(variables.column_count()) / 2 * arma::log(variables.precisions);
  elbos(arma::find(variables.outlier_counts > kMaxOutlierFraction * variables.observed_counts))
      .fill(-HUGE_VAL);
  return elbos;
}

// Anneals the variables, whose weights must be 0, from the standard deviations `noise`. Each ends
// at the step with its highest ELBO, if that exceeds its element of `thresholds`. Returns the
// indices of those that do.
arma::uvec anneal_variables(Mixture& model, arma::vec noise, int step_count,
                            const arma::vec& thresholds) {
  FactorPosterior& variables = model.variables;
  FactorPosterior best = variables;
  arma::vec best_elbos = thresholds;
  const PrecisionPrior prior = model.noise.prior;
  model.noise.prior.shape = kAnnealingPriorShape;
  for (int step = 0; step < step_count; ++step) {
    if (step > 0) {
      variables.fit_odds(model.outlier_odds);
      model.fit_variables(false);
      noise = arma::min(kVariableCoolingRate * noise, 1 / arma::sqrt(variables.precisions));
    }
    variables.precisions = 1 / arma::square(arma::max(noise, model.min_noise));
    const arma::vec elbos = compute_variable_elbos(model);
    const arma::uvec improved = arma::find(elbos > best_elbos);
    best_elbos(improved) = elbos(improved);
    best.assign_rows(improved, variables, improved);
    if (arma::all(noise <= model.min_noise * 1.001)) break;
  }
  model.noise.prior = prior;
  variables = std::move(best);
  model.clear_weights();
  model.update_weights();
  return arma::find(best_elbos > thresholds);
}

bool restart_variables(Mixture& model, const arma::uvec& candidates) {
  if (candidates.is_empty()) return false;
  Parameters parameters = model;
  parameters.variables = model.variables.select_rows(candidates);
  // Resets the records' odds, or a cluster that some candidates flag would be expected to have
  // outliers.
  parameters.records.relative_odds.ones();
  parameters.min_noise = model.min_noise(candidates);
  Mixture trial(model.table.select_slices(Role::variables, candidates), std::move(parameters));
  const arma::vec thresholds = compute_variable_elbos(trial) +
                               kMinRestartGainPerCell * trial.variables.observed_counts +
                               kRestartGainOffset;
  trial.variables.reset_to_prior(candidates.n_elem);
  trial.clear_weights();
  // 90% of the cells are within two standard deviations of this noise.
  arma::vec noise = compute_absolute_quantiles(as_input(*trial.table.values),
                                               trial.table.mode(Role::variables), 0.9) /
                    2;
  const arma::uvec improved =
      anneal_variables(trial, noise.clamp(1, HUGE_VAL), kRestartStepCount, thresholds);
  model.assign_slices(Role::variables, candidates(improved), trial, improved);
  return !improved.is_empty();
}

}  // namespace

Mixture score_variables(const Table& table, Parameters parameters, const arma::vec& min_noise) {
  const Index variable_count = min_noise.n_elem;
  parameters.records.set_point_estimates(parameters.records.means());
  parameters.records.precisions.ones();
  parameters.min_noise = min_noise;
  // Each variable starts at its median, so that distant cells start as outliers.
  parameters.variables.reset_to_prior(variable_count);
  parameters.variables.moments.zeros();
  Mixture model(table, std::move(parameters));
  anneal_variables(model, arma::ones(variable_count), kInitialStepCount,
                   arma::vec(variable_count, arma::fill::value(-HUGE_VAL)));
  const FactorPosterior& variables = model.variables;
  restart_variables(model, arma::find(variables.outlier_counts >
                                      (model.outlier_fraction() + kRestartExcessFraction) *
                                          variables.observed_counts));
  return model;
}

bool restart_noisy_variables(Mixture& model) {
  return restart_variables(
      model, arma::find(model.variables.precisions % arma::square(model.min_noise) < 0.5));
}

}  // namespace rankfold::rpmtf
