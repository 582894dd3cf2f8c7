#include "models/gmmm/fit.h"

#include <algorithm>
#include <cmath>

#include "models/gmmm/penalty.h"
#include "models/gmmm/refiner.h"

namespace rankfold::gmmm {
namespace {

using Move = std::function<bool(State&)>;

class StructureSearch {
 public:
  StructureSearch(const Problem& problem, State start, const Options& options)
      : problem_(problem),
        options_(options),
        refiner_(problem, options),
        state_(std::move(start)),
        random_(options.seed) {}

  Result run() {
    const bool constrained =
        std::any_of(problem_.modes.begin(), problem_.modes.end(),
                    [](const Mode& mode) { return mode.penalty != Penalty::ridge; });
    // The first search uses the evidence for either criterion: from a random start, the penalized
    // likelihood seldom finds the structure.
    const bool search = options_.start != SearchProgress::given;
    set_searching(search);
    if (options_.start == SearchProgress::extended) {
      fit_new_levels();
      if (!has_moves()) {
        Result result = finish();
        if (result.state.rank() == options_.max_rank) return result;
        state_ = std::move(result.state);
        set_searching(true);
      }
    }
    if (options_.start == SearchProgress::unsearched ||
        options_.start == SearchProgress::extended) {
      State start = state_;
      search_structure();
      if (state_.rank() == options_.max_rank) search_sparse_structure(std::move(start));
      if (!constrained && options_.criterion == Criterion::evidence) add_correlated_components();
    }
    if (search && constrained) impose_constraints(problem_, state_);
    state_.constrained = constrained;
    if (options_.criterion == Criterion::penalized_likelihood) switch_to_penalized_likelihood();
    if (search && (constrained || !state_.is_variational())) search_structure();
    const auto has_sizes = [](const BlockState& block) { return block.noise.has_sizes(); };
    // Count sizes and smooth priors are estimated between runs of the solver.
    if (!search && (std::any_of(state_.blocks.begin(), state_.blocks.end(), has_sizes) ||
                    has_mode(&Mode::is_smooth)))
      converge_initial_state();
    return finish();
  }

 private:
  Result finish() {
    set_searching(false);
    if (state_.constrained && state_.is_variational()) select_lasso_support();
    if (has_mode(&Mode::has_hard_shape)) apply_shape_constraints();
    return run_final_phase();
  }

  [[nodiscard]] bool has_moves() const {
    return state_.rank() < options_.max_rank || problem_.blocks.size() > 1;
  }

  [[nodiscard]] bool has_mode(bool (Mode::*predicate)() const) const {
    return std::any_of(problem_.modes.begin(), problem_.modes.end(), std::mem_fn(predicate));
  }

  // The search regularizes the features' noise. A feature whose noise variance fell to 0 would have
  // a component to itself, which no move could remove.
  void set_searching(bool searching) {
    for (BlockState& block : state_.blocks) block.noise.has_strong_feature_prior = searching;
    state_.data_fraction = searching ? std::nullopt : std::optional(kFinalDataFraction);
  }

  void fit_new_levels() {
    Monitor monitor({options_.extension_sweep_count, 0});
    refiner_.refine(state_, monitor, Pruning::none);
    refiner_.fit_count_sizes(state_);
  }

  void converge_initial_state() {
    objective_ = refiner_.converge(state_);
    if (options_.start == SearchProgress::extended) return;
    for (int round = 0; round < options_.initial_size_round_count; ++round)
      objective_ = refiner_.update_count_sizes(state_, objective_);
  }

  [[nodiscard]] bool is_rotatable() const { return state_.is_variational() && !state_.constrained; }

  [[nodiscard]] bool has_improved_since(double previous_objective) const {
    return !state_.is_variational() ||
           previous_objective - objective_ >
               options_.min_improvement_per_cell * problem_.observed_count();
  }

