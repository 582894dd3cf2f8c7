#ifndef RANKFOLD_MODELS_GMMM_MOVES_H
#define RANKFOLD_MODELS_GMMM_MOVES_H

// The moves of the structure search, which change the set of components and the blocks that use
// them. A move returns whether it changed `state`. The search then iterates the trial state to
// convergence, and accepts it only if its objective is lower.

#include "models/gmmm/alternating_solver.h"
#include "models/gmmm/power_iteration.h"

namespace rankfold::gmmm {

// Forward selection: adds up to `count` components from the residuals of some blocks, concatenated
// along the mode that `block_dimensions` have in common.
bool add_residual_components(const Problem& problem, State& state,
                             const std::vector<BlockDimension>& block_dimensions, Index count,
                             ResidualWeighting weighting, const Options& options, Random& random);
// Sets each block's `weight_threshold` to the log evidence of its strongest residual component, up
// to `max_negligible_fraction` of its signal. Returns whether any exceeds the cost of sharing.
bool set_weight_thresholds(const Problem& problem, State& state, const Options& options,
                           Random& random);
// Appends to `state` the components that only `extended`, which was derived from it, has.
bool append_new_components(const State& extended, State& state);
// Activates in each block the components of other blocks that its residuals support.
bool activate_components(const Problem& problem, State& state, const Options& options,
                         Random& random);
// Rotates the components of a shared mode, so that each block uses only as many as its rank.
bool rotate_shared_components(const Problem& problem, State& state, Index mode, Index max_rank);
// Sets `independent` for each block whose data has no significant dependence on another block's.
void flag_independent_blocks(const Problem& problem, State& state, const Options& options,
                             Random& random);
// Replaces those blocks' shared components by unshared ones. The search always accepts this move.
bool decouple_independent_blocks(const Problem& problem, State& state, Index max_rank);
// Merges components of different blocks whose columns in a shared mode are nearly collinear.
bool merge_collinear_components(const Problem& problem, State& state);

enum class Pruning {
  none,
  negligible,   // only weights and components that have nearly vanished
  unsupported,  // all whose penalty exceeds their reduction of the loss
};
// `net_gains` has the log evidence for each weight beyond the ELBO's.
bool prune_components(const Problem& problem, State& state, const AlternatingSolver& solver,
                      Pruning pruning, arma::mat net_gains);

// Moves the part of each main effect that lies in the span of the block's scores into the loadings.
// The linear predictor is unchanged; alternating updates would converge to this very slowly.
void absorb_main_effects(const Problem& problem, State& state);
// In a block with as many components as columns, a main effect acts as one of them and obscures
// which are shared. Converts it to a component, if `max_rank` allows.
void convert_main_effects_to_components(const Problem& problem, State& state, Index mode,
                                        Index max_rank);
// Rotates the components towards the modes' lasso and sign constraints, and enables those.
void impose_constraints(const Problem& problem, State& state);
// Evidence only: sets each lasso mode's thresholds from its posterior or, with `freeze`, so that
// its current zeros are fixed.
void set_lasso_thresholds(const Problem& problem, State& state, bool freeze);

}  // namespace rankfold::gmmm

#endif
