// The loss is invariant to moving a component's scale between its modes and its weights. This file
// finds the scaling with the minimum penalty.

#include <algorithm>
#include <cmath>

#include "models/gmmm/penalty.h"

namespace rankfold::gmmm {
namespace {

// Minimizes sum(costs * exp(exponents * t)) subject to constraints * t = 0, by Newton's method.
arma::vec solve_optimal_log_scales(arma::vec costs, const arma::vec& exponents,
                                   const arma::mat& constraints) {
  arma::vec total(costs.n_elem, arma::fill::zeros);
  for (int round = 0; round < 20; ++round) {
    const arma::vec inverse_curvatures = 1 / (costs % arma::square(exponents));
    const arma::mat weighted = arma::mat(constraints.each_row() % inverse_curvatures.t()).t();
    const arma::mat right_side = compute_product(constraints, 1 / exponents).t();
    arma::mat multipliers(1, constraints.n_rows, arma::fill::zeros);
    solve_rows(as_input(pack_symmetric(compute_product(constraints, weighted))),
               as_input(right_side), RowPenalty::create_uniform(constraints.n_rows, 0),
               multipliers);
    arma::vec step = compute_product(weighted, multipliers.t()) - 1 / exponents;
    const double step_norm = arma::abs(step % exponents).max();
    if (!step.is_finite() || arma::abs(compute_product(constraints, step)).max() > 1e-11) break;
    step /= std::max(step_norm, 1.0);
    const arma::vec next = costs % arma::exp(exponents % step);
    if (!(arma::accu(next) < arma::accu(costs))) break;
    costs = next;
    total += step;
    if (step_norm < 1e-5) break;
  }
  return total;
}

void rebalance_component(const Problem& problem, State& state, Index component) {
  const arma::uvec blocks = arma::find(state.weights.col(component));
  const Index mode_count = problem.modes.size();
  // A scale for each mode, then one for each block's weight.
  arma::mat constraints(blocks.n_elem, mode_count + blocks.n_elem, arma::fill::zeros);
  arma::vec costs(constraints.n_cols, arma::fill::zeros);
  arma::vec exponents = costs;
  for (Index row = 0; row < blocks.n_elem; ++row) {
    const Block& block = problem.blocks[blocks[row]];
    for (const Index mode : block.modes) {
      constraints(row, mode) = 1;
      costs[mode] = compute_column_penalty(problem, state, mode, component);
      exponents[mode] = state.is_lasso(problem.modes[mode]) ? 1 : 2;
    }
    constraints(row, mode_count + row) = block.auxiliary.is_empty() ? 0 : 1;
    costs[mode_count + row] =
        compute_weight_penalty(block, state, state.weights(blocks[row], component));
    exponents[mode_count + row] = get_weight_exponent(block);
  }
  const arma::uvec free = arma::find(arma::any(constraints != 0));
  if (free.is_empty() || !(costs(free).min() > 1e-200)) return;
  const arma::vec scales =
      arma::exp(solve_optimal_log_scales(costs(free), exponents(free), constraints.cols(free)));
  for (Index index = 0; index < free.n_elem; ++index) {
    if (free[index] < mode_count) state.means[free[index]].col(component) *= scales[index];
    if (free[index] >= mode_count)
      state.weights(blocks[free[index] - mode_count], component) *= scales[index];
  }
}

// Absorbs each weight into one of the block's modes, preferably an unshared one.
void fix_weights_at_one(const Problem& problem, State& state, Index block) {
  const std::vector<Index>& modes = problem.blocks[block].modes;
  const auto unshared_mode = std::find_if(
      modes.begin(), modes.end(), [&](Index mode) { return !problem.modes[mode].is_shared(); });
  const Index target_mode = unshared_mode == modes.end() ? modes.back() : *unshared_mode;
  for (Index component = 0; component < state.rank(); ++component) {
    double& weight = state.weights(block, component);
    if (weight == 1 || (weight == 0 && unshared_mode != modes.end())) continue;
    const double scale = weight == 0 ? 1 : weight;
    state.means[target_mode].col(component) *= scale;
    for (const BlockDimension& dimension : problem.modes[target_mode].block_dimensions) {
      if (dimension.block > block || !problem.blocks[dimension.block].auxiliary.is_empty())
        state.weights(dimension.block, component) /= scale;
    }
    weight = 1;
  }
}

}  // namespace

void rebalance_scales(const Problem& problem, State& state) {
  for (Index component = 0; component < state.rank(); ++component)
    rebalance_component(problem, state, component);
}

void normalize_penalized_state(const Problem& problem, State& state) {
  for (Index block = 0; block < problem.blocks.size(); ++block) {
    BlockState& block_state = state.blocks[block];
    for (Index effect = 0; effect < block_state.effects.size(); ++effect) {
      if (!block_state.effects[effect].is_empty())
        block_state.effects[effect] *= std::exchange(block_state.effect_weights[effect], 1);
    }
    if (problem.blocks[block].auxiliary.is_empty()) fix_weights_at_one(problem, state, block);
  }
  rebalance_scales(problem, state);
}

}  // namespace rankfold::gmmm
