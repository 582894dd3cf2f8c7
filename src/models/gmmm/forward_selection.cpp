// Forward selection from the residuals: moves that add components, or activate existing components
// in more blocks.

#include <algorithm>
#include <cmath>

#include "models/gmmm/moves.h"
#include "models/gmmm/penalty.h"
#include "models/gmmm/power_iteration.h"

namespace rankfold::gmmm {
namespace {

// Strong components of counts can be absorbed as overdispersion, so a homoscedastic trial starts
// with at most the overdispersion of a geometric distribution.
constexpr double kMinHomoscedasticSize = 1;

// The log evidence for a rank-one term of `strength` with `parameter_count` free entries.
double compute_log_evidence(double strength, double parameter_count) {
  const double ratio = strength * strength / parameter_count;
  return ratio > 1 ? parameter_count * (ratio - 1 - std::log(ratio)) / 2 : 0;
}

double count_free_parameters(const Problem& problem, Index block,
                             const std::function<bool(Index position)>& known) {
  double entries = 0;
  for (Index position = 0; position < problem.blocks[block].order(); ++position) {
    if (!known(position)) entries += problem.count_start_parameters({block, position});
  }
  return std::max(entries, 1.0);
}

// The residuals as a matrix of white noise.
struct NoiseMatrix {
  double rows = 1;
  double columns = 0;

