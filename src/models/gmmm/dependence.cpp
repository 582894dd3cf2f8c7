#include "models/gmmm/dependence.h"

#include <algorithm>
#include <cmath>

#include "solvers/subspace.h"

namespace rankfold::gmmm {
namespace {

constexpr double kSignificanceLevel = 0.01;
constexpr int kSurrogateCount = 199;
// The number of surrogates whose mean and variance may end the test early.
constexpr Index kPilotSurrogateCount = 20;
// The first lag expresses persistence, and a negative second lag smoothness or oscillation.
constexpr Index kMaxAutoregressionOrder = 2;
// With more autocorrelated scores than this, the statistic is also conditional on the predictor's
// lags. That costs power on sorted classes, which have few such scores.
constexpr Index kMaxUnconditionedCount = 2;
// Keeps the determinants finite for noise-free or linearly dependent scores.
constexpr double kRelativeRidge = 1e-9;

arma::uvec create_index_range(Index first, Index count) {
  return arma::regspace<arma::uvec>(first, first + count - 1);
}

// Wilks' lambda for columns `y` and `x` of `gram` given columns `z`, as a signed z^2 / 2 by the
// approximations of Bartlett and of Wilson and Hilferty.
double compute_wilks_statistic(const arma::mat& gram, const arma::uvec& y, const arma::uvec& x,
                               const arma::uvec& z, Index row_count) {
  if (y.n_elem + x.n_elem + z.n_elem >= row_count) return -HUGE_VAL;
  const auto compute_log_volume = [&](const arma::uvec& columns) {
    return compute_log_determinant(gram(columns, columns));
  };
  const double log_ratio = compute_log_volume(arma::join_cols(z, y)) +
                           compute_log_volume(arma::join_cols(z, x)) - compute_log_volume(z) -
                           compute_log_volume(arma::join_cols(z, y, x));
  const auto dof = static_cast<double>(y.n_elem * x.n_elem);
  const double chi_square = log_ratio * (static_cast<double>(row_count - z.n_elem) -
                                         static_cast<double>(y.n_elem + x.n_elem + 1) / 2);
  const double variance = 2 / (9 * dof);
  const double deviation = std::cbrt(chi_square / dof) - 1 + variance;
  return deviation * std::abs(deviation) / (2 * variance);
}

}  // namespace

DependenceTest::DependenceTest(arma::mat scores, const arma::mat& covariates)
    : scores_(std::move(scores)),
      covariates_(arma::join_rows(arma::ones(scores_.n_rows), covariates)),
      orders_(scores_.n_cols, arma::fill::zeros),
      coefficients_(kMaxAutoregressionOrder, scores_.n_cols, arma::fill::zeros) {
  scores_.each_row() -= arma::mean(scores_);
  innovations_ = scores_;
  for (Index column = 0; column < scores_.n_cols; ++column) fit_autoregression(column);
}

// Burg's method, whose estimate is always stationary. The BIC selects the order.
void DependenceTest::fit_autoregression(Index column) {
  const auto row_count = static_cast<double>(scores_.n_rows);
  arma::vec forward = scores_.col(column);
  arma::vec backward = forward;
  arma::vec coefficients;
  double gain = 0;
  double max_gain = 0;
  for (Index order = 1; order <= kMaxAutoregressionOrder && order + 1 < scores_.n_rows; ++order) {
    const arma::vec current = forward.tail(forward.n_elem - 1);
    const arma::vec previous = backward.head(backward.n_elem - 1);
    const double reflection = 2 * arma::accu(current % previous) /
                              (arma::accu(arma::square(current) + arma::square(previous)) + 1e-300);
    forward = current - reflection * previous;
    backward = previous - reflection * current;
    coefficients = arma::join_cols(coefficients - reflection * arma::flipud(coefficients),
                                   arma::vec{reflection});
    gain -=
        row_count * std::log(1 + kRelativeRidge - reflection * reflection) + std::log(row_count);
    // A positive second lag would average out the noise around the means of sorted classes, and so
    // hide a dependence that consists of those means.
    if (gain <= max_gain || (order > 1 && reflection > 0)) continue;
    max_gain = gain;
    orders_[column] = order;
    coefficients_.col(column).head(order) = coefficients;
    innovations_.col(column).tail(forward.n_elem) = forward;
  }
}

arma::mat DependenceTest::draw_surrogate(Random& random) const {
  const Index first_row = get_max_order();
  const Index count = scores_.n_rows - first_row;
  arma::mat surrogate = scores_;
  surrogate.tail_rows(count) =
      innovations_.rows(first_row + arma::sort_index(random.draw_uniform(count, 1)));
  for (Index column = 0; column < surrogate.n_cols; ++column) {
    for (Index row = first_row; row < surrogate.n_rows; ++row) {
      for (Index lag = 1; lag <= orders_[column]; ++lag)
        surrogate(row, column) += coefficients_(lag - 1, column) * surrogate(row - lag, column);
    }
  }
  return surrogate;
}

// The columns are the response's scores, the predictor's, the covariates, and then the lags of each
// of the response's scores and of each of the predictor's.
arma::mat DependenceTest::build_design(const arma::mat& scores, const Predictor& predictor) const {
  const arma::uvec& rows = predictor.rows;
  arma::mat design = arma::join_rows(scores.rows(rows), predictor.scores, covariates_.rows(rows));
  Index design_column = design.n_cols;
  design.resize(design.n_rows,
                design.n_cols + arma::accu(orders_) + get_max_order() * predictor.scores.n_cols);
  for (Index column = 0; column < scores.n_cols; ++column) {
    for (Index lag = 1; lag <= orders_[column]; ++lag)
      design.col(design_column++) = scores.unsafe_col(column)(rows - lag);
  }
  for (Index column = 0; column < predictor.scores.n_cols; ++column) {
    for (Index lag = 1; lag <= get_max_order(); ++lag)
      design.col(design_column++).tail(rows.n_elem - lag) =
          predictor.scores.col(column).head(rows.n_elem - lag);
  }
  return design;
}

// The maximum over the leading 1, 2, 4, ... scores of both blocks, since many weak scores would
// dilute the dependence of a few strong ones.
double DependenceTest::compute_statistic(const arma::mat& scores,
                                         const Predictor& predictor) const {
  const arma::mat design = build_design(scores, predictor);
  arma::mat gram = compute_cross_product(design, design);
  gram.diag() += kRelativeRidge * (gram.diag() + 1);
  const Index first_covariate = scores.n_cols + predictor.scores.n_cols;
  const Index first_predictor_lag = first_covariate + covariates_.n_cols + arma::accu(orders_);
  double statistic = -HUGE_VAL;
  for (Index count = 1; count < 2 * std::max(scores.n_cols, predictor.scores.n_cols); count *= 2) {
    const arma::uvec y = create_index_range(0, std::min(count, scores.n_cols));
    const arma::uvec x =
        create_index_range(scores.n_cols, std::min(count, predictor.scores.n_cols));
    arma::uvec z = create_index_range(first_covariate, covariates_.n_cols + arma::accu(orders_(y)));
    // Two large sets of autocorrelated scores span similar low frequencies, because they were
    // selected for their variance. Surrogates do not reproduce that, and the predictor's lags
    // remove it.
    if (arma::accu(orders_(y) > 0) > kMaxUnconditionedCount && x.n_elem > 1)
      z = arma::join_cols(z, create_index_range(first_predictor_lag, get_max_order() * x.n_elem));
    statistic = std::max(statistic, compute_wilks_statistic(gram, y, x, z, design.n_rows));
  }
  return statistic;
}

// The residual degrees of freedom must allow more permutations than there are surrogates.
bool DependenceTest::is_testable(const Predictor& predictor) const {
  const Index regressor_count = covariates_.n_cols + orders_[0];
  return predictor.rows.n_elem > regressor_count &&
         std::lgamma(static_cast<double>(predictor.rows.n_elem - regressor_count + 1)) >
             std::log(kSurrogateCount);
}

bool DependenceTest::is_significant(double statistic, const Predictor& predictor,
                                    Random& random) const {
  arma::running_stat<double> null_statistics;
  int rank = 1;
  for (Index draw = 1; draw <= kSurrogateCount; ++draw) {
    const double null_statistic = compute_statistic(draw_surrogate(random), predictor);
    if (null_statistic >= statistic && ++rank > kSignificanceLevel * (kSurrogateCount + 1))
      return false;
    null_statistics(null_statistic);
    // Chebyshev's inequality holds for any null distribution.
    if (draw == kPilotSurrogateCount &&
        (statistic - null_statistics.mean()) * std::sqrt(kSignificanceLevel) >
            null_statistics.stddev())
      return true;
  }
  return true;
}

}  // namespace rankfold::gmmm
