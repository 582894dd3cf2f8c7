#include "models/gmmm/state.h"

#include <algorithm>

namespace rankfold::gmmm {

arma::uvec count_active_blocks(const Problem& problem, const State& state, Index mode) {
  arma::uvec counts(state.rank(), arma::fill::zeros);
  for (const BlockDimension& dimension : problem.modes[mode].block_dimensions)
    counts += state.get_block_weights(dimension.block) != 0;
  return counts;
}

void append_components(State& state, const Factors& columns, const arma::mat& weights) {
  for (Index mode = 0; mode < columns.size(); ++mode) {
    state.means[mode] = arma::join_rows(state.means[mode], columns[mode]);
  }
  state.weights = arma::join_rows(state.weights, weights);
  for (Index column = 0; column < weights.n_cols; ++column) state.ids.push_back(state.next_id++);
}

void remove_unused_components(const Problem& problem, State& state) {
  if (state.rank() == 0) return;
  const arma::uvec active = arma::find(arma::any(state.weights != 0));
  state.weights = arma::mat(state.weights.cols(active));
  state.ids = state.get_ids(active);
  for (Index mode = 0; mode < state.means.size(); ++mode) {
    state.means[mode] = arma::mat(state.means[mode].cols(active));
    state.means[mode].cols(arma::find(count_active_blocks(problem, state, mode) == 0)).zeros();
    if (!state.thresholds[mode].is_empty())
      state.thresholds[mode] = arma::mat(state.thresholds[mode].cols(active));
  }
}

ModeColumns::ModeColumns(const Problem& problem, const State& state, Index mode)
    : mode(mode), components(arma::find(count_active_blocks(problem, state, mode))) {
  for (const Index component : components) ids.push_back(state.ids[component]);
  for (const BlockDimension& dimension : problem.modes[mode].block_dimensions) {
    const std::vector<Effect>& block_effects = problem.blocks[dimension.block].effects;
    for (Index effect = 0; effect < block_effects.size(); ++effect) {
      if (block_effects[effect].position != dimension.position) continue;
      effects.push_back({dimension.block, effect});
      ids.push_back(block_effects[effect].id);
    }
  }
}

arma::mat ModeColumns::read(const State& state) const {
  arma::mat values(state.means[mode].n_rows, ids.size(), arma::fill::none);
  Index column = 0;
  for (const Index component : components) values.col(column++) = state.means[mode].col(component);
  for (const auto& [block, effect] : effects)
    values.col(column++) = state.blocks[block].effects[effect];
  return values;
}

void ModeColumns::write(const arma::mat& values, State& state) const {
  Index column = 0;
  for (const Index component : components) state.means[mode].col(component) = values.col(column++);
  for (const auto& [block, effect] : effects)
    state.blocks[block].effects[effect] = values.col(column++);
}

arma::mat ModeColumns::get_prior_precision(const State& state) const {
  const Correlation* correlation = state.correlations[mode].get();
  return correlation == nullptr ? arma::eye(ids.size(), ids.size())
                                : correlation->select_precision(ids);
}

void set_block_weights(State& state, Index block, const arma::uvec& components,
                       const arma::vec& weights) {
  for (Index column = 0; column < components.n_elem; ++column)
    state.weights(block, components[column]) = weights[column];
  state.blocks[block].effect_weights =
      arma::vec(weights.memptr() + components.n_elem, weights.n_elem - components.n_elem);
}

namespace {

Factors collect_parameters(const Problem& problem, const State& state) {
  Factors parts;
  for (Index mode = 0; mode < problem.modes.size(); ++mode)
    parts.push_back(ModeColumns(problem, state, mode).read(state));
  for (Index block = 0; block < problem.blocks.size(); ++block) {
    parts.emplace_back(BlockView(problem, state, block).weights() /
                       problem.blocks[block].effect_scale);
  }
  return parts;
}

}  // namespace

arma::vec flatten_state(const Problem& problem, const State& state) {
  return flatten_factors(collect_parameters(problem, state));
}

void unflatten_state(const Problem& problem, const arma::vec& values, State& state) {
  Factors parts = collect_parameters(problem, state);
  unflatten_factors(values, parts);
  const Index mode_count = problem.modes.size();
  for (Index mode = 0; mode < mode_count; ++mode)
    ModeColumns(problem, state, mode).write(parts[mode], state);
  for (Index block = 0; block < problem.blocks.size(); ++block) {
    set_block_weights(state, block, state.find_active_components(block),
                      parts[mode_count + block] * problem.blocks[block].effect_scale);
  }
}

}  // namespace rankfold::gmmm
