// The middle sweeps of a long run, with the MTTKRP in single precision.

#include <cmath>

#include "models/cp/als.h"

namespace rankfold {
namespace {

// Relative to the components' sums of squares.
constexpr double kSingleRoundingError = 1e-7;
// The decrease must exceed the one that ends the phase by this factor, for the phase to begin.
constexpr double kMinDecreaseRatio = 30;

}  // namespace

double CpAlsSolver::estimate_single_rounding_error() const {
  return kSingleRoundingError * arma::trace(compute_hadamard_except(grams_, data_.order()));
}

void CpAlsSolver::set_single_precision(bool is_single_precision) {
  workspace_.is_single_precision = is_single_precision;
  workspace_.cached_content = Workspace::CacheContent::none;
}

// Records upper bounds of the objective, and never ends the run: the last sweep and the test for
// convergence are in double precision.
void CpAlsSolver::run_single_precision_sweeps(Monitor& monitor, DegeneracyDetector& detector,
                                              const StoppingRule& stopping) {
  const std::vector<double>& trace = monitor.trace();
  const auto can_continue = [&](double objective, double previous, double ratio) {
    return monitor.sweep_count() + 2 < stopping.max_sweeps && has_gram_loss() &&
           previous - objective >
               ratio * std::max(estimate_single_rounding_error(), stopping.tolerance * objective);
  };
  if (!options_.accelerate ||
      data_.stored_count() < options_.schedule.min_cells_for_single_precision ||
      !can_continue(trace.back(), trace[trace.size() - 2], kMinDecreaseRatio))
    return;
  set_single_precision(true);
  while (workspace_.is_single_precision) {
    double objective = run_accelerated_sweep();
    objective += estimate_single_rounding_error();
    detector.record_inner_products(compute_hadamard_except(grams_, data_.order()));
    if (!can_continue(objective, trace.back(), 1) || detector.should_stop(monitor)) {
      set_single_precision(false);
      objective = evaluate_objective();
    }
    monitor.record_change(objective, HUGE_VAL);
  }
}

}  // namespace rankfold