  bool accept_if_better(State& trial, double objective) {
    const double tolerance = trial.is_variational() ? 0 : options_.penalized_acceptance_tolerance;
    if (objective >= (1 - tolerance) * objective_) return false;
    state_ = std::move(trial);
    objective_ = objective;
    return true;
  }

  // Returns whether `move` was accepted and changed the structure. A lower objective alone is not
  // enough, because the trial has had more sweeps than the incumbent.
  bool try_move(const Move& move) {
    State trial = state_;
    if (!move(trial)) return false;
    const double objective = refiner_.converge(trial, objective_);
    const bool same_structure = trial.rank() == state_.rank() &&
                                trial.active_weight_count() == state_.active_weight_count();
    return accept_if_better(trial, objective) && !same_structure;
  }

  // Returns whether the rank exceeds its previous maximum by enough to continue forward selection.
  // At a high rank, a few additions with a small improvement imply that further ones improve less.
  bool try_forward_step(const Move& move) {
    State trial = state_;
    if (!move(trial)) return false;
    double objective = refiner_.converge(trial);
    const auto lacks_sizes = [](const BlockState& block) {
      return block.noise.has_sizes() && !block.noise.size_penalty;
    };
    if (trial.rank() > state_.rank() ||
        std::any_of(trial.blocks.begin(), trial.blocks.end(), lacks_sizes))
      objective = refiner_.update_count_sizes(trial, objective);
    // Pruned candidates can perturb the other components, so the survivors are tried again alone.
    if (objective >= objective_ && trial.is_variational()) {
      const State extended = std::exchange(trial, state_);
      if (!append_new_components(extended, trial)) return false;
      objective = refiner_.converge(trial, objective_);
    }
    const double previous_objective = objective_;
    if (!accept_if_better(trial, objective)) return false;
    const Index previous_max_rank =
        std::exchange(max_rank_reached_, std::max(max_rank_reached_, state_.rank()));
    const Index divisor = has_improved_since(previous_objective)
                              ? options_.rank_increase_divisor
                              : options_.stalled_rank_increase_divisor;
    return state_.rank() > previous_max_rank + previous_max_rank / divisor;
  }

  [[nodiscard]] Index limit_new_component_count(const State& state, Index requested_count) const {
    return std::min(requested_count, options_.max_rank - std::min(options_.max_rank, state.rank()));
  }

  [[nodiscard]] bool has_many_blocks(const Mode& mode) const {
    return mode.block_dimensions.size() > options_.max_batch_block_count;
  }

  [[nodiscard]] Index scale_batch_size(Index size, const Mode& mode) const {
    return has_many_blocks(mode)
               ? divide_ceil(size * options_.max_batch_block_count, mode.block_dimensions.size())
               : size;
  }

  static Index count_individual_components(const State& state) {
    return state.rank() == 0 ? 0 : arma::accu(arma::sum(state.weights != 0) == 1);
  }

  [[nodiscard]] bool has_many_linked_blocks() const {
    return std::any_of(problem_.modes.begin(), problem_.modes.end(),
                       [&](const Mode& mode) { return has_many_blocks(mode); });
  }

  // An individual component shows that the joint steps have found the strong shared ones.
  [[nodiscard]] bool needs_block_step() const {
    return has_many_linked_blocks() && count_individual_components(state_) > 0 &&
           state_.rank() + problem_.blocks.size() <= options_.max_rank;
  }

  bool try_activation() {
    return try_move(
        [&](State& trial) { return activate_components(problem_, trial, options_, random_); });
  }

  bool add_joint_components() {
    bool added = false;
    for (const Mode& mode : problem_.modes) {
      const Move move = [&](State& trial) {
        const Index individual_count = count_individual_components(trial);
        const Index count = limit_new_component_count(
            trial, std::max(options_.min_batch_size, trial.rank() - individual_count +
                                                         scale_batch_size(individual_count, mode)));
        return add_residual_components(problem_, trial, mode.block_dimensions, count,
                                       ResidualWeighting::fitted, options_, random_);
      };
      if (mode.is_shared() && try_forward_step(move)) added = true;
    }
    return added;
  }

