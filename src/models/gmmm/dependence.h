#ifndef RANKFOLD_MODELS_GMMM_DEPENDENCE_H
#define RANKFOLD_MODELS_GMMM_DEPENDENCE_H

// A test of whether one block's scores depend on another's.
//
// The statistic is Wilks' likelihood ratio for the regression of the response's scores on the
// predictor's, given the response's previous rows. Its null distribution comes from surrogates: the
// response's autoregression, driven by its permuted innovations. Without autocorrelation that is a
// permutation test. Cyclic shifts would have no power on 15 rows, or on sorted or alternating
// classes, which some shifts map onto themselves.

#include "support/index.h"
#include "support/random.h"

namespace rankfold::gmmm {

class DependenceTest {
 public:
  // `scores` are the response's, in descending order of strength. `covariates` are the columns that
  // were regressed out of its data.
  DependenceTest(arma::mat scores, const arma::mat& covariates);

  // Another block's scores in the rows that it has in common with the response.
  struct Predictor {
    arma::uvec rows;  // indices into the response's scores
    arma::mat scores;
  };

  [[nodiscard]] bool is_testable(const Predictor& predictor) const;
  // About -log(p) under normality.
  [[nodiscard]] double compute_statistic(const Predictor& predictor) const {
    return compute_statistic(scores_, predictor);
  }
  [[nodiscard]] bool is_significant(double statistic, const Predictor& predictor,
                                    Random& random) const;
  // The number of leading rows whose lags are undefined. A predictor must exclude them.
  [[nodiscard]] Index get_max_order() const { return orders_.max(); }

 private:
  void fit_autoregression(Index column);
  [[nodiscard]] arma::mat build_design(const arma::mat& scores, const Predictor& predictor) const;
  [[nodiscard]] arma::mat draw_surrogate(Random& random) const;
  [[nodiscard]] double compute_statistic(const arma::mat& scores, const Predictor& predictor) const;

  arma::mat scores_;
  arma::mat covariates_;    // including the intercept
  arma::uvec orders_;       // of each column's autoregression
  arma::mat coefficients_;  // lags by columns
  arma::mat innovations_;
};

}  // namespace rankfold::gmmm

#endif
