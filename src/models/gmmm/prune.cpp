#include "models/gmmm/moves.h"
#include "models/gmmm/penalty.h"

namespace rankfold::gmmm {
namespace {

// The increase in a block's loss when each weight is set to 0. With `refit` (for the evidence) the
// other weights are re-estimated, which detects a component that duplicates another.
arma::vec compute_loss_increases(const Quadratic& quadratic, const arma::vec& weights, bool refit) {
  const arma::vec negative_gradient =
      quadratic.right_side - compute_product(quadratic.gram, weights);
  if (!refit)
    return weights % negative_gradient + arma::square(weights) % quadratic.gram.diag() / 2;
  arma::mat optimal_weights = weights.t();
  arma::rowvec inverse(get_packed_size(weights.n_elem));
  solve_rows(as_input(pack_symmetric(quadratic.gram)),
             as_input(arma::mat(quadratic.right_side.t())),
             {1e-10 * quadratic.gram.diag() + 1e-200}, optimal_weights, as_output(inverse));
  return arma::square(optimal_weights.t()) / (2 * unpack_symmetric(inverse, weights.n_elem).diag());
}

double compute_loss(const Problem& problem, const State& state, Index block) {
  Workspace workspace;
  const BlockView view(problem, state, block);
  return problem.blocks[block]
      .data->visit(view.model(), state.blocks[block].noise.create_pass(Sums::none), 0, workspace)
      .total.loss;
}

// A non-Gaussian loss is flat where the cells are predicted almost surely, so its quadratic
// understates the loss without a large weight (the Hauck-Donner effect). Evaluates the loss without
// the weights whose `net_gains` are not positive, and apportions the error by their squares.
void correct_net_gains(const Problem& problem, const State& state, const AlternatingSolver& solver,
                       Index block, arma::mat& net_gains) {
  const BlockView view(problem, state, block);
  const arma::uvec block_row{block};
  const arma::uvec columns = arma::find(net_gains(block_row, view.components()).eval() <= 0);
  if (columns.is_empty()) return;
  const arma::uvec components = view.components()(columns);
  arma::vec removed(view.weights().n_elem, arma::fill::zeros);
  removed(columns) = view.weights()(columns);
  const Quadratic quadratic = solver.build_weight_quadratic(block);
  const double predicted_increase = compute_inner_product(
      removed,
      quadratic.right_side - compute_product(quadratic.gram, view.weights() - removed / 2));
  State reduced = state;
  reduced.weights(block_row, components).zeros();
  const double error = compute_loss(problem, reduced, block) - compute_loss(problem, state, block) -
                       predicted_increase;
  const arma::vec squares = arma::square(removed(columns));
  net_gains(block_row, components) += error * squares.t() / (arma::accu(squares) + 1e-300);
}

}  // namespace

bool prune_components(const Problem& problem, State& state, const AlternatingSolver& solver,
                      Pruning pruning, arma::mat net_gains) {
  const double penalty_fraction = pruning == Pruning::negligible ? 0.3 : 1;
  // `net_gains` receives each active weight's loss reduction minus the penalties that only it
  // incurs. Penalties on columns that several blocks use go into `shared_costs`.
  arma::rowvec shared_costs(state.rank(), arma::fill::zeros);
  for (Index block = 0; block < problem.blocks.size(); ++block) {
    const BlockView view(problem, state, block);
    if (view.components().is_empty()) continue;
    const arma::vec& weights = view.weights();
    const arma::vec explained = compute_loss_increases(solver.build_weight_quadratic(block),
                                                       weights, state.is_variational());
    for (Index column = 0; column < view.components().n_elem; ++column) {
      net_gains(block, view.components()[column]) +=
          explained[column] -
          penalty_fraction * compute_weight_penalty(problem.blocks[block], state, weights[column]);
    }
  }
  for (Index component = 0; component < state.rank(); ++component) {
    const arma::uvec blocks = arma::find(state.weights.col(component));
    // The marginal costs do not sum to the pattern's cost, so the remainder is shared.
    shared_costs[component] = penalty_fraction * compute_pattern_cost(state, blocks.n_elem);
    for (const Index block : blocks) {
      const double cost =
          penalty_fraction * compute_activation_cost(state, block, blocks.n_elem - 1);
      net_gains(block, component) -= cost;
      shared_costs[component] -= cost - penalty_fraction * state.blocks[block].weight_threshold;
    }
  }
  // Without auxiliary modes, a block can drop a component only through an unshared mode.
  arma::umat removable(arma::size(state.weights), arma::fill::zeros);
  for (Index mode = 0; mode < problem.modes.size(); ++mode) {
    const arma::uvec counts = count_active_blocks(problem, state, mode);
    const arma::vec costs = compute_column_costs(problem, state, mode);
    for (const Index component : arma::uvec(arma::find(counts))) {
      const double cost = penalty_fraction * costs[component];
      if (counts[component] > 1) shared_costs[component] += cost;
      for (const BlockDimension& dimension : problem.modes[mode].block_dimensions) {
        if (state.weights(dimension.block, component) == 0) continue;
        if (counts[component] == 1) net_gains(dimension.block, component) -= cost;
        if (state.is_variational() || !problem.blocks[dimension.block].auxiliary.is_empty() ||
            !problem.modes[mode].is_shared()) {
          removable(dimension.block, component) = 1;
        }
      }
    }
  }
  for (Index block = 0; state.is_variational() && block < problem.blocks.size(); ++block) {
    if (!state.blocks[block].noise.is_gaussian() && !problem.blocks[block].pooled &&
        !state.find_active_components(block).is_empty())
      correct_net_gains(problem, state, solver, block, net_gains);
  }
  const Index initial_weight_count = state.active_weight_count();
  const arma::uvec unsupported = arma::find(net_gains <= 0 && removable);
  state.weights(unsupported).zeros();
  net_gains(unsupported).zeros();
  state.weights.cols(arma::find(arma::sum(net_gains) <= shared_costs)).zeros();
  remove_unused_components(problem, state);
  return state.active_weight_count() < initial_weight_count;
}

}  // namespace rankfold::gmmm
