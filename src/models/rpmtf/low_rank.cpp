#include "models/rpmtf/low_rank.h"

#include <algorithm>
#include <cmath>

#include "solvers/subspace.h"

namespace rankfold::rpmtf {
namespace {

// The prior log odds against centres that need an additional component.
constexpr double kCentreLogOddsThreshold = 4;
// The scale of Student's t understates the variance of a centre, more so if the scale is uncertain.
constexpr double kCentreInflation = 1.5;

// The loadings with the medians added to the centres, in units of each variable's scale.
arma::mat compute_uncentred_loadings(const Mixture& model, const Standardization& standardization) {
  arma::mat loadings = model.variables.means();
  loadings.tail_cols(1) += standardization.centres / standardization.scales;
  return loadings;
}

// Returns the singular values in units of the noise, the matrix that maps the scores to the left
// singular vectors (`left`), and the one that maps the loadings to their coefficients (`right`).
SingularTriplets compute_whitened_svd(const Mixture& model,
                                      const Standardization& standardization) {
  const FactorPosterior& variables = model.variables;
  const arma::vec inlier_counts =
      arma::clamp(variables.observed_counts - variables.outlier_counts, 0, HUGE_VAL);
  arma::mat loadings = compute_uncentred_loadings(model, standardization);
  loadings.each_col() %= arma::sqrt(variables.precisions % inlier_counts /
                                    static_cast<double>(model.records.row_count()));
  arma::mat basis = model.records.means();
  const arma::mat triangular_factor = orthonormalize(basis);
  const SingularTriplets whitened = compute_product_svd(triangular_factor, loadings);
  return {arma::pinv(triangular_factor) * whitened.left, whitened.values,
          triangular_factor.t() * whitened.left};
}

// Likelihood-ratio test of whether the smallest singular value exceeds the centres' sampling noise.
bool is_last_component_significant(const Mixture& model, const SingularTriplets& whitened) {
  const double variable_count =
      static_cast<double>(arma::accu(model.variables.observed_counts > 0));
  const double degrees_of_freedom =
      std::max(variable_count - static_cast<double>(model.rank()), 1.0);
  const double ratio =
      std::pow(whitened.values.back(), 2) / (kCentreInflation * degrees_of_freedom);
  return ratio > 1 &&
         degrees_of_freedom / 2 * (ratio - 1 - std::log(ratio)) > kCentreLogOddsThreshold;
}

}  // namespace

LowRank compute_low_rank_part(const Mixture& model, const Standardization& standardization,
                              Index max_rank) {
  const SingularTriplets whitened = compute_whitened_svd(model, standardization);
  const Index rank =
      std::min(model.rank() + (is_last_component_significant(model, whitened) ? 1 : 0), max_rank);
  if (rank == 0) return {arma::mat(whitened.left.n_rows, 0), arma::mat(whitened.left.n_rows, 0)};
  // Orthogonalizes by a rotation, so that variables of very different scales all keep their
  // accuracy.
  arma::mat loadings = compute_product(compute_uncentred_loadings(model, standardization),
                                       whitened.right.head_cols(rank));
  loadings.each_col() %= standardization.scales / standardization.scales.max();
  arma::mat rotation;
  arma::mat unused;
  arma::vec values;
  if (!arma::svd(unused, values, rotation, orthonormalize(loadings))) rotation.eye(rank, rank);
  return {whitened.left.head_cols(rank) * rotation, whitened.right.head_cols(rank) * rotation};
}

}  // namespace rankfold::rpmtf
