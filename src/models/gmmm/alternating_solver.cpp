#include "models/gmmm/alternating_solver.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "models/gmmm/parameter_expansion.h"
#include "models/gmmm/penalty.h"
#include "models/gmmm/updates.h"

namespace rankfold::gmmm {
namespace {

constexpr double kMinStep = 1e-3;
constexpr Index kUnacceleratedSweepCount = 3;
// Parameter expansion restarts the accelerator, which needs several sweeps of history.
constexpr Index kExpansionPeriod = 8;

}  // namespace

AlternatingSolver::AlternatingSolver(const Problem& problem, State& state, const Options& options,
                                     std::optional<Index> only_mode)
    : problem_(problem),
      state_(state),
      options_(options),
      scoring_(only_mode.has_value()),
      mode_order_(problem.modes.size()),
      first_positions_(problem.blocks.size(), kNoColumn),
      last_positions_(problem.blocks.size()),
      equations_(problem.blocks.size()),
      workspaces_(problem.blocks.size()) {
  std::iota(mode_order_.begin(), mode_order_.end(), 0);
  std::stable_partition(mode_order_.begin(), mode_order_.end(),
                        [&](Index mode) { return problem.modes[mode].is_shared(); });
  if (only_mode) mode_order_ = {*only_mode};
  for (const Index mode : mode_order_) {
    for (const BlockDimension& dimension : problem.modes[mode].block_dimensions) {
      if (first_positions_[dimension.block] == kNoColumn)
        first_positions_[dimension.block] = dimension.position;
      last_positions_[dimension.block] = dimension.position;
    }
  }
  objective_ = evaluate_objective();
}

double AlternatingSolver::compute_block_loss(Index block) {
  equations_[block] = {};
  equations_[block] = build_block_equations(problem_, state_, {block, first_positions_[block]},
                                            LossTotals::requested, workspaces_[block]);
  return equations_[block].systems.total.loss + state_.blocks[block].noise.compute_elbo_penalty() +
         (state_.is_variational() ? 0 : problem_.blocks[block].conjugate);
}

double AlternatingSolver::evaluate_objective() {
  double objective = compute_total_penalty(problem_, state_);
  for (Index block = 0; block < problem_.blocks.size(); ++block)
    objective += compute_block_loss(block);
  return objective;
}

bool AlternatingSolver::is_expansion_sweep() const {
  return state_.is_variational() && !state_.constrained && !scoring_ && step_ == 1 &&
         sweep_count_ % kExpansionPeriod == 1;
}

void AlternatingSolver::run_sweep() {
  const Refit refit = scoring_ ? Refit::levels : Refit::levels_and_prior;
  for (const Index mode : mode_order_) {
    const std::vector<BlockDimension>& block_dimensions = problem_.modes[mode].block_dimensions;
    for (const BlockDimension& dimension : block_dimensions) {
      if (dimension.position != first_positions_[dimension.block]) {
        equations_[dimension.block] = build_block_equations(
            problem_, state_, dimension, LossTotals::skipped, workspaces_[dimension.block]);
      }
      update_noise(equations_[dimension.block], state_.blocks[dimension.block].noise, refit);
    }
    ModeSystem system(problem_, state_, mode, options_);
    for (const BlockDimension& dimension : block_dimensions) {
      system.add(state_, dimension.block, equations_[dimension.block]);
      if (dimension.position != last_positions_[dimension.block]) equations_[dimension.block] = {};
    }
    system.solve(state_, step_, refit, sweep_count_ == 0);
    for (const BlockDimension& dimension : block_dimensions) {
      if (scoring_ || dimension.position != last_positions_[dimension.block]) continue;
      // The pooled equations are inaccurate at the updated high-missing rows, so they are rebuilt.
      const Block& block = problem_.blocks[dimension.block];
      if (state_.is_pooled(block) && block.has_high_missing_levels(dimension.position)) {
        equations_[dimension.block] = build_block_equations(
            problem_, state_, dimension, LossTotals::skipped, workspaces_[dimension.block]);
      }
      update_weights(problem_, state_, dimension.block, equations_[dimension.block], step_);
    }
  }
  if (!state_.is_variational() && !scoring_) rebalance_scales(problem_, state_);
  if (is_expansion_sweep()) apply_parameter_expansion(problem_, state_);
}

// Backtracks on `step_` until a sweep lowers the objective. The first sweep may start from a state
// without a valid objective: one that has no covariances, or is infeasible.
void AlternatingSolver::run_backtracking_sweep() {
  const State previous = state_;
  const double max_objective =
      sweep_count_ == 0 && (state_.is_variational() || state_.constrained) ? HUGE_VAL : objective_;
  for (; step_ >= kMinStep; step_ /= 3) {
    run_sweep();
    const double objective = evaluate_objective();
    if (std::isfinite(objective) && objective <= max_objective) {
      objective_ = objective;
      step_ = std::min(1.5 * step_, 1.0);
      return;
    }
    state_ = previous;
    evaluate_objective();
    if (objective - max_objective < 1e-9 * std::abs(max_objective)) break;
  }
  step_ = 1;
}

void AlternatingSolver::extrapolate(const arma::vec& point) {
  const std::optional<arma::vec> proposal =
      accelerator_.propose_point(point, flatten_state(problem_, state_));
  if (!proposal || !proposal->is_finite()) return;
  const State unaccelerated = state_;
  unflatten_state(problem_, *proposal, state_);
  for (Index mode = 0; state_.constrained && mode < problem_.modes.size(); ++mode) {
    const Penalty penalty = problem_.modes[mode].penalty;
    if (penalty == Penalty::nonnegative) state_.means[mode].clamp(0, arma::datum::inf);
    if (state_.is_shaped(problem_.modes[mode])) project_onto_shape(problem_, state_, mode);
    if (penalty == Penalty::lasso)
      state_.means[mode](arma::find(unaccelerated.means[mode] == 0)).zeros();
  }
  if (!state_.is_variational()) normalize_penalized_state(problem_, state_);
  std::vector<NormalEquations> equations =
      std::exchange(equations_, std::vector<NormalEquations>(equations_.size()));
  const double objective = evaluate_objective();
  if (objective < objective_) {
    objective_ = objective;
    return;
  }
  accelerator_.reject_proposal();
  state_ = unaccelerated;
  equations_ = std::move(equations);
}

void AlternatingSolver::run(Monitor& monitor) {
  while (monitor.is_running()) {
    if (is_expansion_sweep()) accelerator_ = {};
    const bool accelerated =
        sweep_count_ >= kUnacceleratedSweepCount && !scoring_ && !is_expansion_sweep();
    const arma::vec point = accelerated ? flatten_state(problem_, state_) : arma::vec();
    run_backtracking_sweep();
    if (accelerated) extrapolate(point);
    ++sweep_count_;
    // The ELBO is defined only up to a constant, so the tolerance is relative to the number of
    // observed cells, each of which contributes about 1.
    state_.is_variational() ? monitor.record_scaled_objective(objective_, problem_.observed_count())
                            : monitor.record_objective(objective_);
  }
}

Quadratic AlternatingSolver::build_weight_quadratic(Index block) const {
  return build_weight_equations(BlockView(problem_, state_, block), equations_[block]);
}

}  // namespace rankfold::gmmm