  // The edge of the Marchenko-Pastur bulk: the largest singular value of the noise.
  [[nodiscard]] double bulk_edge() const { return std::sqrt(rows) + std::sqrt(columns); }
  // The fraction of the singular value `strength` that is signal. Values below the bulk edge are
  // raised to it.
  [[nodiscard]] double estimate_signal_fraction(double strength) const {
    const double square = std::pow(std::max(strength, bulk_edge()), 2);
    const double half = (square - rows - columns) / 2;
    return std::sqrt((half + std::sqrt(std::max(half * half - rows * columns, 0.0))) / square);
  }
};

// The active components' degrees of freedom are subtracted from both dimensions.
NoiseMatrix build_noise_matrix(const Problem& problem, const State& state,
                               const std::vector<BlockDimension>& block_dimensions,
                               const arma::vec& parameter_counts) {
  double rows = 1;
  double columns = 0;
  for (Index index = 0; index < block_dimensions.size(); ++index) {
    const Block& block = problem.blocks[block_dimensions[index].block];
    const auto active_count = static_cast<double>(
        block.order() == 2 ? state.find_active_components(block_dimensions[index].block).n_elem
                           : 0);
    rows = std::max(rows, problem.count_start_parameters(block_dimensions[index]) - active_count);
    columns += std::max(parameter_counts[index] - active_count, 1.0);
  }
  return {rows, columns};
}

// Power iteration converges slowly near `bulk_edge`, so it continues while the largest strength is
// both below the significance threshold and still increasing.
void run_power_iteration(ResidualPowerIteration& iteration, Index start_mode, double bulk_edge,
                         const Options& options) {
  double previous_strength = 0;
  for (int round = 1; round <= options.max_power_iteration_count; ++round) {
    iteration.update_modes_except(start_mode);
    iteration.update_mode(start_mode, true);
    const double strongest = compute_column_norms(iteration.strengths()).max() / bulk_edge;
    const bool is_increasing =
        strongest < options.significance_threshold &&
        strongest - previous_strength >
            options.power_iteration_tolerance_ratio * options.trial_tolerance;
    if (round >= options.min_power_iteration_count && !is_increasing) break;
    previous_strength = strongest;
  }
  iteration.update_modes_except(start_mode);
}

// The strength, relative to the bulk edge, above which a new term gets a trial.
double get_strength_threshold(const State& state, ResidualWeighting weighting,
                              const Options& options) {
  if (!state.is_variational()) return 1e-10;
  return weighting == ResidualWeighting::fitted ? options.candidate_threshold
                                                : options.significance_threshold;
}

// The penalized likelihood tries weak terms too: its penalty may be far below the noise level.
// `other_block_count` is the number of blocks that already use the term.
bool is_candidate(const Problem& problem, const State& state, Index block, double strength,
                  double parameter_count, Index other_block_count) {
  if (!state.is_variational()) return strength != 0;
  return compute_log_evidence(strength, parameter_count) >
         compute_weight_penalty(problem.blocks[block], state, 1) +
             compute_activation_cost(state, block, other_block_count);
}

bool activate_in_block(const Problem& problem, State& state, const State& converged, Index block,
                       const Options& options, Random& random) {
  const Block& block_spec = problem.blocks[block];
  std::vector<arma::uvec> known;
  arma::uvec reachable(state.rank(), arma::fill::zeros);
  for (const Index mode : block_spec.modes)
    reachable += known.emplace_back(count_active_blocks(problem, state, mode));
  const arma::uvec candidates = arma::find(reachable > 0 && state.get_block_weights(block) == 0);
  const Index used = state.find_active_components(block).n_elem;
  if (candidates.is_empty() || used >= block_spec.max_rank()) return false;
  ResidualPowerIteration iteration(problem, converged, {block}, candidates.n_elem,
                                   ResidualWeighting::fitted, random);
  for (Index position = 0; position < block_spec.order(); ++position) {
    iteration.fix_columns(block_spec.modes[position],
                          state.means[block_spec.modes[position]].cols(candidates),
                          known[position](candidates));
  }
  for (Index round = 0; round < (block_spec.order() > 2 ? 3U : 1U); ++round)
    iteration.update_modes_except(kNoColumn);
  const arma::rowvec weights = iteration.compute_weights(0);
  Factors columns;
  for (const Index mode : block_spec.modes) columns.push_back(iteration.compute_columns(mode));
  const Index max_added_count =
      std::min(options.max_activation_count, block_spec.max_rank() - used);
  Index added = 0;
  for (const Index term :
       arma::uvec(arma::sort_index(arma::abs(iteration.strengths()), "descend"))) {
    const Index component = candidates[term];
    const double parameter_count = count_free_parameters(
        problem, block, [&](Index position) { return known[position][component] > 0; });
    if (added == max_added_count ||
        !is_candidate(problem, state, block, iteration.strengths()[term], parameter_count,
                      arma::accu(converged.weights.col(component) != 0)))
      continue;
    double weight = weights[term];
    for (Index position = 0; position < block_spec.order(); ++position) {
      auto column = state.means[block_spec.modes[position]].col(component);
      if (known[position][component] == 0) column = columns[position].col(term);
      weight *= std::sqrt(static_cast<double>(column.n_elem) /
                          (arma::accu(arma::square(column)) + 1e-200));
    }
    state.weights(block, component) = weight;
    ++added;
  }
  return added > 0;
}

// The log evidence of the strongest rank-one term in a block's residuals, beyond that of noise.
double estimate_omitted_evidence(const Problem& problem, const State& state, Index block,
                                 const Options& options, Random& random) {
  const BlockDimension hub{block, problem.find_hub_position(block)};
  const NoiseMatrix noise = build_noise_matrix(
      problem, state, {hub}, {count_free_parameters(problem, block, [&](Index position) {
        return position == hub.position;
      })});
  ResidualPowerIteration iteration(problem, state, {block}, 1, ResidualWeighting::fitted, random);
  run_power_iteration(iteration, problem.blocks[block].modes[hub.position], noise.bulk_edge(),
                      options);
  return std::max(std::pow(iteration.strengths()[0], 2) - std::pow(noise.bulk_edge(), 2), 0.0) / 2;
}

}  // namespace

bool add_residual_components(const Problem& problem, State& state,
                             const std::vector<BlockDimension>& block_dimensions, Index count,
                             ResidualWeighting weighting, const Options& options, Random& random) {
  const Index start_mode =
      problem.blocks[block_dimensions.front().block].modes[block_dimensions.front().position];
  std::vector<Index> blocks;
  arma::vec parameter_counts(block_dimensions.size());
  for (const BlockDimension& dimension : block_dimensions) {
    parameter_counts[blocks.size()] = count_free_parameters(
        problem, dimension.block, [&](Index position) { return position == dimension.position; });
    blocks.push_back(dimension.block);
  }
  count = std::min(
      {count, problem.modes[start_mode].size, static_cast<Index>(arma::accu(parameter_counts))});
  if (count == 0) return false;
  for (const Index block : blocks) {
    if (weighting == ResidualWeighting::homoscedastic)
      state.blocks[block].noise.clamp_sizes(kMinHomoscedasticSize);
  }
  ResidualPowerIteration iteration(problem, state, blocks, count, weighting, random);
  iteration.cache_residuals();
  // Standardized features all have the same sum of squares, which cannot order their random start,
  // so that start is replaced first.
  if (block_dimensions.front().position == state.blocks[blocks.front()].noise.feature_mode)
    iteration.update_mode(start_mode, true);
  const NoiseMatrix noise = build_noise_matrix(problem, state, block_dimensions, parameter_counts);
  run_power_iteration(iteration, start_mode, noise.bulk_edge(), options);
  const arma::rowvec total_strengths = compute_column_norms(iteration.strengths());
  const double threshold = get_strength_threshold(state, weighting, options);
  const arma::uvec candidates = arma::find(total_strengths > threshold * noise.bulk_edge());
  arma::mat weights(problem.blocks.size(), count, arma::fill::zeros);
  for (Index index = 0; index < blocks.size(); ++index) {
    const arma::rowvec block_weights = iteration.compute_weights(index);
    const Block& block = problem.blocks[blocks[index]];
    const arma::vec strengths = arma::abs(iteration.strengths().row(index)).t();
    Index selected_count = 0;
    for (const Index term :
         arma::uvec(candidates(arma::sort_index(strengths(candidates), "descend")))) {
      const bool strongest = arma::abs(iteration.strengths().col(term)).index_max() == index;
      const bool is_selected =
          strongest ||
          is_candidate(problem, state, blocks[index], strengths[term], parameter_counts[index], 1);
      if (!is_selected || selected_count++ >= block.max_rank()) continue;
      weights(blocks[index], term) =
          block_weights[term] *
          (state.is_variational() ? noise.estimate_signal_fraction(total_strengths[term]) : 1);
    }
  }
  Factors columns;
  for (Index mode = 0; mode < problem.modes.size(); ++mode)
    columns.push_back(iteration.compute_columns(mode));
  append_components(state, columns, weights);
  remove_unused_components(problem, state);
  return !candidates.is_empty();
}

bool set_weight_thresholds(const Problem& problem, State& state, const Options& options,
                           Random& random) {
  const AlternatingSolver solver(problem, state, options);
  bool is_material = false;
  for (Index block = 0; block < problem.blocks.size(); ++block) {
    const arma::vec weights = state.get_block_weights(block)(state.find_active_components(block));
    if (weights.is_empty()) continue;
    const arma::mat gram =
        arma::resize(solver.build_weight_quadratic(block).gram, weights.n_elem, weights.n_elem);
    const double signal = compute_inner_product(weights, compute_product(gram, weights)) / 2;
    const double threshold =
        std::min(estimate_omitted_evidence(problem, state, block, options, random),
                 options.max_negligible_fraction * signal);
    is_material = is_material || threshold > compute_activation_cost(state, block, 1);
    state.blocks[block].weight_threshold = threshold;
  }
  for (BlockState& block : state.blocks) block.weight_threshold *= is_material ? 1 : 0;
  return is_material;
}

bool append_new_components(const State& extended, State& state) {
  const arma::uvec added = arma::find(find_columns(state.ids, extended.ids) == kNoColumn);
  // The second test detects that `rotate_shared_components` has replaced the original components.
  if (added.is_empty() || added.n_elem + state.rank() > extended.rank()) return false;
  Factors columns;
  for (const arma::mat& means : extended.means) columns.emplace_back(means.cols(added));
  append_components(state, columns, extended.weights.cols(added));
  return true;
}

bool activate_components(const Problem& problem, State& state, const Options& options,
                         Random& random) {
  const State converged = state;
  bool changed = false;
  for (Index block = 0; block < problem.blocks.size(); ++block) {
    changed = activate_in_block(problem, state, converged, block, options, random) || changed;
  }
  return changed;
}

}  // namespace rankfold::gmmm
