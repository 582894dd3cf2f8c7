// Modes that share one factor. Its columns may differ in sign, as a negative eigenvalue requires.

#include "models/cp/als.h"

namespace rankfold {
namespace {

constexpr int kMaxHalvingCount = 12;

}  // namespace

// Averages the symmetric modes' columns. Sign flips are moved to an unconstrained mode, if there is
// one.
void CpAlsSolver::symmetrize_factors() {
  Factors factors = model_.factors;
  const std::vector<Index>& symmetric_modes = options_.symmetric;
  const auto sign_mode =
      std::find_if(options_.free_modes.begin(), options_.free_modes.end(), [&](Index mode) {
        const ModeConstraint& constraint = options_.modes[mode];
        return std::count(symmetric_modes.begin(), symmetric_modes.end(), mode) == 0 &&
               !constraint.nonnegative && !constraint.unimodal &&
               constraint.fixed_columns.is_empty();
      });
  arma::mat mean(arma::size(factors[symmetric_modes.front()]), arma::fill::zeros);
  arma::rowvec lengths(model_.rank(), arma::fill::ones);
  arma::rowvec flips = lengths;
  for (const Index mode : symmetric_modes) {
    lengths %= arma::pow(normalize_columns(factors[mode]),
                         1 / static_cast<double>(symmetric_modes.size()));
    arma::rowvec signs = arma::sum(factors[mode] % factors[symmetric_modes.front()]);
    signs.transform([](double cosine) { return cosine < 0 ? -1.0 : 1.0; });
    mean += factors[mode].each_row() % signs;
    flips %= signs;
  }
  normalize_columns(mean);
  mean.each_row() %= lengths;
  signs_.assign(symmetric_modes.size(), arma::ones<arma::rowvec>(model_.rank()));
  if (sign_mode != options_.free_modes.end()) {
    factors[*sign_mode].each_row() %= flips;
  } else if (options_.free_modes.size() == symmetric_modes.size()) {
    signs_.back() = flips;
  }
  project_onto_constraint(options_.modes[symmetric_modes.front()], mean);
  set_factors(std::move(factors));
  set_symmetric_factor(mean);
}

void CpAlsSolver::set_symmetric_factor(const arma::mat& factor) {
  Factors factors = model_.factors;
  for (Index index = 0; index < signs_.size(); ++index)
    factors[options_.symmetric[index]] = factor.each_row() % signs_[index];
  set_factors(std::move(factors));
}

// The sum of the modes' quadratics has the exact gradient. Each treats the other modes as fixed, so
// with k modes the step to its minimum is about k times too long; backtracking starts at 1 / k.
void CpAlsSolver::solve_symmetric_modes() {
  const double initial_objective = evaluate_objective();
  const Index first = options_.symmetric.front();
  const arma::mat start = model_.factors[first];
  arma::mat gram;
  arma::mat right_side(arma::size(start), arma::fill::zeros);
  RowQuadratics sum{{}, {}, arma::zeros(start.n_cols), arma::zeros(start.n_cols)};
  for (Index index = 0; index < signs_.size(); ++index) {
    const Index mode = options_.symmetric[index];
    compute_normal_equations(mode);
    arma::rowvec shared_gram;
    RowQuadratics rows = create_quadratics(mode, 0, shared_gram);
    modes_.add_penalty(rows, model_.factors, grams_, mode);
    const arma::rowvec& signs = signs_[index];
    if (index == 0) gram.zeros(rows.gram.rows, rows.gram.columns);
    gram += arma::mat(rows.gram.data, gram.n_rows, gram.n_cols).eval().each_row() %
            pack_symmetric(compute_product(signs.t(), signs));
    right_side +=
        arma::mat(rows.right_side.data, right_side.n_rows, right_side.n_cols).eval().each_row() %
        signs;
    sum.ridge += rows.ridge;
    if (!rows.roughness_weights.is_empty()) sum.roughness_weights += rows.roughness_weights;
  }
  sum.gram = as_input(gram);
  sum.right_side = as_input(right_side);
  arma::mat target = start;
  solve_constrained(sum, options_.modes[first], target);
  double step = 1 / static_cast<double>(signs_.size());
  for (int halving = 0; halving <= kMaxHalvingCount; ++halving, step /= 2) {
    arma::mat factor = halving < kMaxHalvingCount ? start + step * (target - start) : start;
    project_onto_constraint(options_.modes[first], factor);
    set_symmetric_factor(factor);
    bound_ = evaluate_objective();
    if (bound_ <= initial_objective) break;
  }
  first_mode_state_ = FirstModeState::stale;
}

}  // namespace rankfold
