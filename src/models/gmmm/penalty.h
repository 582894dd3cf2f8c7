#ifndef RANKFOLD_MODELS_GMMM_PENALTY_H
#define RANKFOLD_MODELS_GMMM_PENALTY_H

// The part of the objective other than the loss: the penalized likelihood's penalties, or the
// Kullback-Leibler divergence of the posterior from the prior.

#include "models/gmmm/state.h"
#include "solvers/rows.h"

namespace rankfold::gmmm {

double compute_geometric_mean(const arma::vec& values);

double compute_total_penalty(const Problem& problem, const State& state);
// Penalized likelihood only: the penalty on the column of `component` in `mode`.
double compute_column_penalty(const Problem& problem, const State& state, Index mode,
                              Index component);
// The contribution of each component's column in `mode` to the total penalty, at convergence.
arma::vec compute_column_costs(const Problem& problem, const State& state, Index mode);
// The contribution of `weight`. Under the penalized likelihood, it is the minimum ridge penalty of
// the block's auxiliary modes.
double compute_weight_penalty(const Block& block, const State& state, double weight);
// Evidence only: minus the log prior probability of a component's set of blocks, up to a constant.
// As under a beta-binomial prior, the more blocks use a component, the likelier it is in another.
double compute_pattern_cost(const State& state, Index active_block_count);
// The increase in that cost if `block` joins `other_block_count` others, plus its threshold.
double compute_activation_cost(const State& state, Index block, Index other_block_count);
// The exponent of the weight in that penalty.
double get_weight_exponent(const Block& block);

RowPenalty build_mode_penalty(const Problem& problem, const State& state,
                              const ModeColumns& columns);
// The penalty on a block's weights, or a quadratic majorizer of it.
RowPenalty build_weight_step_penalty(const Block& block, const State& state,
                                     const arma::vec& weights);

// Penalized likelihood only: rescales each component to the minimum penalty that leaves every
// block's linear predictor unchanged.
void rebalance_scales(const Problem& problem, State& state);
// Sets the weights of effects, and of blocks without auxiliary modes, to 1, as the penalized
// likelihood requires. Then rebalances the scales.
void normalize_penalized_state(const Problem& problem, State& state);

}  // namespace rankfold::gmmm

#endif
