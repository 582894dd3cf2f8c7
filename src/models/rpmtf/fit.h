#ifndef RANKFOLD_MODELS_RPMTF_FIT_H
#define RANKFOLD_MODELS_RPMTF_FIT_H

// The Laplace model: D = U S V' + E, with Laplace errors and Gaussian priors. All quantities are in
// units of the data's robust scale.

#include <optional>

#include "solvers/huber.h"
#include "solvers/subspace.h"
#include "support/monitor.h"
#include "tensor/dense.h"

namespace rankfold {

enum class LaplaceMethod { automatic, em, variational };

struct TriFactors {
  arma::mat u;
  arma::mat s;
  arma::mat v;
};

struct LaplaceOptions {
  LaplaceMethod method = LaplaceMethod::automatic;
  double ridge_u = 1;  // lambda times lambda_u
  double ridge_s = 1;
  double ridge_v = 1;
  std::optional<double> width;  // of the smoothing; empty to adapt it to the residuals
  double centre = 0;            // median of the data
  double range = 1;             // approximate maximum distance of an inlier from `centre`
  double observed_count = 1;
  StoppingRule stopping;

  // Minimized over the scales of U, S and V, the three ridge penalties sum to 1.5 * penalty_weight
  // * sum(singular values^(2/3)).
  [[nodiscard]] double penalty_weight() const {
    return std::cbrt(ridge_u) * std::cbrt(ridge_s) * std::cbrt(ridge_v);
  }
};

struct LaplaceResult {
  TriFactors factors;
  std::vector<double> trace;
  Status status = Status::max_iter;
  double width = 0;
  // Variational fits only: two factors whose Kruskal product is each cell's posterior variance.
  Factors variance;
};

LaplaceResult fit_laplace_model(const DenseCells& data, const TriFactors& start,
                                const LaplaceOptions& options);

// The stages, defined in em.cpp and variational.cpp.
LaplaceResult run_conditional_em(const DenseCells& data, TriFactors factors,
                                 const LaplaceOptions& options);
LaplaceResult run_balanced_em(const DenseCells& data, SingularTriplets model,
                              const LaplaceOptions& options);
LaplaceResult run_variational_bayes(const DenseCells& data, const LaplaceResult& point_estimate,
                                    const LaplaceOptions& options);

// The U, S and V of minimum penalty whose product has the SVD `model`.
TriFactors balance_tri_factors(const SingularTriplets& model, const LaplaceOptions& options);
// The E step: each observed cell is weighted by 1 / max(|residual|, width).
Pass create_reweighting_pass(double width, Sums sums = Sums::normal);

}  // namespace rankfold

#endif
