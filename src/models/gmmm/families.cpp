#include "models/gmmm/families.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>

#include "models/gmmm/levels.h"
#include "solvers/subspace.h"
#include "support/threads.h"

namespace rankfold::gmmm {
namespace {

constexpr Index kMaxComponentCount = 12;
constexpr Index kRowsPerComponent = 4;
constexpr Index kFoldCount = 3;
constexpr int kImputationRoundCount = 3;
constexpr int kSubspaceIterationCount = 2;
constexpr int kRegressionRoundCount = 4;
// Predictors are clipped to this many standard deviations from their own predictions, so that a
// single outlier has no leverage.
constexpr double kMaxResidual = 5;
// Continuous noise is normal, or Student's t with 2 degrees of freedom, whose density at 0 is
// 1 / sqrt(8).
constexpr double kStudentFreedom = 2;
constexpr double kStudentPeak = 0.35355339059327373;
constexpr double kPoissonSize = 1e7;
// The approximate cost of all of a cell's likelihoods, in multiply-adds.
constexpr double kLikelihoodCost = 500;

// Returns the scale that `values` were divided by.
double standardize_robustly(arma::vec& values) {
  arma::vec copy = values;
  const LevelSummary summary = summarize_level(copy, 0, Moments::robust);
  const double scale = summary.robust_scale > 0 ? summary.robust_scale : 1;
  values = (values - summary.robust_center) / scale;
  return scale;
}

// The standardized columns on their link scales.
arma::mat compute_link_values(const arma::mat& x, const std::vector<Family>& families) {
  arma::mat links(arma::size(x), arma::fill::none);
  for (Index column = 0; column < x.n_cols; ++column) {
    arma::vec values = x.col(column);
    if (families[column] == Family::lognormal) values = arma::log(values);
    if (families[column] == Family::counts) values = arma::log1p(values);
    standardize_robustly(values);
    links.col(column) = values;
  }
  return links;
}

// Each column's conditional mean given the others, under probabilistic PCA of the `training` rows.
// `basis` is the start of the subspace iteration, and receives its result.
arma::mat predict_from_other_columns(const arma::mat& x, const arma::mat& training,
                                     arma::mat& basis) {
  const SingularTriplets svd =
      compute_truncated_svd(training, Side::columns, std::move(basis), kSubspaceIterationCount);
  basis = svd.left;
  complete_basis(basis);
  const arma::vec squares = arma::square(svd.values);
  const double total = compute_inner_product(training, training) + 1;
  const double noise = std::max(total - 1 - arma::accu(squares), 1e-12 * total) /
                       static_cast<double>(basis.n_rows - basis.n_cols);
  // The precision matrix is proportional to I - shrunk * basis'.
  const arma::mat shrunk = basis.each_row() % (1 - noise / arma::clamp(squares, noise, total)).t();
  const arma::mat residuals = x - compute_product(compute_product(x, basis), shrunk.t());
  return x - residuals.each_row() / (1 - arma::sum(basis % shrunk, 1)).t();
}

// Imputes missing cells and clips outliers. Returns whether any of the `cleaned` cells changed.
bool clean_cells(const arma::mat& values, const arma::mat& predictions, arma::mat& cleaned) {
  bool has_changed = false;
  for (Index cell = 0; cell < values.n_elem; ++cell) {
    const double prediction = predictions[cell];
    const double value =
        std::isnan(values[cell])
            ? prediction
            : std::clamp(values[cell], prediction - kMaxResidual, prediction + kMaxResidual);
    has_changed = has_changed || value != cleaned[cell];
    cleaned[cell] = value;
  }
  return has_changed;
}

// Predicts each row by the loadings of other rows. In sample, a rare value would predict itself.
arma::mat cross_predict_cells(const arma::mat& values) {
  const Index rank =
      std::min({kMaxComponentCount, values.n_cols - 1, values.n_rows / kRowsPerComponent});
  arma::mat predictions(arma::size(values), arma::fill::zeros);
  if (rank == 0) return predictions;
  arma::mat cleaned = predictions;
  arma::uvec folds = arma::regspace<arma::uvec>(0, values.n_rows - 1);
  folds -= folds / kFoldCount * kFoldCount;
  std::vector<arma::mat> bases(kFoldCount, Random(1).draw_uniform(values.n_cols, rank));
  for (int round = 0; round < kImputationRoundCount && clean_cells(values, predictions, cleaned);
       ++round) {
    for (Index fold = 0; fold < kFoldCount; ++fold) {
      const arma::uvec rows = arma::find(folds == fold);
      predictions.rows(rows) = predict_from_other_columns(
          cleaned.rows(rows), cleaned.rows(arma::find(folds != fold)), bases[fold]);
    }
  }
  return predictions;
}

// The observed cells of one column, and the regressions of each family on their one predictor.
class ColumnRegression {
 public:
  ColumnRegression(arma::vec values, arma::vec predictor)
      : values_(std::move(values)),
        predictor_(std::move(predictor)),
        levels_(arma::unique(values_)),
        ones_(values_.n_elem, arma::fill::ones),
        count_(static_cast<double>(values_.n_elem)),
        parameter_cost_(std::log(count_) / 2) {}