  // Finds components that are too weak to detect against the other blocks' noise.
  bool add_block_components(ResidualWeighting weighting) {
    return try_forward_step([&](State& trial) {
      bool changed = false;
      for (Index block = 0; block < problem_.blocks.size(); ++block) {
        BlockDimension longest{block, 0};
        for (Index position = 1; position < problem_.blocks[block].order(); ++position) {
          if (problem_.count_start_parameters({block, position}) >
              problem_.count_start_parameters(longest))
            longest.position = position;
        }
        // A linked block has already had candidates from `add_joint_components`.
        const Mode& hub =
            problem_.modes[problem_.blocks[block].modes[problem_.find_hub_position(block)]];
        const Index requested_count =
            std::max<Index>(std::max(scale_batch_size(options_.min_batch_size, hub),
                                     trial.find_active_components(block).n_elem) /
                                (hub.is_shared() ? options_.linked_batch_divisor : 1),
                            1);
        changed = add_residual_components(problem_, trial, {longest},
                                          limit_new_component_count(trial, requested_count),
                                          weighting, options_, random_) ||
                  changed;
      }
      return changed;
    });
  }

  // Rotates and merges components. Returns whether the structure changed.
  bool simplify_structure() {
    if (!is_rotatable()) return false;
    bool changed = false;
    for (Index mode = 0; mode < problem_.modes.size(); ++mode) {
      const Move move = [&](State& trial) {
        return rotate_shared_components(problem_, trial, mode, options_.max_rank);
      };
      if (problem_.modes[mode].is_shared() && try_move(move)) changed = true;
    }
    while (try_move([&](State& trial) { return merge_collinear_components(problem_, trial); }))
      changed = true;
    return changed;
  }

  // A constrained search follows an unconstrained one, and reuses its test results.
  void decouple_unrelated_blocks() {
    if (is_rotatable()) flag_independent_blocks(problem_, state_, options_, random_);
    if (state_.is_variational() && decouple_independent_blocks(problem_, state_, options_.max_rank))
      objective_ = refiner_.converge(state_);
  }

  void search_structure() {
    converge_initial_state();
    max_rank_reached_ = state_.rank();
    for (int round = 0; round < options_.max_search_round_count; ++round) {
      const double initial_objective = objective_;
      const bool activated = try_activation();
      if (add_joint_components()) {
        simplify_structure();
        if (needs_block_step() && add_block_components(ResidualWeighting::fitted))
          simplify_structure();
        continue;
      }
      bool added = false;
      while (add_block_components(ResidualWeighting::fitted) ||
             (state_.is_variational() && add_block_components(ResidualWeighting::homoscedastic)))
        added = true;
      // Components that were added for one block may prove to be shared.
      const double previous_objective = objective_;
      if (!(added || activated || has_improved_since(initial_objective))) break;
      if (!simplify_structure() || !has_improved_since(previous_objective)) break;
    }
    for (int round = 0; round < options_.max_final_activation_round_count && try_activation();
         ++round)
      simplify_structure();
    decouple_unrelated_blocks();
  }

  // At the maximum rank, a block cannot have the components that it needs, and uses all those of
  // the other blocks as substitutes. So the search is repeated with a threshold on the weights.
  void search_sparse_structure(State start) {
    if (count_individual_components(state_) == state_.rank()) return;
    if (!set_weight_thresholds(problem_, state_, options_, random_)) return;
    for (Index block = 0; block < start.blocks.size(); ++block)
      start.blocks[block].weight_threshold = state_.blocks[block].weight_threshold;
    const double dense_objective = refiner_.converge(state_);
    State dense = std::exchange(state_, std::move(start));
    search_structure();
    accept_if_better(dense, dense_objective);
    for (BlockState& block : state_.blocks) block.weight_threshold = 0;
    objective_ = refiner_.converge(state_);
    while (add_block_components(ResidualWeighting::fitted)) continue;
  }

