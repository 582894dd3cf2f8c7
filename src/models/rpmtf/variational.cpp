// Variational Bayes: each row of U S and of V gets a Gaussian posterior, and a cell's weight is
// 1 / sqrt(E[residual^2]).

#include <algorithm>
#include <cmath>

#include "models/rpmtf/fit.h"
#include "solvers/rows.h"

namespace rankfold {
namespace {

// Estimates the scale of the Laplace errors. The mean absolute residual would make the intervals
// grow with the outliers' magnitude. This scale matches the posterior's width to the estimate's
// sampling distribution: the sandwich variance of an M-estimator, corrected for the degrees of
// freedom of the fit.
double estimate_laplace_scale(const CellSums& sums, double width, double observed_count,
                              double parameter_count) {
  const double unclipped_count = std::max(sums.count, 1.0);
  const double mean_relative_residual = sums.residual_sum / unclipped_count / width;
  const double score_variance =
      (observed_count - unclipped_count +
       unclipped_count * 4 / 3 * mean_relative_residual * mean_relative_residual) /
      observed_count;
  const double score_slope = unclipped_count / observed_count / width *
                             std::sqrt(std::max(1 - parameter_count / unclipped_count, 0.1));
  return sums.weight / observed_count * std::max(score_variance, 1e-4) /
         (score_slope * score_slope);
}

class LaplacePosterior {
 public:
  LaplacePosterior(const DenseCells& data, const LaplaceResult& point_estimate,
                   double observed_count)
      : data_(data),
        model_{{compute_product(point_estimate.factors.u, point_estimate.factors.s),
                point_estimate.factors.v}},
        pass_(create_reweighting_pass(point_estimate.width)) {
    const auto rank = static_cast<double>(model_.rank());
    const auto slice_count = static_cast<double>(data.dimensions()[0] + data.dimensions()[1]);
    const CellSums sums =
        data.visit(model_, create_reweighting_pass(point_estimate.width, Sums::none), 0, workspace_)
            .total;
    pass_.rules.front().precision =
        1 / estimate_laplace_scale(sums, point_estimate.width, observed_count,
                                   rank * (slice_count - rank));
    for (const arma::mat& factor : model_.factors) {
      covariances_.emplace_back(factor.n_rows, get_packed_size(factor.n_cols), arma::fill::zeros);
      priors_.push_back(
          {static_cast<double>(factor.n_rows) / arma::square(compute_column_norms(factor)).t()});
    }
    model_.add_covariance = create_covariance_reader(covariances_);
    systems_ = data.visit(model_, pass_, 1, workspace_);
  }

  // Returns the negative ELBO, up to a constant.
  double run_sweep() {
    double divergence = update_mode(1);
    systems_ = data_.visit(model_, pass_, 0, workspace_);
    divergence += update_mode(0);
    systems_ = data_.visit(model_, pass_, 1, workspace_);
    return systems_.total.loss + divergence;
  }

  [[nodiscard]] const Factors& means() const { return model_.factors; }

  [[nodiscard]] Factors variance() const {
    const auto moments = [&](Index mode) {
      return model_.compute_features(mode, 0, means()[mode].n_rows, true);
    };
    return model_.rank() == 0 ? means()
                              : compute_variance_factors({moments(0), moments(1)}, model_.rank());
  }

 private:
  // Returns the Kullback-Leibler divergence of the mode's rows from their prior.
  double update_mode(Index mode) {
    arma::mat& mean = model_.factors[mode];
    const arma::vec& precision = priors_[mode].ridge;
    double twice_divergence = -solve_rows(systems_.gram(), systems_.right_side(), priors_[mode],
                                          mean, as_output(covariances_[mode]));
    for (Index column = 0; column < mean.n_cols; ++column) {
      const arma::vec moments =
          arma::square(mean.col(column)) + covariances_[mode].col(get_packed_index(column, column));
      twice_divergence += arma::accu(precision[column] * moments - 1 - std::log(precision[column]));
    }
    return twice_divergence / 2;
  }

  const DenseCells& data_;
  Kruskal model_;
  Pass pass_;
  Factors covariances_;
  std::vector<RowPenalty> priors_;
  Workspace workspace_;
  RowSystems systems_;
};

}  // namespace

LaplaceResult run_variational_bayes(const DenseCells& data, const LaplaceResult& point_estimate,
                                    const LaplaceOptions& options) {
  LaplacePosterior posterior(data, point_estimate, options.observed_count);
  Monitor monitor(options.stopping);
  // The loss is in units of the noise scale, so it is about 1 per cell.
  while (monitor.is_running())
    monitor.record_scaled_objective(posterior.run_sweep(), options.observed_count);
  const SingularTriplets model = compute_product_svd(posterior.means()[0], posterior.means()[1]);
  return {balance_tri_factors(model, options), monitor.trace(), monitor.status(),
          point_estimate.width, posterior.variance()};
}

}  // namespace rankfold
