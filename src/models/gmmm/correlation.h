#ifndef RANKFOLD_MODELS_GMMM_CORRELATION_H
#define RANKFOLD_MODELS_GMMM_CORRELATION_H

// The prior of a shared mode's rows. Components of different blocks can be correlated without being
// identical. Under an independent prior they would become active in each other's blocks, and one
// block could not be predicted from the others. So the covariance is estimated, under a Wishart
// prior: it is `data_fraction` times the rows' covariance, and the rest is the identity.
//
// The correlations are integrated out by Laplace's method. At their MAP estimate alone, a component
// of noise would gain a constant for each other component, and the rank would diverge.

#include "models/gmmm/covariance.h"

namespace rankfold::gmmm {

// It leaves a fifth of each component's variance independent, so two duplicates never score as well
// as one shared component.
constexpr double kMaxDataFraction = 0.8;
// The data fraction after the search. Held-out blocks of real cohorts are predicted better with it
// than with the one that the evidence selects.
constexpr double kFinalDataFraction = 0.5;

struct Correlation {
  std::vector<ColumnId> ids;
  arma::mat covariance;
  arma::mat precision;
  double cost = 0;              // its term in the negative ELBO, excluding the quadratic form
  arma::vec column_costs = {};  // for each column, the Occam factors of its correlations

  // The submatrices for `requested_ids`. Columns that are not in `ids` are independent.
  [[nodiscard]] arma::mat select_covariance(const std::vector<ColumnId>& requested_ids) const;
  [[nodiscard]] arma::mat select_precision(const std::vector<ColumnId>& requested_ids) const;
  [[nodiscard]] arma::vec select_column_costs(const std::vector<ColumnId>& requested_ids) const;
};

// The data fraction with the maximum evidence, for `row_count` rows whose second moments sum to
// `moments`, with `pair_count` free correlations. 0 selects independence.
double select_data_fraction(const arma::mat& moments, double pair_count, double row_count);

// The MAP estimate of the prior, for a positive `data_fraction`. `partner_counts` has each column's
// number of free correlations.
Correlation fit_correlation(const std::vector<ColumnId>& ids, const arma::mat& moments,
                            const arma::vec& partner_counts, double row_count,
                            double data_fraction);

}  // namespace rankfold::gmmm

#endif
