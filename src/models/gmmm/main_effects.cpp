// A main effect is equivalent to a component whose loadings are all 1. These moves convert between
// the two.

#include "models/gmmm/moves.h"
#include "solvers/rows.h"

namespace rankfold::gmmm {

void absorb_main_effects(const Problem& problem, State& state) {
  for (Index block = 0; block < problem.blocks.size(); ++block) {
    const Block& block_spec = problem.blocks[block];
    const arma::uvec used = state.find_active_components(block);
    for (Index position = 0; block_spec.order() == 2 && position < 2; ++position) {
      const Index mode = block_spec.modes[position];
      const Index other = block_spec.modes[1 - position];
      const Index effect_index = block_spec.find_main_effect(position);
      if (effect_index == kNoColumn || block_spec.effects[effect_index].fixed_weight) continue;
      // A mean in the longer mode's scores would add more penalty than the main effect that it
      // replaces.
      if (used.is_empty() || problem.modes[other].is_shared() ||
          (!problem.modes[mode].is_shared() &&
           problem.modes[mode].size < problem.modes[other].size)) {
        continue;
      }
      arma::mat& effect = state.blocks[block].effects[effect_index];
      const arma::mat scores = state.means[mode](block_spec.rows[position], used);
      const arma::mat overlap =
          compute_cross_product(effect.rows(block_spec.rows[position]), scores);
      arma::mat coefficients(1, used.n_elem, arma::fill::zeros);
      solve_rows(as_input(pack_symmetric(compute_cross_product(scores, scores))), as_input(overlap),
                 RowPenalty::create_uniform(used.n_elem, 1), coefficients);
      const arma::mat explained = compute_product(scores, coefficients.t());
      const auto null_fraction =
          static_cast<double>(used.n_elem + 4) / static_cast<double>(scores.n_rows);
      if (compute_inner_product(explained, explained) <
          3 * null_fraction * compute_inner_product(effect, effect))
        continue;
      effect.rows(block_spec.rows[position]) -= explained;
      for (Index column = 0; column < used.n_elem; ++column) {
        state.means[other].col(used[column]) += coefficients[column] *
                                                state.blocks[block].effect_weights[effect_index] /
                                                state.weights(block, used[column]);
      }
    }
  }
}

void convert_main_effects_to_components(const Problem& problem, State& state, Index mode,
                                        Index max_rank) {
  for (const BlockDimension& dimension : problem.modes[mode].block_dimensions) {
    const Block& block = problem.blocks[dimension.block];
    const Index effect_index = block.find_main_effect(dimension.position);
    if (effect_index == kNoColumn || block.effects[effect_index].fixed_weight ||
        block.order() != 2 || state.rank() >= max_rank)
      continue;
    const Index other = block.modes[1 - dimension.position];
    const bool saturated = state.find_active_components(dimension.block).n_elem + 1 >=
                           block.rows[1 - dimension.position].n_elem;
    double& scale = state.blocks[dimension.block].effect_weights[effect_index];
    if (!saturated || std::abs(scale) < 1e-3 * block.effect_scale) continue;
    Factors columns;
    for (const Mode& mode_spec : problem.modes)
      columns.emplace_back(mode_spec.size, 1, arma::fill::zeros);
    columns[mode] = state.blocks[dimension.block].effects[effect_index];
    columns[other].ones();
    arma::vec weights(problem.blocks.size(), arma::fill::zeros);
    weights[dimension.block] = scale;
    append_components(state, columns, weights);
    scale *= 1e-6;
  }
}

}  // namespace rankfold::gmmm
