#ifndef RANKFOLD_MODELS_RPMTF_MIXTURE_H
#define RANKFOLD_MODELS_RPMTF_MIXTURE_H

// The default model, a two-class mixture fitted by variational EM. A standardized cell is either an
// inlier (its record's scores times its variable's loadings, plus that variable's noise) or an
// outlier, which is independent of both factors.

#include <memory>

#include "models/rpmtf/factor_posterior.h"
#include "solvers/noise.h"
#include "support/monitor.h"
#include "tensor/weighted.h"

namespace rankfold::rpmtf {

constexpr double kPriorOutlierScale = 4;  // in standardized units

// The estimated parameters.
struct Parameters {
  FactorPosterior records = FactorPosterior::create_rank_zero(Role::records);
  FactorPosterior variables = FactorPosterior::create_rank_zero(Role::variables);
  arma::vec min_noise;  // lower bound on each variable's noise standard deviation
  ModeNoise noise;      // holds the prior of the variables' precisions
  double outlier_odds = 0.02;
  double outlier_scale = kPriorOutlierScale;

  [[nodiscard]] Index rank() const { return records.column_count() - 1; }
  [[nodiscard]] double outlier_fraction() const { return as_probability(outlier_odds); }
  [[nodiscard]] FactorPosterior& factor(Role role) {
    return role == Role::records ? records : variables;
  }
};

// Standardized cells, NaN where missing. Passes are fastest if the longer mode is the first. A
// slice is one record or one variable.
struct Table {
  std::shared_ptr<const arma::mat> values;
  Index record_mode = 0;

  [[nodiscard]] Index mode(Role role) const {
    return role == Role::records ? record_mode : 1 - record_mode;
  }
  [[nodiscard]] Index slice_count(Role role) const { return arma::size(*values)[mode(role)]; }
  [[nodiscard]] Table select_slices(Role role, const arma::uvec& indices) const;
};

class Mixture : public Parameters {
 public:
  // All weights start at 0. Each factor of `parameters` must have a row for each slice of `data`.
  Mixture(Table data, Parameters parameters);

  Table table;
  arma::mat weights;
  double elbo = -HUGE_VAL;

  [[nodiscard]] double observed_count() const { return arma::accu(variables.observed_counts); }

  void clear_weights();
  // Copies the slices `sources` of `source`, with their weights, to the slices `targets`.
  void assign_slices(Role role, const arma::uvec& targets, const Mixture& source,
                     const arma::uvec& sources);

  // Each fits one factor at the current weights, and its prior too if `update_prior`.
  // `fit_variables` returns the negative ELBO at those weights, up to a constant.
  void fit_records(bool update_prior);
  double fit_variables(bool update_prior);
  // Fits the records at a fixed prior. Returns each record's sum of squared residuals, in units of
  // its noise.
  arma::vec fit_records_and_sum_squares();
  // The E step: recomputes the weights from the leave-one-out residuals, and sets `elbo`. Returns
  // each variable's contribution to it.
  arma::vec update_weights(const ClassificationCallback& reader = nullptr);
  // Calls `update_weights`, and then re-estimates the outliers' odds and scale.
  void update_outlier_model();
  void run_sweep();
  // Runs sweeps until the change of the ELBO per observed cell is below `stopping.tolerance`.
  Status iterate_to_convergence(const StoppingRule& stopping);

 private:
  [[nodiscard]] std::array<WeightedSide, 2> sides() const;
  [[nodiscard]] RowSystems build_normal_equations(Role role) const;
  // Returns the ratio of each new precision to the old one.
  arma::vec fit_noise(const arma::vec& residual_squares, bool update_prior);

  double noise_divergence_ = 0;
  double cauchy_weight_sum_ = 0;  // the outliers' sum of 1 / (1 + (x / outlier_scale)^2)
};

}  // namespace rankfold::rpmtf

#endif
