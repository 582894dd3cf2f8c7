#include "models/parafac2/admm.h"

#include <algorithm>
#include <cmath>

#include "solvers/polar.h"

namespace rankfold {
namespace {

// The tolerance on the relative primal residual between the profiles and the auxiliary variables.
constexpr double kPrimalTolerance = 1e-6;
// The loss is not monotone under ADMM, so the stopping tolerance is at least this.
constexpr double kMinTolerance = 1e-8;
// The ADMM penalty parameter is relative to the data term's curvature. It increases if the primal
// residual has not decreased enough over an interval.
constexpr double kInitialPenalty = 0.5;
constexpr Index kPenaltyUpdateInterval = 20;
constexpr double kRequiredResidualRatio = 0.7;
constexpr double kPenaltyIncrease = 1.5;
// The minimum penalty, as a fraction of the component's mean, for slices where it is nearly absent.
constexpr double kMinPenaltyFraction = 0.01;

class Parafac2AdmmSolver {
 public:
  Parafac2AdmmSolver(const Slices& data, const Parafac2Options& options, Parafac2Result start)
      : data_(data),
        options_(options),
        modes_(options.modes),
        factors_(std::move(start.factors)),
        profiles_(std::move(start.profiles)),
        auxiliaries_(profiles_),
        duals_(profiles_),
        rotations_(data.count()),
        profile_grams_(data.count()),
        projected_slices_(data.count()) {
    for (arma::mat& dual : duals_) dual.zeros();
    grams_ = compute_gram_matrices(factors_);
    penalties_ = arma::square(factors_[kSliceMode]);
    penalties_.each_row() += kMinPenaltyFraction * arma::mean(penalties_) + 1e-200;
    penalties_.each_row() %= kInitialPenalty * grams_[kColumnMode].diag().t() + 1e-100;
    loss_ = start.trace.back();
    ridge_ = options.adaptive_ridge.compute_strength(loss_);
  }

  Parafac2Result run() {
    StoppingRule stopping = options_.stopping;
    if (stopping.tolerance > 0) stopping.tolerance = std::max(stopping.tolerance, kMinTolerance);
    Monitor monitor(stopping);
    double previous_residual = HUGE_VAL;
    while (monitor.is_running()) {
      const double previous_loss = loss_;
      modes_.set_selection_variance(monitor.sweep_count() == 0
                                        ? std::optional(loss_ / options_.observed_count)
                                        : std::nullopt);
      data_.for_each(2 * options_.rank, [&](Index slice) { solve_profile(slice); });
      const double primal_residual = update_auxiliaries();
      solve_column_and_slice_modes();
      const double change = std::abs(previous_loss - loss_) / (loss_ + 1e-6);
      monitor.record_change(loss_, primal_residual < kPrimalTolerance ? change : HUGE_VAL);
      if (monitor.sweep_count() % kPenaltyUpdateInterval != 0) continue;
      if (primal_residual >
          std::max(kRequiredResidualRatio * previous_residual, kPrimalTolerance)) {
        penalties_ *= kPenaltyIncrease;
        for (arma::mat& dual : duals_) dual /= kPenaltyIncrease;
      }
      previous_residual = primal_residual;
    }
    return {factors_, profiles_, monitor.trace(), monitor.status(), {}};
  }

 private:
  [[nodiscard]] arma::mat compute_loadings(Index slice) const {
    return factors_[kColumnMode].each_row() % factors_[kSliceMode].row(slice);
  }

  void solve_profile(Index slice) {
    const arma::mat right = compute_loadings(slice);
    arma::mat& profile = profiles_[slice];
    const ImputedSlice imputed =
        data_.missingness.empty() ? ImputedSlice{} : data_.impute_slice(slice, profile, right);
    const arma::rowvec penalties = penalties_.row(slice);
    const arma::mat right_side =
        data_.multiply_slice(slice, Side::rows, right, imputed) +
        (auxiliaries_[slice] - duals_[slice]).eval().each_row() % penalties;
    const arma::rowvec gram = (1 + ridge_) * pack_symmetric(compute_cross_product(right, right));
    solve_columns({as_input(gram), as_input(right_side), penalties.t()}, options_.modes[kRowMode],
                  0, options_.rank, profile);
    projected_slices_[slice] = data_.multiply_slice(slice, Side::columns, profile, imputed);
    profile_grams_[slice] = (1 + ridge_) * compute_cross_product(profile, profile);
    if (!data_.missingness.empty())
      squares_[slice] = compute_inner_product(imputed.values, imputed.values);
    rotations_[slice] = compute_polar_factor(
        compute_product(profile + duals_[slice], (factors_[kRowMode].each_row() % penalties).t()));
  }

