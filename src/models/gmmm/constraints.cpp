// Lasso and non-negative modes. The components are found without these constraints, and then
// transformed towards them without changing the linear predictor.

#include <algorithm>
#include <cmath>

#include "models/gmmm/moves.h"
#include "solvers/rotation.h"
#include "solvers/rows.h"

namespace rankfold::gmmm {
namespace {

// A lasso entry is nonzero if it is this many posterior standard deviations from zero.
constexpr double kThresholdStandardErrors = 2;
constexpr double kInfiniteThreshold = 1e100;

// The mode common to all `blocks`, if each is a matrix and they share no other; else kNoColumn.
Index find_common_mode(const Problem& problem, const arma::uvec& blocks) {
  arma::uvec counts(problem.modes.size(), arma::fill::zeros);
  for (const Index block : blocks) {
    if (problem.blocks[block].order() != 2) return kNoColumn;
    for (const Index mode : problem.blocks[block].modes) ++counts[mode];
  }
  const bool is_star = counts.max() == blocks.n_elem && arma::accu(counts > 0) == blocks.n_elem + 1;
  return is_star ? counts.index_max() : kNoColumn;
}

// Promax: sparse loadings may need correlated scores. Fits an oblique rotation to the fifth powers
// of the loadings, unless that makes the scores nearly collinear.
void apply_promax(const arma::mat& rows, arma::mat& rotation, arma::mat& score_rotation) {
  constexpr double kMinReciprocalCondition = 0.01;
  arma::mat target = arma::pow(compute_product(rows, rotation), 5);
  normalize_columns(target);
  const arma::mat oblique_rotation = compute_product(
      invert_matrix(compute_cross_product(rows, rows)), compute_cross_product(rows, target));
  arma::mat scores;
  if (!arma::inv(scores, oblique_rotation.t())) return;
  const arma::rowvec norms = normalize_columns(scores);
  if (!(arma::rcond(scores) > kMinReciprocalCondition)) return;
  rotation = oblique_rotation.each_row() % norms;
  score_rotation = scores;
}

// Rotates a `group` of components with the same active blocks, so that each has few large entries
// in the constrained modes.
void rotate_group(const Problem& problem, State& state, const arma::uvec& group) {
  const arma::uvec blocks = arma::find(state.weights.col(group[0]));
  const Index hub = find_common_mode(problem, blocks);
  if (hub == kNoColumn || group.n_elem < 2) return;
  std::vector<Index> modes{hub};
  Factors loadings{state.means[hub].cols(group)};
  for (const Index block : blocks) {
    const std::vector<Index>& block_modes = problem.blocks[block].modes;
    modes.push_back(block_modes[0] == hub ? block_modes[1] : block_modes[0]);
    loadings.emplace_back(state.means[modes.back()].cols(group));
    loadings.back().each_row() %= state.weights(arma::uvec{block}, group);
  }
  arma::mat rows(0, group.n_elem);
  for (Index index = 0; index < modes.size(); ++index) {
    if (problem.modes[modes[index]].penalty == Penalty::ridge) continue;
    rows = arma::join_cols(
        rows, loadings[index] /
                  std::sqrt(arma::mean(arma::vectorise(arma::square(loadings[index]))) + 1e-200));
  }
  arma::mat rotation = compute_group_quartimax_rotation(rows, std::vector<Index>(rows.n_rows, 1));
  arma::mat hub_rotation = rotation;
  const auto is_lasso = [&](Index mode) { return problem.modes[mode].penalty == Penalty::lasso; };
  if (problem.modes[hub].penalty == Penalty::ridge &&
      std::any_of(modes.begin(), modes.end(), is_lasso))
    apply_promax(rows, rotation, hub_rotation);
  for (Index index = 0; index < modes.size(); ++index) {
    arma::mat columns = compute_product(loadings[index], index == 0 ? hub_rotation : rotation);
    if (index > 0) {
      state.weights(arma::uvec{blocks[index - 1]}, group) =
          normalize_columns(columns) / std::sqrt(columns.n_rows);
      columns *= std::sqrt(columns.n_rows);
    }
    state.means[modes[index]].cols(group) = columns;
  }
}

// Flips a column's sign so that it is mainly positive and, if main effects can compensate, shifts
// its minimum to zero.
void make_nonnegative(const Problem& problem, State& state, Index mode, Index component) {
  auto column = state.means[mode].col(component);
  const std::vector<BlockDimension>& block_dimensions = problem.modes[mode].block_dimensions;
  if (arma::accu(column % arma::abs(column)) < 0) {
    column *= -1;
    for (const BlockDimension& dimension : block_dimensions)
      state.weights(dimension.block, component) *= -1;
  }
  const bool can_shift = std::all_of(
      block_dimensions.begin(), block_dimensions.end(), [&](const BlockDimension& dimension) {
        const Block& block = problem.blocks[dimension.block];
        return state.weights(dimension.block, component) == 0 ||
               (block.order() == 2 && block.find_main_effect(1 - dimension.position) != kNoColumn);
      });
  const double shift = -column.min();
  if (!can_shift || shift <= 0) return;
  column += shift;
  for (const BlockDimension& dimension : block_dimensions) {
    if (state.weights(dimension.block, component) == 0) continue;
    const Index other = 1 - dimension.position;
    const Block& block = problem.blocks[dimension.block];
    const Index effect = block.find_main_effect(other);
    arma::mat& values = state.blocks[dimension.block].effects[effect];
    double& weight = state.blocks[dimension.block].effect_weights[effect];
    values = weight * values - shift * state.weights(dimension.block, component) *
                                   state.means[block.modes[other]].col(component);
    if (!block.effects[effect].fixed_weight)
      weight = std::sqrt(arma::accu(arma::square(values)) / double(values.n_elem)) + 1e-100;
    values /= weight;
  }
}

}  // namespace

void impose_constraints(const Problem& problem, State& state) {
  for (const arma::uvec& group : group_equal_columns(state.weights != 0))
    rotate_group(problem, state, group);
  for (Index mode = 0; mode < problem.modes.size(); ++mode) {
    state.covariances[mode] = nullptr;
    state.correlations[mode] = nullptr;
    for (Index component = 0; component < state.rank(); ++component) {
      if (problem.modes[mode].penalty == Penalty::nonnegative)
        make_nonnegative(problem, state, mode, component);
    }
  }
  state.constrained = true;
}

void set_lasso_thresholds(const Problem& problem, State& state, bool freeze) {
  for (Index mode = 0; mode < problem.modes.size(); ++mode) {
    if (problem.modes[mode].penalty != Penalty::lasso || state.covariances[mode] == nullptr)
      continue;
    const Covariance& covariance = *state.covariances[mode];
    arma::mat& thresholds = state.thresholds[mode];
    thresholds = kInfiniteThreshold * arma::conv_to<arma::mat>::from(state.means[mode] == 0);
    for (Index component = 0; !freeze && component < state.rank(); ++component) {
      const Index stored = covariance.find(state.ids[component]);
      if (stored == kNoColumn) continue;
      const arma::vec row_thresholds =
          kThresholdStandardErrors / arma::sqrt(covariance.compute_variances(stored) + 1e-200);
      thresholds.col(component) =
          arma::repmat(row_thresholds, thresholds.n_rows / row_thresholds.n_elem, 1);
    }
  }
}

}  // namespace rankfold::gmmm