  [[nodiscard]] double compute_likelihood(Family family) const {
    if (levels_.n_elem < 2) return 0;
    switch (family) {
      case Family::gaussian:
        return compute_linear_likelihood();
      case Family::lognormal:
        return compute_continuous_likelihood(arma::log(values_), compute_grid_step() / values_,
                                             ones_);
      case Family::counts:
        return compute_count_likelihood();
      case Family::ordinal:
        break;
    }
    return compute_probit_likelihood() - compute_support_cost();
  }

 private:
  // The fitted values of weighted least squares, for responses that are already weighted.
  [[nodiscard]] arma::vec regress(const arma::vec& responses, const arma::vec& weights) const {
    const double total = arma::accu(weights) + 1e-300;
    const arma::vec weighted = weights % predictor_;
    const double center = arma::accu(weighted) / total;
    const double sum = arma::accu(responses);
    const double squares = compute_inner_product(weighted, predictor_) - total * center * center;
    const double slope = (compute_inner_product(responses, predictor_) - sum * center) /
                         (std::abs(squares) + 1e-10 * total);
    return sum / total + slope * (predictor_ - center);
  }

  // The width of the interval that a value was rounded from.
  [[nodiscard]] double compute_grid_step() const {
    const arma::vec spacings = arma::diff(levels_);
    if (spacings.max() > 1e15 || arma::any(levels_ != arma::floor(levels_))) return spacings.min();
    std::int64_t divisor = 0;
    for (const double spacing : spacings)
      divisor = std::gcd(divisor, static_cast<std::int64_t>(spacing));
    return static_cast<double>(divisor);
  }

  // Intensities, as in spectra and images, are linear mixtures whose variance grows with their
  // mean. Without that alternative, their shot noise would pass for evidence of a logarithmic link.
  [[nodiscard]] double compute_linear_likelihood() const {
    const arma::vec widths = compute_grid_step() * ones_;
    const double likelihood = compute_continuous_likelihood(values_, widths, ones_);
    if (levels_.front() <= 0) return likelihood;
    const double floor = std::max(levels_.front() / levels_.back(), 1e-14);
    const arma::vec means = arma::clamp(regress(values_ / levels_.back(), ones_), floor, 1);
    return std::max(likelihood,
                    compute_continuous_likelihood(values_, widths, arma::mean(means) / means) -
                        parameter_cost_);
  }

  // Each value stands for an interval, whose `widths` on the scale of `links` are the Jacobian. The
  // noise's precision is proportional to `precisions`.
  [[nodiscard]] double compute_continuous_likelihood(arma::vec links, arma::vec widths,
                                                     const arma::vec& precisions) const {
    const double range = links.max() - links.min() + 1e-300;
    links = (links - links.min()) / range;
    widths = arma::clamp(widths / range, 1e-14, 1e14);
    // The midpoint rule is accurate inside the range. At its ends it would flatter binary and
    // sparse columns, so those cells get the lower bound of uniform dequantization.
    const arma::vec rounding_variances =
        arma::square(widths) % (values_ == levels_.front() || values_ == levels_.back()) / 12;
    // From a standard deviation of half a step, the densities on a grid sum to 1 within 2%.
    const double min_variance = arma::mean(precisions % arma::square(widths)) / 4;
    const auto compute_squares = [&](const arma::vec& weights) -> arma::vec {
      return precisions %
             (arma::square(links - regress(weights % links, weights)) + rounding_variances);
    };
    arma::vec squares = compute_squares(precisions);
    double variance = std::max(arma::mean(squares), min_variance);
    const double normal =
        -(arma::accu(squares) / variance + count_ * std::log(2 * arma::datum::pi * variance)) / 2;
    for (int round = 0; round < kRegressionRoundCount; ++round) {
      const arma::vec weights = 1 / (kStudentFreedom * variance + squares);
      squares = compute_squares(weights % precisions);
      variance =
          std::max(compute_inner_product(weights, squares) / arma::accu(weights), min_variance);
    }
    const double student =
        count_ * std::log(kStudentPeak / std::sqrt(variance)) -
        (kStudentFreedom + 1) / 2 *
            sum_logs(arma::clamp(1 + squares / (kStudentFreedom * variance), 1, 1e30));
    return std::max(normal, student - parameter_cost_) + sum_logs(widths % arma::sqrt(precisions)) -
           3 * parameter_cost_;
  }

  struct Evaluation {
    CellSums sums;
    arma::vec next_links;  // after a Newton step
  };

  [[nodiscard]] Evaluation evaluate(const CellRule& rule, const arma::vec& values,
                                    arma::vec links) const {
    arma::vec curvatures(links.n_elem, arma::fill::none);
    CellTile tile;
    tile.values = as_input(values);
    tile.response = as_output(links);
    tile.curvature = as_output(curvatures);
    const CellSums sums = get_kernels().apply_rule(rule, tile);
    return {sums, regress(links, curvatures)};
  }

