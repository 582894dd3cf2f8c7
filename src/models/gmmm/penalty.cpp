#include "models/gmmm/penalty.h"

#include <algorithm>
#include <cmath>

#include "models/gmmm/smooth_mode.h"

namespace rankfold::gmmm {
namespace {

// The prior log odds against a component's being active in a second block.
constexpr double kLinkPenalty = 5;

// A weight is the product of q auxiliary entries, so its penalty is scale * |w|^power.
struct BridgePenalty {
  double scale = 0;
  double power = 2;
};

BridgePenalty get_bridge_penalty(const Block& block) {
  const auto count = static_cast<double>(block.auxiliary.n_elem);
  if (count == 0) return {};
  return {count / 2 * compute_geometric_mean(block.auxiliary), 2 / count};
}

double compute_kl_divergence(const Problem& problem, const State& state, Index mode) {
  const Covariance* covariance = state.covariances[mode].get();
  const ModeColumns columns(problem, state, mode);
  if (covariance == nullptr || covariance->sum.is_empty() || covariance->ids != columns.ids)
    return 0;
  const arma::mat means = columns.read(state);
  if (problem.modes[mode].is_smooth()) {
    return arma::accu(compute_smooth_costs(*problem.modes[mode].shape.roughness,
                                           covariance->smooth_priors, means));
  }
  const double entropy = covariance->log_determinant + static_cast<double>(means.n_elem);
  if (state.correlations[mode] == nullptr)
    return (compute_inner_product(means, means) + arma::trace(covariance->sum) - entropy) / 2;
  const arma::mat moments = compute_cross_product(means, means) + covariance->sum;
  return (compute_inner_product(moments, columns.get_prior_precision(state)) - entropy) / 2 +
         state.correlations[mode]->cost;
}

}  // namespace

double compute_geometric_mean(const arma::vec& values) {
  double mean = 1;
  for (const double value : values) mean *= std::pow(value, 1 / static_cast<double>(values.n_elem));
  return mean;
}

double get_weight_exponent(const Block& block) { return get_bridge_penalty(block).power; }

double compute_column_penalty(const Problem& problem, const State& state, Index mode,
                              Index component) {
  const auto column = state.means[mode].col(component);
  return problem.modes[mode].lambda * (state.is_lasso(problem.modes[mode])
                                           ? arma::accu(arma::abs(column))
                                           : arma::accu(arma::square(column)) / 2);
}

arma::vec compute_column_costs(const Problem& problem, const State& state, Index mode) {
  const ModeColumns columns(problem, state, mode);
  arma::vec costs(state.rank(), arma::fill::zeros);
  if (!state.is_variational() || columns.components.is_empty()) {
    for (const Index component : columns.components)
      costs[component] = compute_column_penalty(problem, state, mode, component);
    return costs;
  }
  // Each column's KL divergence from its prior, conditional on the other columns.
  const Covariance& covariance = *state.covariances[mode];
  const arma::mat means = columns.read(state);
  if (problem.modes[mode].is_smooth()) {
    costs(columns.components) =
        compute_smooth_costs(*problem.modes[mode].shape.roughness, covariance.smooth_priors, means)
            .head(columns.components.n_elem);
    return costs;
  }
  const arma::mat precision = columns.get_prior_precision(state);
  const arma::mat moments = compute_cross_product(means, means) + covariance.sum;
  const arma::rowvec conditional_squares =
      arma::sum(precision % compute_product(moments, precision));
  const auto rows = static_cast<double>(means.n_rows);
  for (Index column = 0; column < columns.components.n_elem; ++column) {
    const arma::vec variances =
        precision(column, column) * covariance.compute_variances(column) + 1e-30;
    costs[columns.components[column]] =
        (conditional_squares[column] / precision(column, column) -
         rows * (1 + sum_logs(variances) / static_cast<double>(variances.n_elem))) /
        2;
  }
  if (const Correlation* correlation = state.correlations[mode].get())
    costs += correlation->select_column_costs(state.ids);
  return costs;
}

double compute_weight_penalty(const Block& block, const State& state, double weight) {
  if (weight == 0) return 0;
  if (state.is_variational()) {
    // A weight is the scale of a prior, so its information in the Laplace approximation is the
    // number of cells per factor entry, not of cells.
    double entry_count = 0;
    for (const arma::uvec& rows : block.rows) entry_count += static_cast<double>(rows.n_elem);
    return std::log1p(block.observed_count / (2 * arma::datum::pi * entry_count)) / 2;
  }
  return get_bridge_penalty(block).scale *
         std::pow(std::abs(weight), get_bridge_penalty(block).power);
}

double compute_pattern_cost(const State& state, Index active_block_count) {
  if (!state.is_variational() || active_block_count == 0) return 0;
  const auto block_count = static_cast<double>(state.blocks.size());
  double cost = std::log(block_count);
  for (Index others = 1; others < active_block_count; ++others) {
    // The ratio of the numbers of patterns with and without one more block. A negative cost would
    // make a component of nearly all blocks global without any evidence.
    const auto count = static_cast<double>(others);
    cost += std::max(
        std::log((block_count - count) / count) + 2 * kLinkPenalty / (count * (count + 1)), 0.0);
  }
  return cost;
}

double compute_activation_cost(const State& state, Index block, Index other_block_count) {
  return compute_pattern_cost(state, other_block_count + 1) -
         compute_pattern_cost(state, other_block_count) + state.blocks[block].weight_threshold;
}

double compute_total_penalty(const Problem& problem, const State& state) {
  double total = 0;
  for (Index component = 0; component < state.rank(); ++component)
    total += compute_pattern_cost(state, arma::accu(state.weights.col(component) != 0));
  for (Index block = 0; block < problem.blocks.size(); ++block) {
    total += state.blocks[block].weight_threshold *
             static_cast<double>(state.find_active_components(block).n_elem);
    for (const double weight : state.get_block_weights(block))
      total += compute_weight_penalty(problem.blocks[block], state, weight);
    for (const arma::mat& effect : state.blocks[block].effects) {
      if (!state.is_variational())
        total += problem.blocks[block].effect_ridge * compute_inner_product(effect, effect) / 2;
    }
  }
  for (Index mode = 0; mode < problem.modes.size(); ++mode) {
    total += state.is_variational() ? compute_kl_divergence(problem, state, mode)
                                    : arma::accu(compute_column_costs(problem, state, mode));
  }
  return total;
}

RowPenalty build_mode_penalty(const Problem& problem, const State& state,
                              const ModeColumns& columns) {
  const Mode& mode = problem.modes[columns.mode];
  const Index rank = columns.components.n_elem;
  RowPenalty penalty = RowPenalty::create_uniform(columns.ids.size(), 1);
  if (state.constrained && mode.penalty == Penalty::nonnegative) penalty.nonnegative = rank;
  if (!state.is_variational()) {
    for (Index effect = 0; effect < columns.effects.size(); ++effect) {
      penalty.ridge[rank + effect] = problem.blocks[columns.effects[effect].block].effect_ridge;
    }
    std::fill_n(penalty.ridge.begin(), rank, state.is_lasso(mode) ? 0 : mode.lambda);
    if (state.is_lasso(mode)) penalty.lasso = arma::mat(1, rank, arma::fill::value(mode.lambda));
  } else if (!state.thresholds[columns.mode].is_empty()) {
    penalty.lasso = state.thresholds[columns.mode].cols(columns.components);
  }
  if (!penalty.lasso.is_empty()) penalty.lasso.resize(penalty.lasso.n_rows, columns.ids.size());
  return penalty;
}

RowPenalty build_weight_step_penalty(const Block& block, const State& state,
                                     const arma::vec& weights) {
  RowPenalty penalty = RowPenalty::create_uniform(weights.n_elem, 0);
  const BridgePenalty bridge = get_bridge_penalty(block);
  if (state.is_variational() || block.auxiliary.is_empty()) return penalty;
  if (bridge.power == 1) {
    penalty.lasso.zeros(1, weights.n_elem);
  }
  for (Index column = 0; column + block.effects.size() < weights.n_elem; ++column) {
    if (bridge.power == 1) {
      penalty.lasso[column] = bridge.scale;
    } else {
      penalty.ridge[column] = bridge.scale * bridge.power *
                              std::pow(std::abs(weights[column]) + 1e-100, bridge.power - 2);
    }
  }
  return penalty;
}

}  // namespace rankfold::gmmm
