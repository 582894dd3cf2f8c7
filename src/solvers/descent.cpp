#include "solvers/descent.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "tensor/products.h"

namespace rankfold {
namespace {

constexpr double kArmijoConstant = 1e-4;
constexpr int kMaxTrialCount = 30;
constexpr std::size_t kMaxCurvaturePairCount = 10;

struct Point {
  arma::vec x;
  arma::vec gradient;
  double value = 0;
  double step = 0;   // along the search direction
  double slope = 0;  // the directional derivative
};

// Safeguarded quadratic interpolation from the value and slope at `low` and the value at `high`.
double interpolate_step(const Point& low, const Point& high) {
  const double width = high.step - low.step;
  const double fraction = -low.slope * width / (2 * (high.value - low.value - low.slope * width));
  return low.step + width * (std::isfinite(fraction) ? std::clamp(fraction, 0.1, 0.9) : 0.1);
}

// Returns a point that meets the strong Wolfe conditions or, failing that, the best point
// evaluated.
Point search_line(const Objective& objective, const Point& origin, const arma::vec& direction,
                  double step, double curvature_constant) {
  Point low = origin;
  low.step = 0;
  low.slope = compute_inner_product(origin.gradient, direction);
  const double initial_slope = low.slope;
  Point high;
  bool bracketed = false;
  for (int attempt = 0; attempt < kMaxTrialCount; ++attempt) {
    Point trial{origin.x + step * direction, {}, 0, step};
    trial.value = objective(trial.x, trial.gradient);
    trial.slope = compute_inner_product(trial.gradient, direction);
    const bool has_decreased =
        trial.value <= origin.value + kArmijoConstant * step * initial_slope &&
        trial.value < low.value;
    if (has_decreased && std::abs(trial.slope) <= -curvature_constant * initial_slope) return trial;
    const bool has_overshot = trial.slope * (bracketed ? high.step - low.step : 1) >= 0;
    if (!has_decreased || has_overshot) high = has_decreased ? low : trial;
    bracketed = bracketed || !has_decreased || has_overshot;
    if (has_decreased) low = std::move(trial);
    step = bracketed ? interpolate_step(low, high) : 3 * step;
  }
  return low;
}

class InverseHessian {
 public:
  void add_pair(const Point& from, const Point& to) {
    Pair pair{to.x - from.x, to.gradient - from.gradient, 0};
    pair.curvature = compute_inner_product(pair.step, pair.gradient_change);
    if (pair.curvature <= 0) return;
    if (pairs_.size() == kMaxCurvaturePairCount) pairs_.pop_front();
    pairs_.push_back(std::move(pair));
  }

  // The two-loop recursion.
  [[nodiscard]] arma::vec multiply(arma::vec x) const {
    if (pairs_.empty()) return x;
    std::vector<double> alphas(pairs_.size());
    for (std::size_t i = pairs_.size(); i-- > 0;) {
      alphas[i] = compute_inner_product(pairs_[i].step, x) / pairs_[i].curvature;
      x -= alphas[i] * pairs_[i].gradient_change;
    }
    x *= pairs_.back().curvature /
         compute_inner_product(pairs_.back().gradient_change, pairs_.back().gradient_change);
    for (std::size_t i = 0; i < pairs_.size(); ++i) {
      x += (alphas[i] - compute_inner_product(pairs_[i].gradient_change, x) / pairs_[i].curvature) *
           pairs_[i].step;
    }
    return x;
  }

 private:
  struct Pair {
    arma::vec step;
    arma::vec gradient_change;
    double curvature;
  };
  std::deque<Pair> pairs_;
};

// The Polak-Ribiere update, with a restart where `beta` is negative.
arma::vec compute_conjugate_direction(const Point& from, const Point& to,
                                      const arma::vec& direction) {
  const double beta = compute_inner_product(to.gradient, to.gradient - from.gradient) /
                      compute_inner_product(from.gradient, from.gradient);
  return (beta > 0 ? beta : 0) * direction - to.gradient;
}

}  // namespace

arma::vec minimize_objective(const Objective& objective, const arma::vec& start, Descent method,
                             Monitor& monitor) {
  const bool lbfgs = method == Descent::lbfgs;
  Point point{start, {}};
  point.value = objective(point.x, point.gradient);
  arma::vec direction = -point.gradient;
  InverseHessian inverse;
  double step = 1;
  while (monitor.is_running()) {
    if (!(compute_inner_product(direction, point.gradient) < 0)) direction = -point.gradient;
    Point next = search_line(objective, point, direction, step, lbfgs ? 0.9 : 0.1);
    if (lbfgs) inverse.add_pair(point, next);
    direction = lbfgs ? arma::vec(-inverse.multiply(next.gradient))
                      : compute_conjugate_direction(point, next, direction);
    if (!lbfgs && next.step > 0) step = next.step;
    point = std::move(next);
    monitor.record_objective(point.value);
  }
  return point.x;
}

}  // namespace rankfold