  // The negative binomial's loss, without the log factorials.
  [[nodiscard]] Evaluation evaluate_counts(const arma::vec& links, double size) const {
    return evaluate({Loss::negative_binomial, 1, size, 0, 0, LossConstant::likelihood}, values_,
                    links);
  }

  [[nodiscard]] double compute_count_likelihood() const {
    arma::vec links = regress(arma::log1p(values_), ones_);
    links += std::log(arma::accu(values_) / arma::accu(arma::exp(links)));
    const arma::vec means = arma::exp(links);
    const double excess = arma::accu(arma::square(values_ - means) - means);
    double size = 1 / std::clamp(excess / arma::accu(arma::square(means)), 1e-7, 1e2);
    double loss = HUGE_VAL;
    // Newton steps for the links alternate with a pattern search for the size.
    for (int round = 0; round < kRegressionRoundCount; ++round) {
      const double ratio = std::pow(4, std::ldexp(1, -round));
      arma::vec next_links = links;
      for (const double candidate : {size, size * ratio, size / ratio}) {
        Evaluation evaluation = evaluate_counts(links, candidate);
        if (!(evaluation.sums.loss < loss)) continue;
        loss = evaluation.sums.loss;
        size = candidate;
        next_links = std::move(evaluation.next_links);
      }
      links = std::move(next_links);
    }
    loss = std::min(loss + parameter_cost_, evaluate_counts(links, kPoissonSize).sums.loss);
    // At a size and a mean of 1 the loss of x is (x + 1) log(2) - log(x!).
    const double factorials =
        (arma::accu(values_) + count_) * std::log(2.0) - evaluate_counts(0 * ones_, 1).sums.loss;
    return -loss - factorials - 2 * parameter_cost_;
  }

  // The ordered probit, with the thresholds of the marginal frequencies. Newton steps for the links
  // alternate with EM steps for the noise.
  [[nodiscard]] double compute_probit_likelihood() const {
    arma::vec codes = values_;
    arma::vec bounds(levels_.n_elem + 1, arma::fill::zeros);
    for (double& code : codes) {
      const auto level = std::lower_bound(levels_.begin(), levels_.end(), code) - levels_.begin();
      code = static_cast<double>(level);
      bounds[level + 1] += 1 / count_;
    }
    bounds = arma::cumsum(bounds);
    for (double& bound : bounds.subvec(1, levels_.n_elem - 1))
      bound = compute_normal_quantile(bound);
    bounds.front() = -kUnbounded;
    bounds.back() = kUnbounded;
    CellRule rule{Loss::ordinal};
    rule.bounds = bounds.memptr();
    arma::vec links(codes.n_elem, arma::fill::zeros);
    double likelihood = -HUGE_VAL;
    for (int round = 0; round < 2 * kRegressionRoundCount; ++round) {
      const Evaluation evaluation = evaluate(rule, codes, links);
      likelihood =
          std::max(likelihood, count_ / 2 * std::log(rule.precision / (2 * arma::datum::pi)) -
                                   evaluation.sums.loss);
      rule.precision *= count_ / evaluation.sums.residual_sum;
      links = evaluation.next_links;
    }
    return likelihood - static_cast<double>(levels_.n_elem) * parameter_cost_;
  }

  // Newton's method, which converges monotonically from 0.
  static double compute_normal_quantile(double probability) {
    double quantile = 0;
    for (int round = 0; round < 10; ++round) {
      quantile -= (std::erfc(-quantile / arma::datum::sqrt2) / 2 - probability) *
                  std::sqrt(2 * arma::datum::pi) * std::exp(quantile * quantile / 2);
    }
    return quantile;
  }

  // Minus the log prior probability of the number of levels, and of their positions on the grid.
  [[nodiscard]] double compute_support_cost() const {
    const double step_count = (levels_.back() - levels_.front()) / compute_grid_step();
    double cost = std::log(static_cast<double>(levels_.n_elem));
    for (Index level = 1; level + 1 < levels_.n_elem; ++level)
      cost += std::log(step_count / static_cast<double>(level) - 1);
    return cost;
  }

  arma::vec values_;
  arma::vec predictor_;
  arma::vec levels_;  // the distinct values, ascending
  arma::vec ones_;
  double count_;
  double parameter_cost_;
};

}  // namespace

arma::mat compute_family_likelihoods(const arma::mat& x, const std::vector<Family>& current,
                                     const arma::umat& is_candidate) {
  const arma::mat predictions = cross_predict_cells(compute_link_values(x, current));
  arma::mat likelihoods(arma::size(is_candidate), arma::fill::value(-HUGE_VAL));
  parallel_for(x.n_cols, kLikelihoodCost * static_cast<double>(x.n_elem), [&](Index column) {
    const arma::uvec rows = arma::find_finite(x.col(column));
    const arma::uvec columns{column};
    const ColumnRegression regression(x(rows, columns), predictions(rows, columns));
    for (const Index family : arma::uvec(arma::find(is_candidate.row(column))))
      likelihoods(column, family) = regression.compute_likelihood(static_cast<Family>(family));
  });
  return likelihoods;
}

}  // namespace rankfold::gmmm
