#include "solvers/degeneracy.h"

#include <algorithm>

namespace rankfold {
namespace {

// Two components of equal norm with cosine c have a cancellation ratio of 1 / (1 + c).
constexpr double kSuspectCancellation = 10;
constexpr double kCertainCancellation = 100;
constexpr double kMaxCancellation = 1e5;
constexpr double kMinParallelCosine = 0.5;
constexpr Index kMinSweepCount = 100;
constexpr double kStallTolerance = 1e-4;
constexpr double kExactFitLoss = 1e-18;

}  // namespace

void DegeneracyDetector::record_inner_products(const arma::mat& inner_products) {
  const arma::vec squares = inner_products.diag();
  double max_ratio = 1;
  for (Index component = 0; component < squares.n_elem; ++component) {
    const arma::vec bound = kMinParallelCosine * arma::sqrt(squares * squares[component]);
    if (!arma::any(inner_products.col(component) < -bound)) continue;
    const arma::uvec group = arma::find(arma::abs(inner_products.col(component)) > bound);
    const double sum_of_squares = arma::accu(squares(group));
    const double ratio =
        sum_of_squares / std::max(arma::accu(inner_products(group, group)), 1e-16 * sum_of_squares);
    if (ratio <= max_ratio) continue;
    max_ratio = ratio;
    worst_group_ = group;
  }
  cancellation_.push_back(max_ratio);
}

bool DegeneracyDetector::is_cancellation_increasing() const {
  // The ratio increases more slowly as it becomes large.
  const double min_growth_ratio = cancellation_.back() > kCertainCancellation ? 1 : 1.05;
  return cancellation_.back() > kSuspectCancellation &&
         cancellation_.back() > min_growth_ratio * cancellation_[cancellation_.size() / 2];
}

bool DegeneracyDetector::should_stop(const Monitor& monitor) const {
  if (monitor.sweep_count() < kMinSweepCount || !is_cancellation_increasing()) return false;
  const std::vector<double>& trace = monitor.trace();
  const bool is_stalled = trace[trace.size() / 2] - trace.back() < kStallTolerance * trace.back();
  // Near a border-rank limit, the error decreases only as a power of the sweep count.
  const bool is_sublinear =
      monitor.sweep_count() >= 4 * kMinSweepCount && trace[trace.size() / 2] < 20 * trace.back();
  return (is_stalled && cancellation_.back() > kCertainCancellation) ||
         (is_sublinear && cancellation_.back() > 3 * kSuspectCancellation) ||
         cancellation_.back() > kMaxCancellation;
}

arma::uvec DegeneracyDetector::find_diverging_components(const Monitor& monitor) const {
  if (cancellation_.empty() || monitor.trace().back() < kExactFitLoss) return {};
  const bool is_diverging = cancellation_.back() > kCertainCancellation ||
                            (!monitor.has_stopped_early() && is_cancellation_increasing());
  return is_diverging ? worst_group_ : arma::uvec();
}

}  // namespace rankfold
