#ifndef RANKFOLD_MODELS_CP_ALS_H
#define RANKFOLD_MODELS_CP_ALS_H

// The state of one CP fit by alternating least squares (ALS).
//
// Under the absolute loss, the adaptive ridge takes its noise level from the Huber width, which
// outliers do not affect.

#include <optional>

#include "models/cp/options.h"
#include "solvers/accelerator.h"
#include "solvers/degeneracy.h"
#include "solvers/huber.h"

namespace rankfold {

class CpAlsSolver {
 public:
  CpAlsSolver(const Cells& data, const CpOptions& options);

  [[nodiscard]] const Dimensions& dimensions() const { return data_.dimensions(); }
  [[nodiscard]] const CpOptions& options() const { return options_; }
  [[nodiscard]] const Factors& factors() const { return model_.factors; }

  // Makes the first sweeps of the absolute loss use one curvature for all cells, and so one Gram
  // matrix for all rows. Intended for a single run from a good start.
  void pool_curvatures();
  // Must be called before the methods below. The rank may differ between calls.
  void set_initial_factors(Factors factors);
  // Sweeps with a decaying ridge, so that a random start avoids components that cancel or are
  // concentrated in the missing cells.
  void run_damped_sweeps();
  // Whether the adaptive ridge would shrink this start to zero, because it explains almost nothing.
  [[nodiscard]] bool is_collapsing();
  CpResult run(const StoppingRule& stopping);

  // The elementwise negative gradient of the loss, contracted with `terms` in the other modes.
  [[nodiscard]] arma::mat contract_residuals(const Factors& terms, Index mode);
  // The curvature of the loss along a rank-1 `term` of unit norm.
  [[nodiscard]] double compute_directional_curvature(const Factors& term);

 private:
  // At the current factors: whether `systems_` holds the first mode's equations, and whether they
  // are solved.
  enum class FirstModeState { stale, evaluated, solved };

  void set_factors(Factors factors);
  void initialize_huber_width();
  [[nodiscard]] bool is_imputing() const { return method_ == CpMethod::imputed || is_pooled_; }
  [[nodiscard]] bool has_gram_loss() const {
    return method_ == CpMethod::complete || method_ == CpMethod::masked;
  }
  // The next three are defined in `masked.cpp`.
  [[nodiscard]] arma::mat compute_masked_grams(Index mode);
  [[nodiscard]] double compute_masked_model_squares(Index mode) const;
  [[nodiscard]] arma::mat contract_masked_model(const Factors& terms, Index mode);
  [[nodiscard]] Pass create_pass() const;
  [[nodiscard]] double get_absolute_precision() const;
  [[nodiscard]] double get_relaxation_factor() const;
  [[nodiscard]] double get_shared_curvature() const;
  [[nodiscard]] double estimate_noise_squares(double loss) const;
  [[nodiscard]] double compute_ridge(double loss) const;
  [[nodiscard]] double compute_objective(double loss) const;
  [[nodiscard]] double compute_term_magnitude() const;
  [[nodiscard]] double compute_gram_loss(const RowSystems& systems, Index mode) const;
  bool switch_to_residuals(double loss);
  void compute_normal_equations(Index mode);
  double evaluate_objective();
  [[nodiscard]] RowQuadratics create_quadratics(Index mode, double damping,
                                                arma::rowvec& shared_gram) const;
  void solve_mode(Index mode, double damping);
  // The next three are defined in `symmetry.cpp`.
  void symmetrize_factors();
  void solve_symmetric_modes();
  void set_symmetric_factor(const arma::mat& factor);
  void select_smoothing_strengths(const StoppingRule& stopping);
  void run_sweep(double damping = 0);
  void balance_norms();
  double evaluate_after_sweep();
  [[nodiscard]] bool is_first_mode_eliminated() const;
  double evaluate_with(const std::vector<Index>& modes, const arma::vec& values,
                       bool eliminates_first);
  double run_accelerated_sweep();
  [[nodiscard]] double estimate_rounding_error(double objective) const;
  // The next three are defined in `precision.cpp`.
  [[nodiscard]] double estimate_single_rounding_error() const;
  void run_single_precision_sweeps(Monitor& monitor, DegeneracyDetector& detector,
                                   const StoppingRule& stopping);
  void set_single_precision(bool is_single_precision);
  void record_sweep(Monitor& monitor, double objective) const;

  const Cells& data_;
  const Cells& weighted_values_;
  const CpOptions& options_;
  CpMethod method_;
  ConstrainedModes modes_;
  std::vector<arma::rowvec> signs_;  // of the symmetric modes' columns; set by `symmetrize_factors`
  Kruskal model_;
  Factors grams_;
  Workspace workspace_;
  Workspace mask_workspace_;
  arma::mat masked_grams_;  // of the mode of `systems_`: per row, or one for all
  std::optional<HuberSmoothing> smoothing_;
  bool is_pooled_ = false;
  Accelerator accelerator_;
  arma::vec point_;  // the point before a pair of sweeps; empty outside a pair
  RowSystems systems_;
  FirstModeState first_mode_state_ = FirstModeState::stale;
  double loss_ = 0;   // the last evaluated loss, including the roughness penalty
  double bound_ = 0;  // the objective at that point, an upper bound after later solves
};

}  // namespace rankfold

#endif
