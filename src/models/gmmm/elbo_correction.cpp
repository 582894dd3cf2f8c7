#include "models/gmmm/elbo_correction.h"

#include <cmath>

#include "models/gmmm/equations.h"

namespace rankfold::gmmm {
namespace {

// An r^2 near 1 occurs only in a state that has not converged.
constexpr double kMaxSquaredCorrelation = 0.9;

// The moments of a block's active components, averaged over cells with their curvatures as weights.
struct BlockMoments {
  arma::uvec used;
  arma::vec weights;
  double information = 0;
  Factors squares;      // per dimension, the outer products of the means
  Factors covariances;  // per dimension, the posterior covariances
};

BlockMoments compute_block_moments(const Problem& problem, const State& state, Index block) {
  const Block& block_spec = problem.blocks[block];
  BlockMoments moments{state.find_active_components(block), {}, 0, {}, {}};
  if (moments.used.is_empty()) return moments;
  moments.weights = state.get_block_weights(block)(moments.used);
  const std::vector<ColumnId> ids = state.get_ids(moments.used);
  const Factors information = compute_row_information(problem, state, block);
  for (Index position = 0; position < block_spec.order(); ++position) {
    const arma::vec row_weights = information[position];
    moments.information = arma::accu(row_weights) + 1e-300;
    const arma::mat means = state.means[block_spec.modes[position]].cols(moments.used);
    const Covariance& covariance = *state.covariances[block_spec.modes[position]];
    moments.squares.push_back(compute_cross_product(means, means.each_col() % row_weights) /
                              moments.information);
    moments.covariances.push_back(
        covariance.compute_weighted_sum(find_columns(covariance.ids, ids), row_weights) /
        moments.information);
  }
  return moments;
}

// Two modes' columns covary along the singular vectors of the residuals. Returns the sum of r^2
// over those directions, for each component.
arma::vec compute_residual_coupling(const BlockMoments& moments) {
  const Index order = moments.squares.size();
  arma::mat sum(moments.used.n_elem, moments.used.n_elem, arma::fill::zeros);
  for (Index a = 0; a < order; ++a) {
    for (Index b = 0; b < a; ++b) {
      Factors terms = moments.squares;
      terms[a] = moments.covariances[a];
      terms[b] = moments.covariances[b];
      sum += compute_hadamard_except(terms, order);
    }
  }
  return arma::clamp(moments.information * moments.weights % compute_product(sum, moments.weights),
                     0, arma::datum::inf);
}

// The fraction of a block's degrees of freedom that remains after `component_count` components.
double compute_residual_dof_fraction(const Block& block, Index component_count) {
  const auto count = static_cast<double>(component_count);
  double parameters_per_component = block.order() == 2 ? -count : 0;
  for (const Index size : block.data->dimensions())
    parameters_per_component += static_cast<double>(size);
  return std::clamp(1 - count * parameters_per_component / block.observed_count, 0.0, 1.0);
}

// Half the sum of r^2 is the first term in the series of the logarithms. The higher terms assume
// that each mode distributes the sum equally over as many directions as it has rows, which
// underestimates them.
arma::mat compute_residual_correction(const Problem& problem,
                                      const std::vector<BlockMoments>& block_moments, Index rank) {
  arma::mat couplings(block_moments.size(), rank, arma::fill::zeros);
  for (Index block = 0; block < block_moments.size(); ++block) {
    const arma::uvec& used = block_moments[block].used;
    if (used.is_empty()) continue;
    couplings(arma::uvec{block}, used) =
        compute_residual_dof_fraction(problem.blocks[block], used.n_elem - 1) *
        compute_residual_coupling(block_moments[block]).t();
  }
  arma::mat correction = couplings / 2;
  for (const Mode& mode : problem.modes) {
    arma::rowvec mode_terms(rank, arma::fill::zeros);
    for (const BlockDimension& dimension : mode.block_dimensions)
      mode_terms += couplings.row(dimension.block);
    mode_terms =
        arma::clamp(mode_terms / static_cast<double>(mode.size), 1e-9, kMaxSquaredCorrelation);
    mode_terms = -arma::log1p(-mode_terms) / mode_terms - 1;
    for (const BlockDimension& dimension : mode.block_dimensions)
      correction.row(dimension.block) += couplings.row(dimension.block) % mode_terms / 2;
  }
  return correction;
}

// A block's contribution to each component's precision in a row of `dimension`: from the other
// modes' means and, with `includes_variances`, from their variances.
arma::vec compute_row_precision(const Problem& problem, const BlockMoments& moments,
                                BlockDimension dimension, bool includes_variances) {
  const Index mode = problem.blocks[dimension.block].modes[dimension.position];
  arma::vec precision = arma::square(moments.weights) * moments.information /
                        static_cast<double>(problem.modes[mode].size);
  for (Index other = 0; other < moments.squares.size(); ++other) {
    if (other == dimension.position) continue;
    precision %= moments.squares[other].diag() +
                 (includes_variances ? 1 : 0) * moments.covariances[other].diag();
  }
  return precision;
}

// For each component of a block, the fraction of a row's precision that comes from its means.
arma::vec compute_precision_fractions(const Problem& problem,
                                      const std::vector<BlockMoments>& block_moments,
                                      BlockDimension dimension, Index rank) {
  arma::vec total(rank, arma::fill::ones);
  for (const BlockDimension& other :
       problem.modes[problem.blocks[dimension.block].modes[dimension.position]].block_dimensions) {
    const BlockMoments& moments = block_moments[other.block];
    if (!moments.used.is_empty())
      total(moments.used) += compute_row_precision(problem, moments, other, true);
  }
  const BlockMoments& target_moments = block_moments[dimension.block];
  return compute_row_precision(problem, target_moments, dimension, false) /
         total(target_moments.used);
}

// The correction for rotational ambiguity. In a matrix, adding a multiple of one component's scores
// to another's is cancelled by the inverse change in the loadings. Blocks that share the scores
// change together.
void add_rotation_correction(const Problem& problem, const std::vector<BlockMoments>& block_moments,
                             Index mode, arma::mat& correction) {
  std::vector<std::pair<Index, arma::mat>> parts;
  arma::mat squared_correlations(correction.n_cols, correction.n_cols, arma::fill::zeros);
  for (const BlockDimension& dimension : problem.modes[mode].block_dimensions) {
    const arma::uvec& used = block_moments[dimension.block].used;
    if (problem.blocks[dimension.block].order() != 2 || used.is_empty() ||
        problem.find_hub_position(dimension.block) != dimension.position) {
      continue;
    }
    parts.emplace_back(
        dimension.block,
        compute_product(
            compute_precision_fractions(problem, block_moments, dimension, correction.n_cols),
            compute_precision_fractions(problem, block_moments,
                                        {dimension.block, 1 - dimension.position},
                                        correction.n_cols)
                .t()));
    squared_correlations(used, used) += parts.back().second;
  }
  if (parts.empty()) return;
  squared_correlations.clamp(1e-12, 1 - 1e-12);
  const arma::mat per_square = -arma::log1p(-squared_correlations) / (2 * squared_correlations);
  for (const auto& [block, part] : parts) {
    const arma::uvec& used = block_moments[block].used;
    // The number of such directions is limited by the shorter dimension of the block.
    const Dimensions& sizes = problem.blocks[block].data->dimensions();
    const double dof_fraction =
        static_cast<double>(std::min(sizes[0], sizes[1]) - 1) / static_cast<double>(used.n_elem);
    const arma::mat pair_terms = std::min(dof_fraction, 1.0) * part % per_square(used, used);
    correction(arma::uvec{block}, used) += arma::sum(pair_terms, 0) + arma::sum(pair_terms, 1).t();
  }
}

// The log determinant of a sparse row's own precision is less than that of the pooled one, by the
// square of its effective degrees of freedom over twice its cells. Each pair of components has its
// part of that.
void add_pooling_correction(const Problem& problem, const std::vector<BlockMoments>& block_moments,
                            Index block, arma::mat& correction) {
  const Block& block_spec = problem.blocks[block];
  const arma::uvec& used = block_moments[block].used;
  if (!block_spec.is_pooled_sparse() || used.is_empty()) return;
  for (Index position = 0; position < block_spec.order(); ++position) {
    const arma::vec fractions =
        compute_precision_fractions(problem, block_moments, {block, position}, correction.n_cols);
    const auto row_count = static_cast<double>(block_spec.rows[position].n_elem);
    correction(arma::uvec{block}, used) += row_count * row_count / block_spec.observed_count *
                                           arma::accu(fractions) * fractions.t() / 2;
  }
}

// Negating a component's columns in two modes leaves the posterior unchanged, and the ELBO covers
// only one of those two peaks. They merge as the means vanish, by their Bhattacharyya coefficient.
// Each component's gain is divided among its blocks.
arma::mat compute_sign_correction(const Problem& problem,
                                  const std::vector<BlockMoments>& block_moments, Index rank) {
  arma::mat distances(block_moments.size(), rank, arma::fill::zeros);
  for (Index block = 0; block < block_moments.size(); ++block) {
    const BlockMoments& moments = block_moments[block];
    for (Index position = 0; position < moments.squares.size(); ++position) {
      const arma::vec ratios =
          moments.squares[position].diag() / (moments.covariances[position].diag() + 1e-100);
      distances(arma::uvec{block}, moments.used) +=
          static_cast<double>(problem.blocks[block].rows[position].n_elem) * ratios.t() / 2;
    }
  }
  const arma::rowvec totals = arma::sum(distances) + 1e-100;
  return distances.each_row() % ((std::log(2) - arma::log1p(arma::exp(-totals))) / totals);
}

}  // namespace

ElboCorrection compute_elbo_correction(const Problem& problem, const State& state) {
  if (!state.is_variational() || state.rank() == 0)
    return {0, arma::zeros(arma::size(state.weights))};
  std::vector<BlockMoments> block_moments;
  for (Index block = 0; block < problem.blocks.size(); ++block)
    block_moments.push_back(compute_block_moments(problem, state, block));
  const arma::mat unpaired = compute_residual_correction(problem, block_moments, state.rank()) +
                             compute_sign_correction(problem, block_moments, state.rank());
  arma::mat paired(arma::size(unpaired), arma::fill::zeros);
  for (Index mode = 0; mode < problem.modes.size(); ++mode)
    add_rotation_correction(problem, block_moments, mode, paired);
  for (Index block = 0; block < problem.blocks.size(); ++block)
    add_pooling_correction(problem, block_moments, block, paired);
  // Each pair counts for both of its components.
  return {arma::accu(unpaired + paired / 2), unpaired + paired};
}

}  // namespace rankfold::gmmm
