#include "models/gmmm/refiner.h"

#include <algorithm>

#include "models/gmmm/elbo_correction.h"
#include "models/gmmm/gradient.h"
#include "models/gmmm/penalty.h"

namespace rankfold::gmmm {

Refiner::Outcome Refiner::refine(State& state, Monitor& monitor, Pruning pruning) const {
  const bool uses_gradient = !state.is_variational() && options_.descent.has_value();
  if (uses_gradient) minimize_by_gradient(problem_, state, *options_.descent, monitor);
  if (!monitor.is_running() && pruning == Pruning::none) return {false, monitor.trace().back()};
  AlternatingSolver solver(problem_, state, options_);
  solver.run(monitor);
  Outcome outcome{false, monitor.trace().back()};
  if (pruning == Pruning::none) return outcome;
  const ElboCorrection correction = pruning == Pruning::unsupported
                                        ? compute_elbo_correction(problem_, state)
                                        : ElboCorrection{0, arma::zeros(arma::size(state.weights))};
  outcome.has_pruned = prune_components(problem_, state, solver, pruning, correction.by_weight);
  if (pruning == Pruning::unsupported && !outcome.has_pruned) outcome.correction = correction.total;
  return outcome;
}

double Refiner::compute_objective(const State& state, const Outcome& outcome) const {
  return outcome.objective - (outcome.correction ? *outcome.correction
                                                 : compute_elbo_correction(problem_, state).total);
}

double Refiner::converge(State& state, double cutoff) const {
  if (!state.is_variational()) normalize_penalized_state(problem_, state);
  double previous_objective = HUGE_VAL;
  const Index last_stage = state.is_variational() ? options_.stage_sweep_counts.size() - 1
                                                  : options_.last_penalized_stage;
  for (Index stage = 0;; ++stage) {
    if (!state.constrained && state.is_variational()) absorb_main_effects(problem_, state);
    const std::vector<ColumnId> ids = state.ids;
    Monitor monitor(state.is_variational()
                        ? StoppingRule{options_.stage_sweep_counts[stage > last_stage ? 0 : stage],
                                       options_.trial_tolerance}
                        : options_.penalized_trial_stopping);
    const Outcome outcome =
        refine(state, monitor, stage == 0 ? Pruning::negligible : Pruning::unsupported);
    if (stage > 0 && cutoff < HUGE_VAL && state.is_variational()) {
      const double excess = compute_objective(state, outcome) - cutoff;
      const double improvement = previous_objective - monitor.trace().back();
      if (excess > std::max(options_.remaining_improvement_factor * improvement, 0.0))
        return HUGE_VAL;
    }
    if (stage == 1) enforce_block_rank_limits(state);
    previous_objective = monitor.trace().back();
    const bool done = monitor.has_stopped_early() || stage >= last_stage;
    if (!outcome.has_pruned && done && stage > 0 && state.ids == ids)
      return compute_objective(state, outcome);
  }
}

bool Refiner::fit_count_sizes(State& state) const {
  bool changed = false;
  for (Index block = 0; block < problem_.blocks.size(); ++block) {
    const Block& block_spec = problem_.blocks[block];
    Noise& noise = state.blocks[block].noise;
    if (!noise.has_sizes()) continue;
    const BlockView view(problem_, state, block);
    Kruskal model = view.model();
    if (block_spec.has_small_variances(model.rank())) model.add_covariance = nullptr;
    changed = noise.fit_sizes(*block_spec.data, model,
                              options_.min_size_improvement_per_cell * block_spec.observed_count) ||
              changed;
  }
  return changed;
}

double Refiner::update_count_sizes(State& state, double objective) const {
  return fit_count_sizes(state) ? converge(state) : objective;
}

void Refiner::enforce_block_rank_limits(State& state) const {
  for (Index mode = 0; state.is_variational() && !state.constrained && mode < problem_.modes.size();
       ++mode) {
    const std::vector<BlockDimension>& block_dimensions = problem_.modes[mode].block_dimensions;
    const bool exceeds_limit = std::any_of(
        block_dimensions.begin(), block_dimensions.end(), [&](const BlockDimension& dimension) {
          return state.find_active_components(dimension.block).n_elem >
                 problem_.blocks[dimension.block].max_rank();
        });
    if (exceeds_limit && problem_.modes[mode].is_shared())
      rotate_shared_components(problem_, state, mode, options_.max_rank);
  }
}

}  // namespace rankfold::gmmm
