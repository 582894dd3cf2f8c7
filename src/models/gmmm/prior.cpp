#include "models/gmmm/prior.h"

#include <algorithm>
#include <cmath>

namespace rankfold::gmmm {
namespace {

// The columns whose scale a free weight can absorb.
arma::uvec find_scalable_columns(const Problem& problem, const ModeColumns& columns) {
  arma::uvec free(columns.ids.size(), arma::fill::ones);
  Index column = columns.components.n_elem;
  for (const auto& [block, effect] : columns.effects)
    free[column++] = problem.blocks[block].effects[effect].fixed_weight ? 0 : 1;
  return arma::find(free);
}

// One cycle of coordinate descent. `terms` is the elementwise product of the summed second moments
// and the prior precision.
arma::vec optimize_scales(const arma::mat& terms, const arma::uvec& free, double rows) {
  arma::vec scales(terms.n_cols, arma::fill::ones);
  for (const Index column : free) {
    const double diagonal = std::max(terms(column, column), 1e-12 * rows);
    const double off_diagonal = arma::accu(terms.col(column) % scales) - terms(column, column);
    scales[column] = (std::sqrt(off_diagonal * off_diagonal + 4 * diagonal * rows) - off_diagonal) /
                     (2 * diagonal);
  }
  return scales;
}

// The columns that may be correlated: none, unless two blocks that are not independent have some.
arma::uvec find_correlated_columns(const Problem& problem, const ModeColumns& columns,
                                   const State& state) {
  arma::uvec correlated(columns.components.n_elem, arma::fill::zeros);
  Index block_count = 0;
  for (const BlockDimension& dimension : problem.modes[columns.mode].block_dimensions) {
    if (state.blocks[dimension.block].independent ||
        state.find_active_components(dimension.block).is_empty())
      continue;
    correlated += state.get_block_weights(dimension.block)(columns.components) != 0;
    ++block_count;
  }
  return block_count > 1 ? arma::find(correlated).eval() : arma::uvec();
}

// For each of `components`, the number of them with which it has no block in common. Only those
// correlations are free parameters: a rotation of a block's components absorbs the others.
arma::vec count_partners(const State& state, const arma::uvec& components) {
  const auto active = arma::conv_to<arma::mat>::from(state.weights.cols(components) != 0);
  return arma::conv_to<arma::vec>::from(arma::sum(compute_cross_product(active, active) == 0, 1));
}

// Returns null if the evidence selects independence.
std::shared_ptr<const Correlation> estimate_correlation(const State& state,
                                                        const arma::uvec& components,
                                                        const arma::mat& moments,
                                                        double row_count) {
  arma::vec partner_counts(components.n_elem, arma::fill::zeros);
  double data_fraction = state.data_fraction.value_or(0);
  if (!state.data_fraction) {
    partner_counts = count_partners(state, components);
    data_fraction = select_data_fraction(moments, arma::accu(partner_counts) / 2, row_count);
  }
  if (data_fraction == 0) return nullptr;
  return std::make_shared<Correlation>(fit_correlation(state.get_ids(components), moments,
                                                       partner_counts, row_count, data_fraction));
}

}  // namespace

void update_prior(const Problem& problem, const ModeColumns& columns, State& state,
                  arma::mat& means, Covariance& covariance) {
  const Mode& mode = problem.modes[columns.mode];
  const auto rows = static_cast<double>(mode.size);
  arma::mat moments = covariance.sum;
  if (mode.is_shared()) {
    moments += compute_cross_product(means, means);
  } else {
    moments.diag() += arma::square(compute_column_norms(means)).t();
  }
  const arma::vec scales = optimize_scales(moments % columns.get_prior_precision(state),
                                           find_scalable_columns(problem, columns), rows);
  means.each_row() %= scales.t();
  covariance.multiply_columns(scales, mode.size);
  Index column = 0;
  for (const Index component : columns.components) {
    for (const BlockDimension& dimension : mode.block_dimensions)
      state.weights(dimension.block, component) /= scales[column];
    ++column;
  }
  for (const auto& [block, effect] : columns.effects)
    state.blocks[block].effect_weights[effect] /= scales[column++];

  const arma::uvec correlated = find_correlated_columns(problem, columns, state);
  state.correlations[columns.mode] = nullptr;
  if (correlated.is_empty() || mode.is_smooth()) return;
  moments %= compute_product(scales, scales.t());
  state.correlations[columns.mode] = estimate_correlation(state, columns.components(correlated),
                                                          moments(correlated, correlated), rows);
}

}  // namespace rankfold::gmmm
