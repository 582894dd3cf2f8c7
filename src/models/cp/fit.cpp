#include "models/cp/fit.h"

#include "models/cp/als.h"
#include "models/cp/initialization.h"
#include "models/cp/poisson.h"
#include "support/threads.h"
#include "tensor/resampled.h"

namespace rankfold {
namespace {

CpResult fit_start(const Cells& data, const CpStart& start, const CpOptions& options) {
  if (options.method == CpMethod::poisson) return fit_poisson_cp(data, start, options);
  CpAlsSolver solver(data, options);
  switch (start.kind) {
    case StartKind::supplied:
      solver.pool_curvatures();
      solver.set_initial_factors(start.factors);
      if (solver.is_collapsing()) solver.run_damped_sweeps();
      break;
    case StartKind::random:
    case StartKind::damped:
      initialize_randomly(solver, start.seed);
      // Undamped sweeps from a random start diverge inside missing cells.
      if (options.accelerate &&
          (start.kind == StartKind::damped || options.method != CpMethod::complete))
        solver.run_damped_sweeps();
      break;
    case StartKind::greedy:
      initialize_greedily(solver, start.seed);
      break;
  }
  return solver.run(options.stopping);
}

std::vector<CpResult> fit_each(const Cells& data, Index count, const CpOptions& options,
                               const std::function<CpResult(Index)>& fit) {
  std::vector<CpResult> results(count);
  const double sweep_work = data.stored_count() * static_cast<double>(options.rank + kReadCost);
  const double min_work = options.schedule.min_parallel_sweep_work;
  parallel_for(count, sweep_work < min_work ? min_work : 0,
               [&](Index index) { results[index] = fit(index); });
  return results;
}

}  // namespace

std::vector<CpResult> fit_cp(const Cells& data, const std::vector<CpStart>& starts,
                             const CpOptions& options) {
  return fit_each(data, starts.size(), options,
                  [&](Index index) { return fit_start(data, starts[index], options); });
}

std::vector<CpResult> refit_cp(const Cells& data, const Factors& factors,
                               const Resamples& resamples, const CpOptions& options) {
  return fit_each(data, resamples.counts.n_cols, options, [&](Index index) {
    const arma::vec counts = resamples.counts.col(index);
    CpStart start{StartKind::supplied, factors};
    start.factors[resamples.mode].each_col() %= arma::sqrt(counts);
    CpOptions resample_options = options;
    resample_options.squares = arma::accu(counts % resamples.squares);
    return fit_start(ResampledCells(data, resamples.mode, counts), start, resample_options);
  });
}

}  // namespace rankfold
