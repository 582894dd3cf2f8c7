#ifndef RANKFOLD_MODELS_GMMM_UPDATES_H
#define RANKFOLD_MODELS_GMMM_UPDATES_H

// The updates of a sweep. Each is the Newton step (exact for Gaussian blocks) times `step`.

#include "models/gmmm/equations.h"
#include "models/gmmm/fit.h"
#include "models/gmmm/high_missing_rows.h"
#include "models/gmmm/scaled_systems.h"
#include "solvers/rows.h"

namespace rankfold::gmmm {

// The normal equations of a mode's rows, summed over its blocks.
class ModeSystem {
 public:
  ModeSystem(const Problem& problem, const State& state, Index mode, const Options& options);

  void add(const State& state, Index block, const NormalEquations& equations);
  // Updates the mode's means and, for the evidence, its covariances. Invalidates the system.
  // A smooth mode's priors are selected only if `is_first_sweep`, since that changes the objective.
  void solve(State& state, double step, Refit refit, bool is_first_sweep);

 private:
  void add_gram(const BlockView& view, const Block& block, const NormalEquations& equations,
                const arma::uvec& targets);
  [[nodiscard]] arma::mat solve_high_missing_rows(const State& state, RowPenalty penalty,
                                                  const arma::mat& previous) const;
  Covariance solve_per_row(const State& state, const RowPenalty& penalty, arma::mat& means);
  [[nodiscard]] arma::mat solve_shaped(const RowPenalty& penalty, arma::mat means) const;
  Covariance solve_smooth(const State& state, bool selects_priors, arma::mat& means) const;
  [[nodiscard]] arma::vec estimate_pooling_errors(const State& state) const;
  Covariance solve_independent_rows(const State& state, const RowPenalty& penalty,
                                    arma::mat& means);
  Covariance solve_scaled(const State& state, arma::mat& means);
  void blend_covariance(const State& state, Covariance& updated, double step) const;

  const Problem& problem_;
  ModeColumns columns_;
  arma::mat gram_;  // per row, or one for all rows; empty if `scaled_` is used
  std::vector<ScaledGram> scaled_;
  arma::mat right_side_;
  HighMissingRows high_missing_;
  arma::rowvec link_sensitivity_;  // per column, mean square change in non-Gaussian links per unit
};

void update_weights(const Problem& problem, State& state, Index block,
                    const NormalEquations& equations, double step);

// Projects the components of `mode` onto its shape constraint.
void project_onto_shape(const Problem& problem, State& state, Index mode);

}  // namespace rankfold::gmmm

#endif
