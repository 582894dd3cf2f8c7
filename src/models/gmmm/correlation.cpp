#include "models/gmmm/correlation.h"

#include <array>
#include <cmath>

#include "solvers/rows.h"

namespace rankfold::gmmm {
namespace {

// The grid is the same in every sweep, so a selection cannot lower the ELBO.
constexpr std::array kDataFractions = {0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, kMaxDataFraction};

// The submatrix of `matrix` at `indices`, with the identity's entries where an index is kNoColumn.
arma::mat embed_in_identity(const arma::mat& matrix, const arma::uvec& indices) {
  const arma::uvec found = arma::find(indices != kNoColumn);
  arma::mat out = arma::eye(indices.n_elem, indices.n_elem);
  out(found, found) = matrix(indices(found), indices(found));
  return out;
}

// The Occam factor of one correlation: the log ratio of its prior to its posterior standard
// deviation.
double compute_pair_cost(double data_fraction) { return -std::log1p(-data_fraction) / 2; }

}  // namespace

arma::mat Correlation::select_covariance(const std::vector<ColumnId>& requested_ids) const {
  return embed_in_identity(covariance, find_columns(ids, requested_ids));
}

arma::mat Correlation::select_precision(const std::vector<ColumnId>& requested_ids) const {
  const arma::uvec indices = find_columns(ids, requested_ids);
  const bool has_all_columns =
      !precision.is_empty() && arma::accu(indices != kNoColumn) == ids.size();
  return has_all_columns ? embed_in_identity(precision, indices)
                         : invert_matrix(embed_in_identity(covariance, indices));
}

arma::vec Correlation::select_column_costs(const std::vector<ColumnId>& requested_ids) const {
  const arma::uvec indices = find_columns(ids, requested_ids);
  const arma::uvec found = arma::find(indices < column_costs.n_elem);
  arma::vec out(indices.n_elem, arma::fill::zeros);
  out(found) = column_costs(indices(found));
  return out;
}

double select_data_fraction(const arma::mat& moments, double pair_count, double row_count) {
  const arma::vec deviations = arma::eig_sym(arma::symmatu(moments)) / row_count - 1;
  double best_fraction = 0;
  double min_cost = row_count * arma::accu(deviations) / 2;
  for (const double fraction : kDataFractions) {
    const double cost = row_count / fraction * arma::accu(arma::log1p(fraction * deviations)) / 2 +
                        pair_count * compute_pair_cost(fraction);
    if (cost >= min_cost) continue;
    min_cost = cost;
    best_fraction = fraction;
  }
  return best_fraction;
}

Correlation fit_correlation(const std::vector<ColumnId>& ids, const arma::mat& moments,
                            const arma::vec& partner_counts, double row_count,
                            double data_fraction) {
  const arma::mat covariance =
      data_fraction / row_count * moments + (1 - data_fraction) * arma::eye(arma::size(moments));
  double log_determinant = 0;
  const arma::mat precision = invert_matrix(covariance, &log_determinant);
  const double excess_trace = arma::trace(precision) - static_cast<double>(ids.size());
  const arma::vec column_costs = compute_pair_cost(data_fraction) * partner_counts;
  const double cost =
      row_count / data_fraction * ((1 - data_fraction) * excess_trace - log_determinant) / 2;
  return {ids, covariance, precision, cost + arma::accu(column_costs) / 2, column_costs};
}

}  // namespace rankfold::gmmm
