// Separates the blocks that are independent of all others. The evidence cannot decide that: the
// search selects among many spurious correlations, and the prior ignores autocorrelation.

#include <algorithm>
#include <cmath>

#include "models/gmmm/dependence.h"
#include "models/gmmm/moves.h"
#include "models/gmmm/summary.h"

namespace rankfold::gmmm {
namespace {

// A block's leading scores in a shared mode, computed from its data alone.
struct MarginalScores {
  BlockDimension dimension;
  arma::mat scores;    // a row for each of the mode's rows
  arma::uvec has_row;  // whether the block has that row
};

// The null model, whose residuals are the centred data, with the relative feature precisions of
// `state`. The null model's own would give the noisiest features the same weight as the others.
State fit_reweighted_null_model(const Problem& problem, const State& state,
                                const Options& options) {
  State null_state = fit_null_model(problem, state, options);
  for (Index block = 0; block < problem.blocks.size(); ++block) {
    Noise& noise = null_state.blocks[block].noise;
    const arma::uvec levels = noise.find_levels(noise.feature_mode, Dispersion::precision);
    if (levels.is_empty()) continue;
    arma::vec& scales = noise.modes[noise.feature_mode].scales;
    const arma::vec ratios =
        state.blocks[block].noise.scales(noise.feature_mode)(levels) / scales(levels);
    scales(levels) %= ratios / arma::median(ratios);
  }
  return null_state;
}

MarginalScores compute_marginal_scores(const Problem& problem, const State& null_state,
                                       BlockDimension dimension, Index count,
                                       const Options& options, Random& random) {
  const Block& block = problem.blocks[dimension.block];
  const Index mode = block.modes[dimension.position];
  const arma::uvec& rows = block.rows[dimension.position];
  const auto column_count = static_cast<Index>(block.data->size()) / rows.n_elem;
  ResidualPowerIteration iteration(problem, null_state, {dimension.block},
                                   std::min({count, rows.n_elem, column_count}),
                                   ResidualWeighting::homoscedastic, random);
  iteration.cache_residuals();
  for (int round = 0; round < options.min_power_iteration_count; ++round) {
    iteration.update_modes_except(mode);
    iteration.update_mode(mode, true);
  }
  MarginalScores marginal{dimension, iteration.compute_columns(mode),
                          arma::zeros<arma::uvec>(problem.modes[mode].size)};
  marginal.has_row(rows).ones();
  return marginal;
}

// The known columns of the block's estimated effects in dimension `position`.
arma::mat collect_covariates(const Block& block, Index position) {
  arma::mat covariates(block.rows[position].n_elem, 0);
  for (const Effect& effect : block.effects) {
    if (effect.position != kNoColumn && !effect.known[position].is_empty())
      covariates = arma::join_rows(covariates, effect.known[position]);
  }
  return covariates;
}

// Returns a block among `marginals` on which `response` depends, or kNoColumn. If there is no valid
// test, it returns the response's block, which leaves the decision to the evidence.
Index find_related_block(const Problem& problem, const MarginalScores& response,
                         const std::vector<MarginalScores>& marginals, Random& random) {
  const auto [block, position] = response.dimension;
  const arma::uvec& rows = problem.blocks[block].rows[position];
  const DependenceTest test(response.scores.rows(rows),
                            collect_covariates(problem.blocks[block], position));
  const double bonferroni_term = std::log(static_cast<double>(marginals.size() - 1));
  double max_statistic = -HUGE_VAL;
  for (const MarginalScores& other : marginals) {
    if (&other == &response) continue;
    arma::uvec common_rows = arma::find(other.has_row(rows));
    common_rows = common_rows(arma::find(common_rows >= test.get_max_order())).eval();
    const DependenceTest::Predictor predictor{common_rows, other.scores.rows(rows(common_rows))};
    if (!test.is_testable(predictor)) continue;
    const double statistic = test.compute_statistic(predictor) - bonferroni_term;
    if (statistic <= max_statistic) continue;
    max_statistic = statistic;
    if (test.is_significant(statistic, predictor, random)) return other.dimension.block;
  }
  return max_statistic == -HUGE_VAL ? block : kNoColumn;
}

// Gives `block` unshared duplicates of its shared components.
void duplicate_shared_components(State& state, Index block) {
  const arma::uvec shared =
      arma::find(state.get_block_weights(block) != 0 && arma::sum(state.weights != 0).t() > 1);
  Factors columns;
  for (const arma::mat& means : state.means) columns.emplace_back(means.cols(shared));
  arma::mat weights(state.weights.n_rows, shared.n_elem, arma::fill::zeros);
  weights(arma::uvec{block}, arma::find(arma::ones(shared.n_elem))) =
      state.weights(arma::uvec{block}, shared);
  state.weights(arma::uvec{block}, shared).zeros();
  append_components(state, columns, weights);
}

// Deactivates the components with the smallest sums of squares, so that `max_rank` remain.
void truncate_components(const Problem& problem, State& state, Index max_rank) {
  if (state.rank() <= max_rank) return;
  arma::rowvec squares(state.rank(), arma::fill::zeros);
  for (Index block = 0; block < problem.blocks.size(); ++block) {
    const Block& block_spec = problem.blocks[block];
    squares += block_spec.observed_count *
               arma::square(state.weights.row(block) / block_spec.effect_scale);
  }
  const arma::uvec order = arma::stable_sort_index(squares);
  state.weights.cols(order.head(state.rank() - max_rank)).zeros();
}

}  // namespace

void flag_independent_blocks(const Problem& problem, State& state, const Options& options,
                             Random& random) {
  std::optional<State> null_state;
  std::vector<bool> is_linked(problem.blocks.size(), false);
  std::vector<bool> is_related = is_linked;
  for (const Mode& mode : problem.modes) {
    std::vector<BlockDimension> dimensions;
    for (const BlockDimension& dimension : mode.block_dimensions) {
      if (!state.find_active_components(dimension.block).is_empty())
        dimensions.push_back(dimension);
    }
    if (dimensions.size() < 2) continue;
    if (!null_state) null_state = fit_reweighted_null_model(problem, state, options);
    std::vector<MarginalScores> marginals;
    for (const BlockDimension& dimension : dimensions) {
      is_linked[dimension.block] = true;
      marginals.push_back(compute_marginal_scores(
          problem, *null_state, dimension, state.find_active_components(dimension.block).n_elem,
          options, random));
    }
    for (const MarginalScores& response : marginals) {
      if (is_related[response.dimension.block]) continue;
      const Index other = find_related_block(problem, response, marginals, random);
      if (other != kNoColumn) is_related[response.dimension.block] = is_related[other] = true;
    }
  }
  for (Index block = 0; block < problem.blocks.size(); ++block)
    state.blocks[block].independent = is_linked[block] && !is_related[block];
}

bool decouple_independent_blocks(const Problem& problem, State& state, Index max_rank) {
  bool changed = false;
  for (Index block = 0; state.rank() > 0 && block < problem.blocks.size(); ++block) {
    if (!state.blocks[block].independent) continue;
    duplicate_shared_components(state, block);
    changed = true;
  }
  truncate_components(problem, state, max_rank);
  remove_unused_components(problem, state);
  return changed;
}

}  // namespace rankfold::gmmm
