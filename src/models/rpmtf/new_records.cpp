#include "models/rpmtf/new_records.h"

#include "models/rpmtf/robust_scale.h"

namespace rankfold::rpmtf {
namespace {

// Each sweep multiplies the upper bound of a record's noise variance by this rate.
constexpr double kRecordCoolingRate = 0.25;
constexpr int kMaxAnnealingSweepCount = 16;
// A record's noise estimate rests on few cells. It is shrunk by this many pseudo-observations, and
// has an effect only above kRecordVarianceSlack times the model's variance.
constexpr double kRecordNoisePriorCellCount = 8;
constexpr double kRecordVarianceSlack = 2;
// Annealing continues for all records while more than this fraction is above the final noise level.
// `restart_outlying_records` handles the remainder.
constexpr double kMaxUnfinishedFraction = 0.02;
// An outlying record may have extreme scores, which under the fitted prior would lag behind the
// annealing. Restarts multiply the prior covariance by this factor.
constexpr double kRestartPriorInflation = 100;

Mixture create_scoring_model(const Table& table, Parameters parameters) {
  parameters.records.reset_to_prior(table.slice_count(Role::records));
  parameters.variables.set_point_estimates(parameters.variables.means());
  return {table, std::move(parameters)};
}

// `initial_noise` holds a standard deviation for each record, in standardized units.
void anneal_records(Mixture& model, const arma::mat& loading_covariance,
                    const arma::vec& initial_noise, double max_unfinished_fraction) {
  FactorPosterior& records = model.records;
  arma::vec min_precisions =
      1 / (arma::square(initial_noise) * arma::median(model.variables.precisions));
  records.precisions = min_precisions.clamp(0, 1);
  model.update_weights();
  bool is_annealing = true;
  for (int sweep = 1; is_annealing; ++sweep) {
    const arma::vec variances =
        (model.fit_records_and_sum_squares() / records.precisions + kRecordNoisePriorCellCount) /
        (records.observed_counts - records.outlier_counts + kRecordNoisePriorCellCount);
    min_precisions /= kRecordCoolingRate;
    // The loadings were fitted without the new records, so their posterior variance adds to the
    // noise.
    const arma::vec max_precisions =
        1 / (1 + arma::abs(compute_quadratic_forms(records.means(), loading_covariance)));
    const arma::vec precisions =
        arma::min(arma::max(kRecordVarianceSlack / variances, min_precisions), max_precisions);
    const auto unfinished_count = static_cast<double>(arma::accu(precisions < max_precisions));
    is_annealing =
        unfinished_count > max_unfinished_fraction * static_cast<double>(precisions.n_elem) &&
        sweep < kMaxAnnealingSweepCount;
    records.precisions = is_annealing ? precisions : max_precisions;
    model.update_weights();
  }
  records.fit_odds(model.outlier_odds);
}

}  // namespace

Mixture score_records(const Table& table, Parameters parameters,
                      const arma::mat& loading_covariance) {
  Mixture model = create_scoring_model(table, std::move(parameters));
  anneal_records(model, loading_covariance, arma::ones(model.records.row_count()),
                 kMaxUnfinishedFraction);
  restart_outlying_records(model, loading_covariance);
  return model;
}

bool restart_outlying_records(Mixture& model, const arma::mat& loading_covariance) {
  // Halfway between the common outlier fraction and 1.
  const double outlier_threshold = (1 + model.outlier_fraction()) / 2;
  const arma::uvec outlying =
      arma::find(model.records.outlier_counts > outlier_threshold * model.records.observed_counts);
  if (outlying.is_empty() || model.rank() == 0) return false;
  const Table table = model.table.select_slices(Role::records, outlying);
  Parameters parameters = model;
  parameters.records.prior.covariance *= kRestartPriorInflation;
  Mixture restarted = create_scoring_model(table, std::move(parameters));
  arma::vec initial_noise =
      compute_absolute_quantiles(as_input(*table.values), table.record_mode, 0.5);
  anneal_records(restarted, loading_covariance, initial_noise.clamp(1, HUGE_VAL), 0);
  // The inflated prior can fit any small set of cells, so a restart needs enough inliers.
  const arma::vec inlier_counts =
      restarted.records.observed_counts - restarted.records.outlier_counts;
  const arma::uvec recovered =
      arma::find(inlier_counts > (1 - outlier_threshold) * restarted.records.observed_counts &&
                 inlier_counts > static_cast<double>(2 * model.rank() + 1));
  model.assign_slices(Role::records, outlying(recovered), restarted, recovered);
  return !recovered.is_empty();
}

}  // namespace rankfold::rpmtf