  // Where the evidence has found correlations, weak components that it rejects improve predictions,
  // because other blocks inform their scores. So one step omits the Occam factors. That favours
  // noise in proportion to the other blocks' rank, so it is skipped on many blocks.
  void add_correlated_components() {
    const auto is_null = [](const auto& correlation) { return correlation == nullptr; };
    if (state_.rank() == options_.max_rank || has_many_linked_blocks() ||
        std::all_of(state_.correlations.begin(), state_.correlations.end(), is_null))
      return;
    state_.data_fraction = kMaxDataFraction;
    objective_ = refiner_.converge(state_);
    add_block_components(ResidualWeighting::fitted);
  }

  void switch_to_penalized_likelihood() {
    state_.criterion = Criterion::penalized_likelihood;
    for (auto& covariance : state_.covariances) covariance = nullptr;
    for (auto& correlation : state_.correlations) correlation = nullptr;
    for (BlockState& block : state_.blocks) block.noise = block.noise.copy_without_dispersion();
    normalize_penalized_state(problem_, state_);
  }

  // Relaxed lasso: selects the zeros here, and the final phase fits the rest without shrinkage.
  void select_lasso_support() {
    for (int round = 0; round <= options_.lasso_round_count; ++round) {
      Monitor monitor({options_.lasso_sweep_count, 0});
      AlternatingSolver(problem_, state_, options_).run(monitor);
      set_lasso_thresholds(problem_, state_, round == options_.lasso_round_count);
    }
  }

  // Unimodality and orthogonality apply only after the search, whose moves they would obstruct.
  void apply_shape_constraints() {
    state_.constrained = true;
    for (auto& correlation : state_.correlations) correlation = nullptr;
    state_.shaped = true;
    Monitor monitor({options_.shape_sweep_count, 0});
    AlternatingSolver(problem_, state_, options_).run(monitor);
  }

  Result run_final_phase() {
    while (true) {
      Monitor monitor(options_.stopping);
      const bool allows_pruning =
          options_.stopping.max_sweeps >= options_.min_sweep_count_for_pruning;
      const Refiner::Outcome outcome =
          refiner_.refine(state_, monitor, allows_pruning ? Pruning::unsupported : Pruning::none);
      if (outcome.has_pruned) continue;
      remove_unused_components(problem_, state_);
      const double objective = refiner_.compute_objective(state_, outcome);
      return {std::move(state_), monitor.trace(), monitor.status(), objective};
    }
  }

  const Problem& problem_;
  const Options& options_;
  Refiner refiner_;
  State state_;
  Random random_;
  double objective_ = 0;
  Index max_rank_reached_ = 0;
};

}  // namespace

Result fit_model(const Problem& problem, State start, const Options& options) {
  return StructureSearch(problem, std::move(start), options).run();
}

State score_rows(const Problem& problem, State state, Index mode, const Options& options) {
  state.covariances[mode] = nullptr;
  for (BlockState& block : state.blocks) {
    if (!state.is_variational()) block.noise = block.noise.copy_without_dispersion();
  }
  const auto solve = [&](Criterion criterion) {
    state.criterion = criterion;
    Monitor monitor(options.scoring_stopping);
    AlternatingSolver(problem, state, options, mode).run(monitor);
  };
  // Far from the optimum, a count's posterior variance is so large that the update diverges. So the
  // variational solve starts from the posterior mode.
  const bool gaussian =
      std::all_of(state.blocks.begin(), state.blocks.end(),
                  [](const BlockState& block) { return block.noise.is_gaussian(); });
  const Criterion criterion = state.criterion;
  if (state.is_variational() && !gaussian) {
    const auto covariances = std::exchange(state.covariances, {problem.modes.size(), nullptr});
    solve(Criterion::penalized_likelihood);
    state.covariances = covariances;
  }
  solve(criterion);
  return state;
}

}  // namespace rankfold::gmmm
