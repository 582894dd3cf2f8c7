#include "models/gmmm/summary.h"

#include <algorithm>

#include "models/gmmm/alternating_solver.h"

namespace rankfold::gmmm {
namespace {

constexpr Index kMaxNullModelSweepCount = 20;
constexpr double kNullModelToleranceRatio = 0.2;  // to that of a trial

// The deviance at the posterior means. All samples have equal weight, and so do the standardized
// features.
double compute_deviance(const Problem& problem, State state, Index block) {
  for (auto& covariance : state.covariances) covariance = nullptr;
  Noise& noise = state.blocks[block].noise;
  for (Index mode = 0; mode < noise.modes.size(); ++mode)
    noise.modes[mode].scales(noise.find_levels(mode, Dispersion::precision)).ones();
  for (CellRule& rule : noise.rules) {
    rule.constant = LossConstant::saturated;
    // These terms cancel where a negative binomial's size is large.
    rule.is_single_precision = false;
  }
  Workspace workspace;
  const Block& block_spec = problem.blocks[block];
  if (block_spec.contracted)
    return build_block_equations(problem, state, {block, 0}, LossTotals::requested, workspace)
        .systems.total.loss;
  const BlockView view(problem, state, block);
  return block_spec.data->visit(view.model(), noise.create_pass(Sums::none), 0, workspace)
      .total.loss;
}

}  // namespace

State fit_null_model(const Problem& problem, State state, const Options& options) {
  state.weights.zeros();
  state.constrained = false;
  remove_unused_components(problem, state);
  Monitor monitor({kMaxNullModelSweepCount, kNullModelToleranceRatio * options.trial_tolerance});
  AlternatingSolver(problem, state, options).run(monitor);
  return state;
}

arma::vec compute_explained_fractions(const Problem& problem, const State& state,
                                      const Options& options) {
  arma::vec fractions(problem.blocks.size(), arma::fill::zeros);
  if (state.rank() == 0) return fractions;
  const State null_state = fit_null_model(problem, state, options);
  for (Index block = 0; block < fractions.n_elem; ++block) {
    if (state.find_active_components(block).is_empty()) continue;
    const double residual_deviance = compute_deviance(problem, state, block);
    fractions[block] = std::clamp(
        1 - residual_deviance / (compute_deviance(problem, null_state, block) + 1e-300), 0.0, 1.0);
  }
  return fractions;
}

Factors compute_mean_covariances(const Problem& problem, const State& state) {
  Factors covariances;
  std::vector<Factors> information(problem.blocks.size());
  for (Index mode = 0; mode < problem.modes.size(); ++mode) {
    const Covariance* covariance = state.covariances[mode].get();
    const BlockDimension dimension = problem.modes[mode].block_dimensions.front();
    Factors& block_information = information[dimension.block];
    if (block_information.empty())
      block_information = compute_row_information(problem, state, dimension.block);
    arma::vec weights = block_information[dimension.position];
    weights /= arma::accu(weights) + 1e-300;
    covariances.push_back(
        covariance == nullptr
            ? arma::zeros(state.rank(), state.rank())
            : covariance->compute_weighted_sum(find_columns(covariance->ids, state.ids), weights));
  }
  return covariances;
}

Factors get_prior_covariances(const State& state) {
  Factors covariances;
  for (const auto& correlation : state.correlations) {
    covariances.push_back(correlation == nullptr ? arma::eye(state.rank(), state.rank())
                                                 : correlation->select_covariance(state.ids));
  }
  return covariances;
}

void restore_covariances(const Factors& mean_covariances, const Factors& priors, State& state) {
  if (!state.is_variational() || state.rank() == 0) return;
  for (Index mode = 0; mode < mean_covariances.size(); ++mode) {
    state.covariances[mode] =
        std::make_shared<Covariance>(Covariance{state.ids, pack_symmetric(mean_covariances[mode])});
    if (priors[mode].is_diagmat() && arma::all(priors[mode].diag() == 1)) continue;
    state.correlations[mode] =
        std::make_shared<Correlation>(Correlation{state.ids, priors[mode], {}});
  }
}

Factors compute_standard_errors(const State& state) {
  Factors errors;
  for (Index mode = 0; state.is_variational() && mode < state.means.size(); ++mode) {
    arma::mat& mode_errors = errors.emplace_back(arma::size(state.means[mode]), arma::fill::zeros);
    const Covariance* covariance = state.covariances[mode].get();
    for (Index component = 0; covariance != nullptr && component < state.rank(); ++component) {
      const Index column = covariance->find(state.ids[component]);
      if (column == kNoColumn) continue;
      const arma::vec deviations =
          arma::sqrt(arma::abs(covariance->compute_cross_covariances(column, {column})));
      mode_errors.col(component) =
          arma::repmat(deviations, mode_errors.n_rows / deviations.n_elem, 1);
    }
  }
  return errors;
}

}  // namespace rankfold::gmmm
