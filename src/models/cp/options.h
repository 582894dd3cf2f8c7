#ifndef RANKFOLD_MODELS_CP_OPTIONS_H
#define RANKFOLD_MODELS_CP_OPTIONS_H

#include "solvers/constraints.h"
#include "solvers/ridge.h"
#include "support/monitor.h"
#include "tensor/cells.h"

namespace rankfold {

// How a mode's normal equations are formed.
enum class CpMethod {
  complete,  // one Gram matrix for all rows, and the MTTKRP
  masked,    // the MTTKRP of `weighted_values`, and Gram matrices from `observed_mask` alone
  imputed,   // as `complete`, with missing cells imputed by the model
  weighted,  // a Gram matrix per row, over its observed cells
  absolute,  // as `weighted`, reweighted by 1 / |residual| (IRLS)
  poisson,   // multiplicative updates instead: see `fit_poisson_cp`
};

// The schedules and size switches within one start. Those between starts are in `R/cp_search.R`.
struct CpSchedule {
  // The initial damping, as a fraction of each row's curvature, decays by this factor per sweep.
  double damping_decay = 0.4;
  Index damped_sweep_count = 8;
  // With so few cells per parameter, most starts reach a poor local optimum unless a slower decay
  // comes first.
  double min_cells_per_parameter = 4;
  double slow_damping_decay = 0.8;
  double max_slow_sweep_count = 20;
  // Two sweeps with no extrapolation between them read some tensors three times instead of four.
  // Extrapolating every second sweep needs 25% more sweeps, so it is faster only if they are
  // memory-bound.
  double min_cells_for_paired_sweeps = 5e5;
  // A run on this many cells that outlasts this many sweeps goes on in single precision, until its
  // decrease nears the rounding error. Shorter runs would not amortize the conversion of the data.
  double min_cells_for_single_precision = 5e5;
  Index sweeps_before_single_precision = 3;
  // Homogeneous noise converges within this many sweeps with pooled curvature. Noisier rows need
  // per-row Gram matrices.
  Index pooled_sweep_count = 24;
  // A sweep with fewer multiply-adds than this parallelizes poorly, so the fits run in parallel
  // instead.
  double min_parallel_sweep_work = 3e7;
  // Greedy initialization: each new component is the best of this many candidates, which share each
  // pass over the data.
  Index candidate_count = 4;
  Index power_iteration_count = 3;
  // Between additions, the model is refitted until the decrease is small relative to the remaining
  // loss.
  StoppingRule greedy_refit_stopping{15, 1e-2};
  // At high ranks, it is refitted only after the rank has increased by rank /
  // `refit_interval_divisor`.
  Index refit_interval_divisor = 16;
};

struct CpOptions {
  Index rank = 1;
  CpMethod method = CpMethod::complete;
  std::vector<ModeConstraint> modes;
  std::vector<Index> free_modes;  // in sweep order; the other modes are fixed
  std::vector<Index> symmetric;   // modes that share one factor, up to column signs
  // CpMethod::poisson with missing cells: the observed cells are those of `observed_mask`, with its
  // weights, or else the complement of `missing_mask`. CpMethod::masked has the first.
  const Cells* observed_mask = nullptr;
  const Cells* missing_mask = nullptr;
  const Cells* weighted_values = nullptr;  // CpMethod::masked: 0 where missing
  double ridge = 0;
  AdaptiveRidge adaptive_ridge;  // on the free factors, in addition to `ridge`
  bool accelerate = true;
  bool allows_cell_pass =
      true;                   // for a loss from Gram matrices: whether `Cells::visit` is available
  double max_relaxation = 1;  // the maximum over-relaxation of imputed residuals
  double squares = 1;         // the data's sum of squares
  double observed_count = 1;  // of cells
  double min_width = 0;       // CpMethod::absolute: the minimum Huber width
  bool anneal = false;        // CpMethod::absolute: whether to decrease to `min_width`
  bool allows_pooling = false;  // CpMethod::absolute: set for large, dense, unweighted data
  StoppingRule stopping;
  CpSchedule schedule;
};

struct CpResult {
  Factors factors;
  std::vector<double> trace;
  double ridge = 0;
  double width = 0;
  Status status = Status::max_iter;
  arma::uvec diverging;   // the degenerate components, if any
  double loss = 0;        // least squares only: the last objective, without the ridge
  double complexity = 0;  // of the smooth modes; see `ConstrainedModes`
};

}  // namespace rankfold

#endif
