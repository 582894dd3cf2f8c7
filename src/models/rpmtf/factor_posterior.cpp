#include "models/rpmtf/factor_posterior.h"

#include <algorithm>

#include "solvers/rows.h"
#include "support/threads.h"

namespace rankfold::rpmtf {
namespace {

// A row's outlier fraction is shrunk towards the common fraction by at least this many
// pseudo-observations.
constexpr double kMinPriorCellCount = 20;
// The pseudo-observations include at least this many outliers. Otherwise one borderline cell would
// raise its row's odds enough to flag itself.
constexpr double kMinPriorOutlierCount = 0.4;
// The prior variance of a variable's standardized centre, given its median and its loadings.
constexpr double kCentreVariance = 1;
// Keeps the prior covariance invertible while a component's variance tends to zero.
constexpr double kJitter = 1e-12;

double compute_prior_cell_count(double outlier_fraction) {
  return std::max(kMinPriorCellCount, kMinPriorOutlierCount / outlier_fraction);
}

void for_row_ranges(const arma::mat& matrix, const std::function<void(Index, Index)>& task) {
  const Index size = std::max<Index>(256, divide_ceil(matrix.n_rows, 256));
  parallel_ranges(matrix.n_rows, size, 16 * static_cast<double>(matrix.n_elem), task);
}

}  // namespace

FactorPosterior FactorPosterior::create_rank_zero(Role role) {
  const double centre_variance = role == Role::variables ? kCentreVariance : 0;
  return {
      role,
      {{role == Role::records ? 1.0 : 0.0}, arma::mat(1, 1, arma::fill::value(centre_variance))}};
}

void FactorPosterior::reset_to_prior(Index size) {
  const arma::rowvec second = pack_symmetric(prior.covariance + prior.mean.t() * prior.mean);
  moments = arma::repmat(arma::join_rows(prior.mean, second), size, 1);
  precisions.ones(size);
  relative_odds.ones(size);
  outlier_counts.zeros(size);
  divergence = 0;
}

FactorPosterior FactorPosterior::select_rows(const arma::uvec& indices) const {
  return {role,
          prior,
          moments.rows(indices),
          precisions(indices),
          relative_odds(indices),
          observed_counts(indices),
          outlier_counts(indices)};
}

void FactorPosterior::assign_rows(const arma::uvec& targets, const FactorPosterior& source,
                                  const arma::uvec& sources) {
  moments.rows(targets) = source.moments.rows(sources);
  precisions(targets) = source.precisions(sources);
  relative_odds(targets) = source.relative_odds(sources);
  outlier_counts(targets) = source.outlier_counts(sources);
}

void FactorPosterior::add_mean_products() {
  for_row_ranges(moments, [&](Index first, Index size) {
    const Output rows = as_output(moments).row_range(first, size);
    for (Index a = 0; a < column_count(); ++a) {
      for (Index b = 0; b <= a; ++b)
        get_kernels().add_products(rows.column(a), rows.column(b), size,
                                   rows.column(column_count() + get_packed_index(a, b)));
    }
  });
}

void FactorPosterior::set_point_estimates(const arma::mat& means) {
  moments = arma::join_rows(means, arma::zeros(means.n_rows, get_packed_size(means.n_cols)));
  add_mean_products();
}

arma::mat FactorPosterior::mean_covariance() const {
  const arma::mat row_means = means();
  const arma::rowvec sums = compute_cross_product(moments, precisions).t();
  return (unpack_symmetric(sums.tail(get_packed_size(column_count())), column_count()) -
          compute_cross_product(row_means, row_means.each_col() % precisions)) /
         static_cast<double>(row_count());
}

void FactorPosterior::initialize_from_means(const arma::mat& means) {
  const Index size = means.n_cols;
  const FactorPrior intercept_prior = create_rank_zero(role).prior;
  prior = {arma::zeros<arma::rowvec>(size), arma::zeros(size, size)};
  prior.mean[size - 1] = intercept_prior.mean[0];
  prior.covariance(size - 1, size - 1) = intercept_prior.covariance[0];
  set_point_estimates(means);
  fit_prior(compute_mean_moments());
  divergence = 0;
}

// The mean of the rows, and their second moment about zero (in `covariance`).
FactorPrior FactorPosterior::compute_mean_moments() const {
  const arma::rowvec sums = compute_cross_product(moments, arma::ones(row_count())).t() /
                            static_cast<double>(row_count());
  return {sums.head(column_count()),
          unpack_symmetric(sums.tail(get_packed_size(column_count())), column_count())};
}

// Empirical Bayes. Full covariances for both factors act as parameter expansion: they make an
// explicit rotation of the components unnecessary.
void FactorPosterior::fit_prior(const FactorPrior& mean_moments) {
  const Index rank = column_count() - 1;
  if (rank == 0) return;
  if (role == Role::records) prior.mean.head(rank) = mean_moments.mean.head(rank);
  arma::mat scatter = mean_moments.covariance - prior.mean.t() * prior.mean;
  scatter.diag() += kJitter * (mean_moments.covariance.diag() + kJitter);
  prior.covariance.submat(0, 0, rank - 1, rank - 1) = scatter.submat(0, 0, rank - 1, rank - 1);
  if (role == Role::records) return;
  // The regression of the centres on the loadings is estimated too; only its residual variance is
  // fixed.
  const arma::vec cross_covariance = scatter.col(rank).head(rank);
  prior.covariance.col(rank).head(rank) = cross_covariance;
  prior.covariance.row(rank).head(rank) = cross_covariance.t();
  prior.covariance(rank, rank) =
      kCentreVariance +
      arma::dot(cross_covariance,
                invert_matrix(scatter.submat(0, 0, rank - 1, rank - 1)) * cross_covariance);
}

void FactorPosterior::update_posterior(const RowSystems& systems, bool update_prior) {
  const Index free_count = role == Role::records ? column_count() - 1 : column_count();
  if (free_count == 0) return;
  const arma::span unknown(0, free_count - 1);
  const arma::mat precision = invert_matrix(prior.covariance(unknown, unknown));
  const arma::rowvec packed = pack_symmetric(precision);
  arma::mat right_side = systems.sums.head_cols(free_count);
  right_side.each_row() += prior.mean.head(free_count) * precision;
  // The last row of a record's Gram matrix is the centres' contribution to its right-hand side.
  if (free_count < column_count())
    right_side -= systems.sums.cols(column_count() + packed.n_elem,
                                    column_count() + packed.n_elem + free_count - 1);
  moments.tail_cols(get_packed_size(column_count()) - packed.n_elem).zeros();
  parallel_for(packed.n_elem, 8 * static_cast<double>(moments.n_elem), [&](Index entry) {
    moments.unsafe_col(column_count() + entry) =
        systems.sums.unsafe_col(column_count() + entry) + packed[entry];
  });
  arma::mat solution(moments.memptr(), row_count(), free_count, false, true);
  const Output gram = as_output(moments).column_range(column_count(), packed.n_elem);
  const double log_determinants =
      solve_rows(gram.as_const(), as_input(right_side), RowPenalty::create_uniform(free_count, 0),
                 solution, gram);
  add_mean_products();

  const FactorPrior mean_moments = compute_mean_moments();
  if (update_prior) fit_prior(mean_moments);
  const arma::mat shift = mean_moments.mean.t() * prior.mean;
  const arma::mat scatter =
      mean_moments.covariance - shift - shift.t() + prior.mean.t() * prior.mean;
  double log_determinant = 0;
  const double trace =
      compute_inner_product(invert_matrix(prior.covariance(unknown, unknown), &log_determinant),
                            scatter(unknown, unknown));
  const double row_term = trace - static_cast<double>(free_count) - log_determinant;
  divergence = (static_cast<double>(row_count()) * row_term - log_determinants) / 2;
}

arma::vec FactorPosterior::sum_squared_residuals(const RowSystems& systems) const {
  arma::vec result = systems.residual_sums();
  for_row_ranges(moments, [&](Index first, Index size) {
    const auto accumulate_products = [&](Index column, arma::vec& sums) {
      get_kernels().add_products(moments.colptr(column) + first,
                                 systems.sums.colptr(column) + first, size, sums.memptr());
    };
    arma::vec cross(size, arma::fill::zeros);
    arma::vec diagonal = cross;
    arma::vec off_diagonal = cross;
    for (Index a = 0; a < column_count(); ++a) {
      accumulate_products(a, cross);
      for (Index b = 0; b <= a; ++b)
        accumulate_products(column_count() + get_packed_index(a, b),
                            a == b ? diagonal : off_diagonal);
    }
    result.subvec(first, first + size - 1) += diagonal + 2 * (off_diagonal - cross);
  });
  return result.clamp(0, HUGE_VAL);
}

// A variable's odds are capped at the common odds. Otherwise its heavy tail or its second mode
// would be classified as outliers.
void FactorPosterior::fit_odds(double common_odds) {
  const double common_fraction = as_probability(common_odds);
  const double prior_cell_count = compute_prior_cell_count(common_fraction);
  relative_odds =
      (outlier_counts + prior_cell_count * common_fraction) /
      ((observed_counts - outlier_counts + prior_cell_count * (1 - common_fraction)) * common_odds);
  if (role == Role::variables) relative_odds.clamp(0, 1);
}

arma::vec FactorPosterior::compute_odds_penalties(double common_odds) const {
  const double common_fraction = as_probability(common_odds);
  return compute_prior_cell_count(common_fraction) *
         (arma::log(1 + common_fraction * (relative_odds - 1)) -
          common_fraction * arma::log(relative_odds));
}

}  // namespace rankfold::rpmtf
