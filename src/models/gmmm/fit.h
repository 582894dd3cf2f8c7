#ifndef RANKFOLD_MODELS_GMMM_FIT_H
#define RANKFOLD_MODELS_GMMM_FIT_H

// The generalized multilinear mixed effects model: a joint factorization of linked blocks.

#include <array>
#include <cstdint>
#include <optional>

#include "models/gmmm/state.h"
#include "solvers/descent.h"

namespace rankfold::gmmm {

// How much of the structure search the initial state has had.
enum class SearchProgress {
  unsearched,  // search under the evidence, and then under `criterion`
  extended,    // the same, from a subsample's result whose other levels have only main effects
  searched,    // the search under the evidence is done
  given,       // no search: the components are only refined and pruned
};

// The options of a fit. The caller sets the first group. The rest are the schedule of the structure
// search and the solver's size switch.
struct Options {
  // The objective of the final fit.
  Criterion criterion = Criterion::evidence;
  // The gradient method for the penalized likelihood; empty for alternating updates.
  std::optional<Descent> descent;
  // The maximum number of components.
  Index max_rank = 0;
  // Which searches the initial state still needs.
  SearchProgress start = SearchProgress::unsearched;
  // The seed of the power iteration's random starts.
  std::uint64_t seed = 0;
  // The stopping rule of the final phase.
  StoppingRule stopping;
  // Evidence: the convergence tolerance of a stage of a trial.
  double trial_tolerance = 5e-5;

  // --- Rounds of the structure search ---

  // The maximum number of rounds of activation, forward selection and simplification.
  int max_search_round_count = 200;
  // The maximum number of rounds of activation and simplification after those.
  int max_final_activation_round_count = 3;
  // The improvement in log evidence per observed cell that counts as progress. Moves that improve
  // less are accepted, but do not prolong the search.
  double min_improvement_per_cell = 1e-3;
  // After a step that makes progress, forward selection continues if the rank exceeds its previous
  // maximum by more than that maximum divided by this.
  Index rank_increase_divisor = 30;
  // The same divisor after a step that improves by less than `min_improvement_per_cell`.
  Index stalled_rank_increase_divisor = 4;

  // --- Candidates ---

  // A forward step tries as many candidates as there are components, and at least this many.
  Index min_batch_size = 8;
  // Divides the batch size of a single block that has also had joint forward steps.
  Index linked_batch_divisor = 2;
  // The batches are sized as for at most this many linked blocks. With more, a joint step would
  // find individual components only a few at a time, so each is followed by a step on single
  // blocks.
  Index max_batch_block_count = 4;
  // The maximum number of components that one move activates in a block.
  Index max_activation_count = 8;
  // The minimum number of power iterations for a batch of candidates.
  int min_power_iteration_count = 6;
  // The maximum number of power iterations.
  int max_power_iteration_count = 24;
  // Power iteration stops when the largest strength, relative to the noise's bulk edge, increases
  // by no more than this multiple of `trial_tolerance`.
  double power_iteration_tolerance_ratio = 40;
  // The strength, relative to the bulk edge, above which a candidate gets a trial. It is below 1
  // because power iteration stops early.
  double candidate_threshold = 0.8;
  // The relative strength that is clearly above the noise, at which power iteration may stop. It
  // replaces `candidate_threshold` under homoscedastic weighting, which underestimates the noise.
  double significance_threshold = 1.1;

  // --- Trials ---

  // Evidence: the maximum number of sweeps in each stage of a trial. Further stages run only after
  // a pruning, and use the first entry.
  std::array<Index, 3> stage_sweep_counts = {3, 6, 12};
  // Evidence: a trial is abandoned if it trails the incumbent by more than this multiple of its
  // last stage's improvement. Improvements decay, so this bounds the total of the later stages.
  double remaining_improvement_factor = 2;
  // Penalized likelihood: the stopping rule of a stage.
  StoppingRule penalized_trial_stopping = {100, 1e-6};
  // Penalized likelihood: the zero-based stage after which only a pruning prolongs a trial.
  Index last_penalized_stage = 10;
  // Penalized likelihood: the relative decrease in the objective that accepts a trial.
  double penalized_acceptance_tolerance = 1e-7;
  // How many times the initial state's negative binomial sizes are estimated. The first estimate
  // comes from a fit without any.
  int initial_size_round_count = 2;
  // The number of sweeps of an extended state before its sizes are estimated.
  Index extension_sweep_count = 2;
  // New negative binomial sizes are ignored if they improve the objective by less than this per
  // observed cell.
  double min_size_improvement_per_cell = 2e-4;

  // --- At the maximum rank ---

  // A weight is dropped if it is weaker than a component that the rank excludes, unless it has this
  // fraction of its block's signal. It is the usual cutoff for a factor's activity in a block.
  double max_negligible_fraction = 0.01;

  // --- After the search ---

  // The number of updates of the lasso thresholds before the zeros are fixed.
  int lasso_round_count = 8;
  // The number of sweeps before each of those updates.
  Index lasso_sweep_count = 2;
  // The number of sweeps under unimodality and orthogonality before the final phase.
  Index shape_sweep_count = 33;
  // The final phase prunes only if `stopping.max_sweeps` is at least this. With fewer sweeps the
  // state may not converge.
  Index min_sweep_count_for_pruning = 100;
  // The stopping rule of `score_rows`.
  StoppingRule scoring_stopping = {200, 1e-10};

  // --- Size switch ---

  // A shared mode uses `ScaledSystems` if its row groups have at least this many rows on average.
  // With fewer, a factorization per row is no slower.
  Index min_mean_group_size = 8;
};

struct Result {
  State state;
  std::vector<double> trace;
  Status status = Status::max_iter;
  double objective = 0;  // the penalized likelihood objective, or the negative log evidence
};

Result fit_model(const Problem& problem, State start, const Options& options);
// Solves for the rows of `mode`, with all other parameters fixed.
State score_rows(const Problem& problem, State state, Index mode, const Options& options);

}  // namespace rankfold::gmmm

#endif