  // Updates the auxiliary and dual variables. Returns the relative primal residual.
  double update_auxiliaries() {
    arma::mat& shared = factors_[kRowMode];
    if (options_.modes[kRowMode].fixed_columns.is_empty()) {
      shared.zeros();
      for (Index slice = 0; slice < data_.count(); ++slice)
        shared +=
            compute_cross_product(rotations_[slice], profiles_[slice] + duals_[slice]).each_row() %
            penalties_.row(slice);
      shared.each_row() /= arma::sum(penalties_);
    }
    grams_[kRowMode] = compute_cross_product(shared, shared);
    arma::vec squared_residuals(data_.count());
    data_.for_each(1, [&](Index slice) {
      auxiliaries_[slice] = compute_product(rotations_[slice], shared);
      const arma::mat difference = profiles_[slice] - auxiliaries_[slice];
      duals_[slice] += difference;
      squared_residuals[slice] = compute_inner_product(difference, difference);
    });
    return std::sqrt(arma::mean(squared_residuals) / (arma::trace(grams_[kRowMode]) + 1e-300));
  }

  void solve_column_and_slice_modes() {
    const arma::vec no_ridge = arma::zeros(options_.rank);
    arma::mat gram(options_.rank, options_.rank, arma::fill::zeros);
    arma::mat right_side(arma::size(factors_[kColumnMode]), arma::fill::zeros);
    for (Index slice = 0; slice < data_.count(); ++slice) {
      const arma::rowvec scores = factors_[kSliceMode].row(slice);
      gram += profile_grams_[slice] % compute_product(scores.t(), scores);
      right_side += projected_slices_[slice].each_row() % scores;
    }
    modes_.solve({as_input(pack_symmetric(gram)), as_input(right_side), no_ridge}, factors_, grams_,
                 kColumnMode);
    arma::mat grams(data_.count(), get_packed_size(options_.rank));
    right_side.set_size(data_.count(), options_.rank);
    for (Index slice = 0; slice < data_.count(); ++slice) {
      grams.row(slice) = pack_symmetric(profile_grams_[slice] % grams_[kColumnMode]);
      right_side.row(slice) = arma::sum(projected_slices_[slice] % factors_[kColumnMode]);
    }
    modes_.solve({as_input(grams), as_input(right_side), no_ridge}, factors_, grams_, kSliceMode);
    const arma::mat& scores = factors_[kSliceMode];
    loss_ = (data_.missingness.empty() ? 1 : arma::accu(squares_)) -
            2 * compute_inner_product(right_side, scores);
    for (Index slice = 0; slice < data_.count(); ++slice)
      loss_ += compute_quadratic_forms(scores.row(slice),
                                       profile_grams_[slice] % grams_[kColumnMode])[0];
    loss_ = std::max(loss_, 0.0);
  }

  const Slices& data_;
  const Parafac2Options& options_;
  ConstrainedModes modes_;
  Factors factors_;
  Factors grams_;
  Factors profiles_;
  Factors auxiliaries_;
  Factors duals_;  // scaled by `penalties_`
  Factors rotations_;
  Factors profile_grams_;                           // including the ridge
  Factors projected_slices_;                        // each slice's transpose times its profile
  arma::mat penalties_;                             // per slice and component
  arma::vec squares_ = arma::zeros(data_.count());  // of the imputed slices
  double loss_ = 0;
  double ridge_ = 0;
};

}  // namespace

Parafac2Result fit_parafac2_admm(const Slices& data, const Parafac2Options& options,
                                 Parafac2Result start) {
  return Parafac2AdmmSolver(data, options, std::move(start)).run();
}

}  // namespace rankfold
