#ifndef RANKFOLD_SOLVERS_RIDGE_H
#define RANKFOLD_SOLVERS_RIDGE_H

#include <algorithm>
#include <cmath>

namespace rankfold {

// A ridge penalty that is proportional to the noise variance.
//
// Under a Gaussian prior and an unknown noise variance, the posterior mode minimizes
// log(loss) + per_loss * squared_norm. The tangent of the logarithm majorizes that, so a sweep with
// a ridge of `per_loss * loss` lowers it. The objective is its exponential.
struct AdaptiveRidge {
  double per_loss = 0;

  [[nodiscard]] bool is_active() const { return per_loss > 0; }
  [[nodiscard]] double compute_strength(double loss) const { return per_loss * loss; }
  [[nodiscard]] double compute_objective(double loss, double squared_norm) const {
    constexpr double kMaxExponent = 300;  // keeps the objective of a poor start finite
    return loss * std::exp(std::min(per_loss * squared_norm, kMaxExponent));
  }
};

}  // namespace rankfold

#endif
