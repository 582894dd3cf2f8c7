#ifndef RANKFOLD_SOLVERS_NOISE_H
#define RANKFOLD_SOLVERS_NOISE_H

// The heteroscedastic noise model. Every level of every mode has a scale, and the product of a
// cell's scales is its precision or its negative binomial size. A mode's scales share an empirical
// Bayes prior, so they are shrunk to equality unless the data shows that they differ.

#include <optional>

#include "tensor/cells.h"

namespace rankfold {

// The meaning of the scales for the cells of one rule.
enum class Dispersion { fixed, precision, size };

// The gamma prior of a mode's precisions.
struct PrecisionPrior {
  double shape = HUGE_VAL;  // infinite if all precisions are equal
  double variance = 1;      // the inverse of the mean precision
};

struct ModeNoise {
  arma::vec scales;
  arma::vec observed_counts;  // per level
  bool varies_by_level = false;
  PrecisionPrior prior;
  double best_finite_shape = 8;        // warm start of the next shape search
  std::optional<double> elbo_penalty;  // see `Noise::compute_elbo_penalty`
};

// What an update estimates. Scoring new levels keeps the prior fixed.
enum class Refit { levels, levels_and_prior };

struct Noise {
  std::vector<CellRule> rules;          // one, or one per level of the last mode
  std::vector<Dispersion> dispersions;  // for each rule
  std::vector<ModeNoise> modes;         // empty if there are no scales
  // The mode whose scales include the overall noise level; the other modes' scales are about 1.
  Index feature_mode = 0;
  arma::vec min_variances;                // for each feature
  bool has_strong_feature_prior = false;  // the other modes always have a strong prior
  std::optional<double> size_penalty = {};

  // Whether every cell has a Gaussian curvature.
  [[nodiscard]] bool is_gaussian() const;
  [[nodiscard]] Pass create_pass(Sums sums, Response response = Response::working) const;
  // A mode's scales; empty if there are none.
  [[nodiscard]] const arma::vec& scales(Index mode) const;
  // The scales' contribution to the negative ELBO, in addition to the loss of a pass.
  [[nodiscard]] double compute_elbo_penalty() const;

  // The base families: no scales, and Poisson instead of negative binomial with estimated sizes.
  [[nodiscard]] Noise copy_without_dispersion() const;

  // Whether `mode` has precisions for `fit_precisions` to estimate.
  [[nodiscard]] bool has_precisions(Index mode) const;
  // Decreases the negative ELBO, given the `residual_sums` of `mode`. Returns the ratios of new to
  // old scales.
  arma::vec fit_precisions(Index mode, const arma::vec& residual_sums, Refit refit);
  [[nodiscard]] bool has_sizes() const;
  // Clamps the sizes to at least `min_size`, if their median is smaller. They must then be
  // re-estimated.
  void clamp_sizes(double min_size);
  // Estimates the negative binomial sizes, unless the log likelihood increases by less than
  // `min_gain`. Returns whether the loss or the ELBO penalty changed.
  bool fit_sizes(const Cells& data, const Kruskal& model, double min_gain);

  // The levels of `mode` whose scales are of type `dispersion`.
  [[nodiscard]] arma::uvec find_levels(Index mode, Dispersion dispersion) const;
};

}  // namespace rankfold

#endif
