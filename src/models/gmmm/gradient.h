#ifndef RANKFOLD_MODELS_GMMM_GRADIENT_H
#define RANKFOLD_MODELS_GMMM_GRADIENT_H

// The penalized likelihood as the GMMM paper solves it: one smooth function of all factors,
// including the auxiliary modes (its equation 8), with an analytic gradient (its equation 9).

#include "models/gmmm/state.h"
#include "solvers/descent.h"

namespace rankfold::gmmm {

class SmoothObjective {
 public:
  SmoothObjective(const Problem& problem, State state);

  // Each mode's columns; then for each block its auxiliary modes, and its intercept.
  [[nodiscard]] arma::vec point() const { return flatten_factors(parts_); }
  double evaluate(const arma::vec& point, arma::vec& gradient);
  // The state at the last point evaluated.
  [[nodiscard]] const State& state() const { return state_; }
  // Approximates the diagonal of the Hessian at that point.
  [[nodiscard]] arma::vec estimate_hessian_diagonal() const;

 private:
  [[nodiscard]] Index auxiliary_part_index(Index block) const {
    return columns_.size() + 2 * block;
  }
  void load_point(const arma::vec& point);
  double add_penalties(Factors& gradient) const;
  double add_block(Index block, Factors& gradient) const;
  // Adds a block's columns of one dimension to those of its mode.
  void scatter_add(const BlockView& view, BlockDimension dimension, const arma::mat& values,
                   Factors& parts) const;
  // The derivative of the block's weights in each auxiliary entry.
  [[nodiscard]] arma::mat compute_weight_derivatives(Index block) const;

  const Problem& problem_;
  State state_;
  std::vector<ModeColumns> columns_;
  std::vector<arma::uvec> components_;
  Factors parts_;
};

void minimize_by_gradient(const Problem& problem, State& state, Descent method, Monitor& monitor);

}  // namespace rankfold::gmmm

#endif
