// Separates shared from block-specific components. Every rotation of the components has the same
// loss, and only the number of active weights identifies the right one. Alternating updates do not
// find it, so this move computes it from the blocks' signal subspaces.

#include <algorithm>
#include <cmath>

#include "models/gmmm/moves.h"
#include "solvers/rotation.h"
#include "solvers/rows.h"

namespace rankfold::gmmm {
namespace {

// A component at the detection limit is shrunk to a strength of about half the square root of the
// block's shorter dimension.
constexpr double kMinStrengthFraction = 0.3;

// The components that only the mode's blocks use; none if two of those share another mode.
arma::uvec find_rotatable_components(const Problem& problem, const State& state, Index mode) {
  std::vector<bool> seen(problem.modes.size(), false);
  for (const BlockDimension& dimension : problem.modes[mode].block_dimensions) {
    for (const Index other : problem.blocks[dimension.block].modes) {
      if (other != mode && seen[other]) return {};
      seen[other] = true;
    }
  }
  return arma::find(count_active_blocks(problem, state, mode) == arma::sum(state.weights != 0).t());
}

// One block's part of the rotatable components, in an orthonormal basis of the shared mode.
struct BlockSubspace {
  BlockDimension dimension;
  arma::uvec used;          // indices among the rotatable components
  Factors other_factors;    // their columns in the block's modes; empty for the shared one
  arma::mat coordinates;    // `used` by basis directions, including the weights
  arma::mat directions;     // the directions above the block's noise level, as rows
  arma::vec strengths;      // their singular values, in noise standard deviations
  double min_strength = 0;  // the minimum strength of an unshared component
  arma::mat signal = {};    // all singular directions, scaled by their strengths
};

BlockSubspace compute_block_subspace(const Problem& problem, const State& state,
                                     BlockDimension dimension, const arma::uvec& rotatable,
                                     const arma::mat& triangular_factor) {
  const Block& block = problem.blocks[dimension.block];
  const arma::vec weights = state.get_block_weights(dimension.block)(rotatable);
  BlockSubspace subspace{
      dimension, arma::find(weights), Factors(block.order()), {}, arma::mat(0, rotatable.n_elem),
      {}};
  if (subspace.used.is_empty()) return subspace;
  subspace.coordinates = triangular_factor.cols(subspace.used).t();
  subspace.coordinates.each_col() %= weights(subspace.used);
  const double curvature =
      arma::accu(Residuals(problem, state, dimension.block).compute_information().front()) /
      block.data->size();
  arma::mat gram(subspace.used.n_elem, subspace.used.n_elem, arma::fill::value(curvature));
  double parameter_count = 0;
  for (Index position = 0; position < block.order(); ++position) {
    if (position == dimension.position) continue;
    const arma::mat& other = subspace.other_factors[position] =
        state.means[block.modes[position]].cols(rotatable(subspace.used));
    gram %= compute_cross_product(other, other);
    parameter_count += static_cast<double>(block.rows[position].n_elem);
  }
  const SingularTriplets eigen = compute_symmetric_eigen(gram);
  const arma::mat gram_root =
      eigen.left.each_row() % arma::sqrt(arma::clamp(eigen.values.t(), 0, arma::datum::inf));
  const SingularTriplets parts = compute_product_svd(gram_root.t(), subspace.coordinates.t());
  subspace.min_strength =
      kMinStrengthFraction *
      std::sqrt(std::min(parameter_count, double(block.rows[dimension.position].n_elem)));
  subspace.signal = (parts.right.each_row() % parts.values.t()).t();
  const arma::uvec significant =
      arma::find(parts.values > 1.1 * (std::sqrt(parameter_count) + std::sqrt(rotatable.n_elem)));
  if (significant.is_empty()) return subspace;
  subspace.directions = parts.right.cols(significant).t();
  subspace.strengths = parts.values(significant);
  return subspace;
}

arma::mat compute_rotation(const std::vector<BlockSubspace>& subspaces,
                           const std::function<arma::mat(const BlockSubspace&)>& get_rows) {
  arma::mat rows;
  std::vector<Index> sizes;
  for (const BlockSubspace& subspace : subspaces) {
    const arma::mat block_rows = get_rows(subspace);
    rows = rows.n_cols == 0 ? block_rows : arma::join_cols(rows, block_rows);
    sizes.push_back(block_rows.n_rows);
  }
  return compute_group_quartimax_rotation(rows, sizes);
}

// Assigns each block as many rotated directions as its rank: those closest to its span.
arma::umat assign_directions(const std::vector<BlockSubspace>& subspaces,
                             const arma::mat& rotation) {
  arma::umat active_mask(subspaces.size(), rotation.n_cols, arma::fill::zeros);
  for (Index index = 0; index < subspaces.size(); ++index) {
    const arma::uvec best = arma::sort_index(
        compute_column_norms(compute_product(subspaces[index].directions, rotation)), "descend");
    for (Index rank = 0; rank < subspaces[index].directions.n_rows; ++rank)
      active_mask(index, best[rank]) = 1;
  }
  return active_mask;
}

// Directions with the same active blocks are determined only up to a rotation. Chooses the one that
// minimizes the correlation of the blocks' loadings, which for one block is PCA.
void decorrelate_groups(const std::vector<BlockSubspace>& subspaces, const arma::umat& active_mask,
                        arma::mat& rotation) {
  for (const arma::uvec& group : group_equal_columns(active_mask)) {
    const arma::mat part = rotation.cols(group);
    rotation.cols(group) = compute_product(
        part, compute_rotation(subspaces, [&](const BlockSubspace& subspace) {
          if (subspace.strengths.is_empty()) return arma::mat(0, part.n_cols);
          const arma::vec relative = subspace.strengths / arma::mean(subspace.strengths);
          return compute_product(subspace.directions.each_col() % relative, part);
        }));
  }
}

// Correlated sources are not orthogonal. So each direction is projected onto the common subspace of
// its blocks, whose dimension is the number of directions that they all use.
void project_onto_common_subspaces(const std::vector<BlockSubspace>& subspaces,
                                   const arma::umat& active_mask, arma::mat& rotation) {
  for (const arma::uvec& group : group_equal_columns(active_mask)) {
    const arma::uvec members = arma::find(active_mask.col(group[0]));
    if (members.is_empty()) continue;
    arma::mat spans(rotation.n_rows, 0);
    for (const Index member : members)
      spans = arma::join_rows(spans, subspaces[member].directions.t());
    const Index common_rank = arma::accu(arma::all(active_mask.rows(members), 0));
    const arma::mat common =
        spans.n_cols < spans.n_rows
            ? compute_product_svd(spans, arma::eye(spans.n_cols, spans.n_cols)).left
            : compute_symmetric_eigen(compute_product(spans, spans.t())).left;
    arma::mat projected =
        compute_product(common.head_cols(common_rank),
                        compute_cross_product(common.head_cols(common_rank), rotation.cols(group)));
    if (normalize_columns(projected).min() > 0.5) rotation.cols(group) = projected;
  }
}

// Retains the directions that at least two blocks use.
void select_shared_directions(arma::umat& active_mask, arma::mat& rotation) {
  const arma::uvec shared = arma::find(arma::sum(active_mask) > 1);
  active_mask = arma::umat(active_mask.cols(shared));
  rotation = arma::mat(rotation.cols(shared));
}

// The principal directions of a block's signal after the `shared` directions are removed.
arma::mat find_unshared_directions(const BlockSubspace& subspace, const arma::mat& shared) {
  if (subspace.used.n_elem <= shared.n_cols) return arma::mat(shared.n_rows, 0);
  arma::mat signal = subspace.signal.t();
  if (shared.n_cols > 0) {
    arma::mat shared_basis =
        compute_cross_product(subspace.directions, compute_product(subspace.directions, shared));
    orthonormalize(shared_basis);
    signal -= compute_product(shared_basis, compute_product(subspace.signal, shared_basis).t());
  }
  const SingularTriplets remainder =
      compute_product_svd(signal, arma::eye(subspace.used.n_elem, subspace.used.n_elem));
  return remainder.left.cols(
      arma::find(remainder.values > subspace.min_strength, subspace.used.n_elem - shared.n_cols));
}

// The least-squares coefficients of the block's old components on its active new directions.
arma::mat solve_coefficients(const BlockSubspace& subspace, const arma::mat& rotation,
                             const arma::urowvec& active_mask) {
  const arma::uvec used = arma::find(active_mask);
  arma::mat coefficients(subspace.coordinates.n_rows, rotation.n_cols, arma::fill::zeros);
  arma::mat solved(coefficients.n_rows, used.n_elem, arma::fill::zeros);
  solve_rows(
      as_input(pack_symmetric(compute_cross_product(rotation.cols(used), rotation.cols(used)))),
      as_input(compute_product(subspace.coordinates, rotation.cols(used))),
      RowPenalty::create_uniform(used.n_elem, 0), solved);
  coefficients.cols(used) = solved;
  return coefficients;
}

// Computes the block's other columns for each new direction, as the best rank-one approximation of
// its signal in that direction.
void refit_loadings(const Problem& problem, const BlockSubspace& subspace,
                    const arma::mat& coefficients, Factors& columns, arma::rowvec& weights) {
  const Block& block = problem.blocks[subspace.dimension.block];
  const arma::uvec largest = arma::index_max(arma::abs(coefficients)).t();
  std::vector<Index> other_positions;
  for (Index position = 0; position < block.order(); ++position) {
    if (position == subspace.dimension.position) continue;
    other_positions.push_back(position);
    normalize_columns(columns[block.modes[position]] =
                          subspace.other_factors[position].cols(largest));
  }
  for (Index round = 0; round < (other_positions.size() > 1 ? 10U : 1U); ++round) {
    for (const Index position : other_positions) {
      arma::mat terms = coefficients;
      for (const Index other : other_positions) {
        if (other != position)
          terms %=
              compute_cross_product(subspace.other_factors[other], columns[block.modes[other]]);
      }
      weights = normalize_columns(columns[block.modes[position]] =
                                      compute_product(subspace.other_factors[position], terms));
    }
  }
  for (const Index mode : block.modes) weights /= std::sqrt(problem.modes[mode].size);
}

}  // namespace

bool rotate_shared_components(const Problem& problem, State& state, Index mode, Index max_rank) {
  convert_main_effects_to_components(problem, state, mode, max_rank);
  const arma::uvec rotatable = find_rotatable_components(problem, state, mode);
  if (rotatable.n_elem < 2 || rotatable.n_elem > problem.modes[mode].size) return false;
  arma::mat basis = state.means[mode].cols(rotatable);
  const arma::mat triangular_factor = orthonormalize(basis);
  std::vector<BlockSubspace> subspaces;
  for (const BlockDimension& dimension : problem.modes[mode].block_dimensions)
    subspaces.push_back(
        compute_block_subspace(problem, state, dimension, rotatable, triangular_factor));
  arma::mat rotation = compute_rotation(
      subspaces, [](const BlockSubspace& subspace) { return subspace.directions; });
  arma::umat active_mask = assign_directions(subspaces, rotation);
  decorrelate_groups(subspaces, active_mask, rotation);
  project_onto_common_subspaces(subspaces, active_mask, rotation);
  select_shared_directions(active_mask, rotation);
  for (Index index = 0; index < subspaces.size(); ++index) {
    const arma::mat unshared = find_unshared_directions(
        subspaces[index], rotation.cols(arma::find(active_mask.row(index))));
    if (unshared.n_cols == 0) continue;
    arma::umat unshared_mask(subspaces.size(), unshared.n_cols, arma::fill::zeros);
    unshared_mask.row(index).ones();
    rotation = arma::join_rows(rotation, unshared);
    active_mask = arma::join_rows(active_mask, unshared_mask);
  }
  const bool same_structure =
      active_mask.n_cols == rotatable.n_elem &&
      arma::accu(active_mask) == arma::accu(state.weights.cols(rotatable) != 0);
  if (same_structure || state.rank() - rotatable.n_elem + rotation.n_cols > max_rank) return false;

  Factors columns;
  for (const Mode& mode_spec : problem.modes)
    columns.emplace_back(mode_spec.size, rotation.n_cols, arma::fill::zeros);
  arma::mat weights(problem.blocks.size(), rotation.n_cols, arma::fill::zeros);
  columns[mode] = compute_product(basis, rotation);
  for (Index index = 0; index < subspaces.size(); ++index) {
    if (subspaces[index].used.is_empty()) continue;
    arma::rowvec block_weights;
    refit_loadings(problem, subspaces[index],
                   solve_coefficients(subspaces[index], rotation, active_mask.row(index)), columns,
                   block_weights);
    weights.row(subspaces[index].dimension.block) = block_weights;
  }
  for (arma::mat& column : columns) column *= std::sqrt(column.n_rows);
  state.weights.cols(rotatable).zeros();
  append_components(state, columns, weights);
  remove_unused_components(problem, state);
  return true;
}

}  // namespace rankfold::gmmm
