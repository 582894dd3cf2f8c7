#ifndef RANKFOLD_MODELS_RPMTF_FACTOR_POSTERIOR_H
#define RANKFOLD_MODELS_RPMTF_FACTOR_POSTERIOR_H

// The variational posterior of one factor of the mixture: the records' scores or the variables'
// loadings. Each row is Gaussian, with one entry per component and an intercept entry, which is
// fixed at 1 for a record and is therefore the centre for a variable.

#include "tensor/cells.h"

namespace rankfold::rpmtf {

enum class Role { records, variables };

constexpr double as_probability(double odds) { return odds / (1 + odds); }

// The Gaussian prior of a row, including its intercept entry.
struct FactorPrior {
  arma::rowvec mean;
  arma::mat covariance;
};

struct FactorPosterior {
  Role role = Role::records;
  FactorPrior prior;
  arma::mat moments = {};  // each row's mean, followed by its packed second moments
  // A cell's precision is the product of its record's and its variable's. A record's is 1, except
  // while it is being scored.
  arma::vec precisions = {};
  arma::vec relative_odds = {};    // prior odds of an outlier, divided by the common odds
  arma::vec observed_counts = {};  // observed cells of each row
  arma::vec outlier_counts = {};   // expected number of outliers among them
  double divergence = 0;           // Kullback-Leibler divergence from the prior

  // A factor without rows, for a model with no components.
  static FactorPosterior create_rank_zero(Role role);

  [[nodiscard]] Index row_count() const { return moments.n_rows; }
  [[nodiscard]] Index column_count() const { return prior.mean.n_elem; }
  [[nodiscard]] arma::mat means() const { return moments.head_cols(column_count()); }

  // The mean of the rows' posterior covariances, weighted by `precisions`.
  [[nodiscard]] arma::mat mean_covariance() const;

  [[nodiscard]] FactorPosterior select_rows(const arma::uvec& indices) const;

  // Copies the rows `sources` of `source` to the rows `targets`.
  void assign_rows(const arma::uvec& targets, const FactorPosterior& source,
                   const arma::uvec& sources);
  // Sets the posterior means to `means` and the posterior covariances to zero.
  void set_point_estimates(const arma::mat& means);
  // Replaces all rows by `size` rows whose posterior is the prior.
  void reset_to_prior(Index size);
  // Sets `means` as point estimates, and fits the prior to them.
  void initialize_from_means(const arma::mat& means);
  // Solves `systems` for the rows' posteriors, and refits the prior if `update_prior`.
  void update_posterior(const RowSystems& systems, bool update_prior);
  // Each row's expected weighted sum of squared residuals, under the posteriors of both factors.
  [[nodiscard]] arma::vec sum_squared_residuals(const RowSystems& systems) const;

  void fit_odds(double common_odds);
  // The negative log prior of each row's `relative_odds`.
  [[nodiscard]] arma::vec compute_odds_penalties(double common_odds) const;

 private:
  // Converts the covariances in `moments` to second moments by adding the means' outer products.
  void add_mean_products();
  [[nodiscard]] FactorPrior compute_mean_moments() const;
  void fit_prior(const FactorPrior& mean_moments);
};

}  // namespace rankfold::rpmtf

#endif
