#include "models/gmmm/scaled_systems.h"

#include "solvers/rows.h"
#include "solvers/subspace.h"

namespace rankfold::gmmm {
namespace {

// The preconditioner is so close to the inverse that each step gains at least one digit, and each
// sweep continues from the last.
constexpr int kConjugateGradientStepCount = 2;

// Row i's matrix is I + scale_i G, so one eigendecomposition of G inverts them all.
Covariance solve_in_eigenbasis(const ScaledSystems& systems, const arma::mat& right_side,
                               arma::mat& means) {
  const ScaledGram& term = systems.terms.front();
  arma::mat gram(means.n_cols, means.n_cols);
  gram(term.columns, term.columns) = term.gram;
  const SingularTriplets parts = compute_symmetric_eigen(gram);
  const arma::mat spectra =
      1 / (1 + compute_product(term.scales, arma::clamp(parts.values, 0, arma::datum::inf).t()));
  means = compute_product(compute_product(right_side, parts.left) % spectra, parts.left.t());
  const arma::uvec rows = arma::regspace<arma::uvec>(0, means.n_rows - 1);
  return {systems.ids, {}, {{rows, arma::sqrt(spectra)}}, parts.left, sum_logs(spectra)};
}

// The rows of one group.
class GroupSystems {
 public:
  GroupSystems(const ScaledSystems& systems, const arma::uvec& rows)
      : systems_(systems), order_(systems.ids.size()), covariance_{rows, {}} {
    arma::mat& scales = covariance_.scales;
    scales.ones(rows.n_elem, order_);
    if (!systems.prior.is_empty()) scales.each_row() = systems.prior.diag().t();
    for (const ScaledGram& term : systems.terms) {
      if (term.scales[rows[0]] == 0 || term.columns.is_empty()) continue;
      terms_.push_back({term.columns, term.gram, term.scales(rows)});
      scales.cols(term.columns) += compute_product(terms_.back().scales, term.gram.diag().t());
    }
    scales = 1 / arma::sqrt(scales);
    // Given the scales, the core that maximizes the ELBO is the inverse of the mean scaled matrix.
    arma::mat sum = systems.prior.is_empty()
                        ? arma::diagmat(arma::square(compute_column_norms(scales))).eval()
                        : (systems.prior % compute_cross_product(scales, scales)).eval();
    for (const ScaledGram& term : terms_) {
      const arma::mat term_scales = scales.cols(term.columns);
      sum(term.columns, term.columns) +=
          term.gram % compute_cross_product(term_scales, term_scales.each_col() % term.scales);
    }
    const auto count = static_cast<double>(rows.n_elem);
    covariance_.core = invert_matrix(sum / count, &log_determinant_);
    log_determinant_ = count * log_determinant_ + 2 * sum_logs(scales);
  }

  // Conjugate gradients for every row at once, with the covariance as preconditioner.
  void run_conjugate_gradient(const arma::mat& right_side, arma::mat& means) const {
    const auto sum_rows = [&](const arma::mat& x) {
      return compute_product(x, arma::ones(order_));
    };
    arma::mat residual = right_side - multiply_by_matrices(means);
    arma::mat direction;
    arma::vec previous_norms;
    for (int step = 0; step < kConjugateGradientStepCount; ++step) {
      const arma::mat preconditioned =
          compute_product(residual % covariance_.scales, covariance_.core) % covariance_.scales;
      const arma::vec squared_norms = sum_rows(preconditioned % residual) + 1e-300;
      direction =
          step == 0
              ? preconditioned
              : arma::mat(preconditioned + direction.each_col() % (squared_norms / previous_norms));
      previous_norms = squared_norms;
      const arma::mat matrix_direction = multiply_by_matrices(direction);
      const arma::vec step_lengths =
          squared_norms / (sum_rows(matrix_direction % direction) + 1e-300);
      means += direction.each_col() % step_lengths;
      residual -= matrix_direction.each_col() % step_lengths;
    }
  }

  void add_to(Covariance& covariance) {
    covariance.groups.push_back(std::move(covariance_));
    covariance.log_determinant += log_determinant_;
  }

 private:
  [[nodiscard]] arma::mat multiply_by_matrices(const arma::mat& x) const {
    arma::mat out = systems_.prior.is_empty() ? x : compute_product(x, systems_.prior);
    for (const ScaledGram& term : terms_) {
      const arma::mat part = compute_product(x.cols(term.columns), term.gram);
      for (Index column = 0; column < part.n_cols; ++column)
        out.col(term.columns[column]) += part.col(column) % term.scales;
    }
    return out;
  }

  const ScaledSystems& systems_;
  Index order_;
  std::vector<ScaledGram> terms_;
  ScaledRows covariance_;
  double log_determinant_ = 0;
};

// Twice the contribution of `covariance` to the negative ELBO.
double compute_covariance_cost(const ScaledSystems& systems, const Covariance& covariance) {
  double cost = systems.prior.is_empty() ? arma::trace(covariance.sum)
                                         : compute_inner_product(systems.prior, covariance.sum);
  for (const ScaledGram& term : systems.terms)
    cost += compute_inner_product(term.gram,
                                  covariance.compute_weighted_sum(term.columns, term.scales));
  return cost - covariance.log_determinant;
}

}  // namespace

arma::mat build_packed_grams(const std::vector<ScaledGram>& terms, const arma::uvec& rows,
                             Index order) {
  arma::mat scales(rows.n_elem, terms.size());
  arma::mat grams(terms.size(), get_packed_size(order));
  for (Index index = 0; index < terms.size(); ++index) {
    arma::mat gram(order, order);
    gram(terms[index].columns, terms[index].columns) = terms[index].gram;
    grams.row(index) = pack_symmetric(gram);
    scales.col(index) = terms[index].scales(rows);
  }
  return compute_product(scales, grams);
}

Covariance ScaledSystems::solve(const arma::mat& right_side, const std::vector<arma::uvec>& groups,
                                const Covariance* previous, arma::mat& means) const {
  if (terms.size() == 1 && prior.is_empty()) return solve_in_eigenbasis(*this, right_side, means);
  Covariance covariance{ids, {}};
  for (const arma::uvec& rows : groups) {
    GroupSystems group(*this, rows);
    arma::mat group_means = means.rows(rows);
    group.run_conjugate_gradient(right_side.rows(rows), group_means);
    means.rows(rows) = group_means;
    group.add_to(covariance);
  }
  const double cost = static_cast<double>(means.n_elem) - covariance.log_determinant;
  const bool is_worse = previous != nullptr && previous->ids == ids &&
                        compute_covariance_cost(*this, *previous) < cost;
  return is_worse ? *previous : covariance;
}

}  // namespace rankfold::gmmm
