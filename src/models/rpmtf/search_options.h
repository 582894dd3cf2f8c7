#ifndef RANKFOLD_MODELS_RPMTF_SEARCH_OPTIONS_H
#define RANKFOLD_MODELS_RPMTF_SEARCH_OPTIONS_H

#include "support/monitor.h"

namespace rankfold::rpmtf {

// The default model's search schedule and size switches. Gains and penalties are differences of the
// ELBO in nats, tolerances are in nats per observed cell, and noise levels are standard deviations
// in standardized units.
struct SearchOptions {
  // Rank selection (search.cpp).

  // The gain per observed cell that a component needs; 0.01 is 2% less noise variance. The spectrum
  // of much real data has no cutoff, so without a penalty the rank would rise with the data's size.
  double component_penalty = 0.01;
  // A component enters at this fraction of `component_penalty`, since its gain rises once the
  // others are in. It is retained at this fraction too if the residuals predict no further gain.
  double entry_penalty_fraction = 0.35;
  // The stopping rule for refitting the model after each move.
  StoppingRule refit_stopping = {30, 2e-3};
  // The limit on the moves of forward selection. Sweeps do not always raise the ELBO, so moves
  // could cycle.
  int max_move_count = 60;
  // Backward elimination retains a component without a trial if its sum of squares exceeds that of
  // the noise by this margin.
  double elimination_margin = 1000;

  // Proposals and their trials (search.cpp).

  // Components are proposed from the inliers' residuals, clipped at this many standard deviations.
  double inlier_clip_limit = 2.5;
  // A cluster that was classified as outliers appears when only a fraction of all residuals is
  // clipped. This fraction is tried before the inliers' residuals, or a large cluster would be
  // fitted in fragments.
  double large_cluster_fraction = 0.04;
  // This fraction is tried after them, so that an anomalous part of one record is flagged and does
  // not determine a component.
  double small_cluster_fraction = 0.003;
  // Clusters are tried only if their clip limit is at least this multiple of `inlier_clip_limit`.
  double min_cluster_clip_ratio = 1.5;
  // The minimum effective number of records in a cluster. Fewer remain outliers.
  double min_cluster_record_count = 3;
  // A component is tried if its expected gain is at least this fraction of the entry penalty.
  double min_gain_fraction = 0.25;
  // The leading component's expected gain may be below that threshold by this much.
  double gain_slack = 20;
  // Components are tried as one batch if each has this fraction of the leading one's expected gain.
  double min_batch_gain_ratio = 0.1;
  // A move proposes up to max(rank, base_batch_size) components, and annealing up to this many. A
  // search can stall only below this rank, on a plateau of more singular values than this.
  Index base_batch_size = 4;
  // A trial is abandoned if it would need more sweeps than this at its current rate of improvement.
  double extrapolation_horizon = 4;
  // The limit on the sweeps of one trial.
  int max_trial_sweep_count = 20;

  // Deterministic annealing (search.cpp).

  // Annealing is tried on tables with fewer observed cells than this. There, components may exceed
  // their penalty only jointly, and trials are cheap.
  double annealing_cell_limit = 1000;
  // The number of annealing steps. The defaults lower the noise by a factor of about 50.
  int annealing_step_count = 20;
  // The factor by which each step multiplies the noise.
  double cooling_rate = 0.82;

  // Subsampling (subsample.cpp).

  // The approximate number of observed cells in the first subsample, which is as square as the
  // table allows. A smaller table is searched in full.
  double initial_subsample_cell_count = 65536;
  // The factor by which the cell count rises after an insufficient subsample.
  double subsample_growth_factor = 16;
  // A subsample is sufficient if each mode is complete or has this many slices per component.
  double min_slices_per_component = 8;
  // After a stalled search, an incomplete mode also needs this many slices in total. Beyond that,
  // `component_penalty` limits the rank.
  double min_stalled_slice_count = 1000;
  // A search counts as stalled only below this median precision; 2 means that it has explained half
  // of the variance.
  double max_stalled_precision = 2;

  // Noise-free, piecewise-constant data (default_fit.cpp and search.cpp).

  // The `SearchTask::initial_min_noise` for such data.
  double piecewise_initial_min_noise = 0.35;
  // The lower bound of the noise throughout its search. With less, a moving object would get
  // components.
  double piecewise_search_min_noise = 0.01;
  // The raised initial noise admits components that track a moving object, so the components that
  // it adds need this multiple of `component_penalty`.
  double piecewise_penalty_multiplier = 2;
  // The fit is rejected at this fraction of outliers. Such data is mostly fitted exactly, and more
  // outliers indicate a table whose variables are often at a limit.
  double max_piecewise_outlier_fraction = 0.2;

  // New records and variables (default_fit.cpp).

  // The stopping rule for fitting them.
  StoppingRule scoring_stopping = {50, 1e-6};
  // New records with more than twice this many variables converge on a subsample of this size.
  Index scoring_variable_count = 8192;
};

}  // namespace rankfold::rpmtf

#endif
