#include "solvers/scatter.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "solvers/rows.h"
#include "solvers/subspace.h"
#include "support/monitor.h"

namespace rankfold {
namespace {

// With 0.5, a tight cluster and its neighbours could be selected as the subset.
constexpr double kSubsetFraction = 0.75;
constexpr Index kMaxPointCount = 4000;
constexpr Index kMaxDirectionCount = 200;
constexpr int kMaxConcentrationStepCount = 20;
// The reweighting step uses the points within the 99% quantile of the distances, given here as a
// standard normal quantile.
constexpr double kReweightingQuantile = 2.326;

// The Wilson-Hilferty approximation.
double approximate_chi_squared_quantile(double degrees_of_freedom, double normal_quantile) {
  const double variance = 2 / (9 * degrees_of_freedom);
  return degrees_of_freedom * std::pow(1 - variance + normal_quantile * std::sqrt(variance), 3);
}

Scatter compute_scatter(const arma::mat& points, const arma::mat& error_covariance) {
  Scatter result{arma::mean(points), {}};
  const arma::mat centred = points.each_row() - result.centre;
  result.precision =
      invert_matrix(compute_cross_product(centred, centred) / static_cast<double>(points.n_rows) +
                        error_covariance,
                    &result.log_determinant);
  return result;
}

// At most `max_count` rows, evenly spaced in the order of `sort_keys`.
arma::mat subsample_rows(const arma::mat& points, const arma::vec& sort_keys, Index max_count) {
  if (points.n_rows <= max_count) return points;
  const arma::uvec order = arma::stable_sort_index(sort_keys);
  return points.rows(order(arma::linspace<arma::uvec>(0, points.n_rows - 1, max_count)));
}

// Each entry's distance from its column's median, in median absolute deviations.
arma::mat compute_outlyingness(arma::mat projections) {
  projections.each_col([](arma::vec& column) {
    column = arma::abs(column - arma::median(column));
    column /= arma::median(column) + 1e-12;
  });
  return projections;
}

// One column per start: the maximum outlyingness over directions through some of the points, the
// maximum over the axes, and the outlyingness along each axis.
arma::mat compute_initial_distances(const arma::mat& points, const Scatter& classical) {
  const SingularTriplets axes = compute_symmetric_eigen(classical.precision);
  arma::mat whitened = compute_product(points.each_row() - classical.centre, axes.left);
  whitened.each_row() %= arma::sqrt(arma::abs(axes.values)).t();
  const arma::mat directions =
      subsample_rows(whitened, classical.compute_squared_distances(points), kMaxDirectionCount);
  const arma::mat along_axes = compute_outlyingness(points);
  return arma::join_rows(
      arma::max(compute_outlyingness(compute_product(whitened, directions.t())), 1),
      arma::max(along_axes, 1), along_axes);
}

// C-steps: each refits to the points with the smallest Mahalanobis distances, which decreases the
// covariance determinant.
Scatter run_concentration_steps(const arma::mat& points, const arma::mat& error_covariance,
                                arma::vec distances) {
  const auto subset_size = static_cast<Index>(std::ceil(
      kSubsetFraction * static_cast<double>(points.n_rows) +
      (1 - kSubsetFraction) * static_cast<double>(std::min(points.n_cols, points.n_rows))));
  Scatter best{{}, {}, -HUGE_VAL};
  for (int step = 0; step < kMaxConcentrationStepCount; ++step) {
    check_interrupt();
    const arma::uvec order = arma::stable_sort_index(distances);
    Scatter next = compute_scatter(points.rows(order.head(subset_size)), error_covariance);
    if (step > 0 && next.log_determinant < best.log_determinant + 1e-3) break;
    best = std::move(next);
    distances = best.compute_squared_distances(points);
  }
  return best;
}

}  // namespace

arma::vec Scatter::compute_squared_distances(const arma::mat& points) const {
  return arma::clamp(compute_quadratic_forms(points.each_row() - centre, precision), 0, HUGE_VAL);
}

Scatter estimate_mcd_scatter(const arma::mat& points, const arma::mat& error_covariance) {
  const Scatter classical = compute_scatter(points, error_covariance);
  const arma::mat sample =
      subsample_rows(points, classical.compute_squared_distances(points), kMaxPointCount);
  const arma::mat starts = compute_initial_distances(sample, classical);
  Scatter best = run_concentration_steps(sample, error_covariance, starts.col(0));
  for (Index start = 1; start < starts.n_cols; ++start) {
    Scatter other = run_concentration_steps(sample, error_covariance, starts.col(start));
    if (other.log_determinant > best.log_determinant) best = std::move(other);
  }
  const arma::vec distances = best.compute_squared_distances(points);
  const auto degrees_of_freedom = static_cast<double>(points.n_cols);
  const double cutoff = arma::median(distances) *
                        approximate_chi_squared_quantile(degrees_of_freedom, kReweightingQuantile) /
                        approximate_chi_squared_quantile(degrees_of_freedom, 0);
  return compute_scatter(points.rows(arma::find(distances <= cutoff)), error_covariance);
}

}  // namespace rankfold
