#include "solvers/noise.h"

#include <algorithm>
#include <cmath>

namespace rankfold {
namespace {

// The prior log odds against heteroscedastic noise, which has one more parameter than homoscedastic
// noise.
constexpr double kShapePenalty = 4;
constexpr double kShapeStep = 1.4142135623730951;
constexpr double kMinShape = 0.05;
// With a prior shape of this many times a level's cell count, the precisions are effectively equal.
constexpr double kMaxShapePerCell = 16;
// A strong prior has at least this times sqrt(cell count) pseudo-observations. The
// heteroscedasticity that it suppresses is too small to be fitted as a component. Without it, a
// poorly fitted sample would be assigned a high variance, and so be fitted worse.
constexpr double kStrongPriorCoefficient = 0.5;
// Caps a sample's weight at 100 times the typical weight, however small its residuals are.
constexpr double kMinRelativeVariance = 0.01;

struct Precisions {
  PrecisionPrior prior;
  arma::vec scales;
  double negative_elbo = 0;  // including the loss of the cells
};

// The sufficient statistics for each level's precision.
struct LevelStatistics {
  arma::vec squares;  // of the residuals
  arma::vec observed_counts;
  arma::vec min_variances;
  bool estimates_variance = false;  // whether to estimate the prior's variance
  double min_shape = kMinShape;

  [[nodiscard]] Precisions fit_homoscedastic(double variance) const {
    if (estimates_variance) variance = arma::accu(squares) / arma::accu(observed_counts);
    variance = std::max(variance, min_variances.min());
    Precisions fit{{HUGE_VAL, variance}, arma::vec(observed_counts.n_elem)};
    const double log_variance = std::log(variance);
    for (Index level = 0; level < observed_counts.n_elem; ++level) {
      const double level_variance = std::max(variance, min_variances[level]);
      fit.scales[level] = 1 / level_variance;
      fit.negative_elbo +=
          (squares[level] / level_variance +
           observed_counts[level] *
               (level_variance > variance ? std::log(level_variance) : log_variance)) /
          2;
    }
    return fit;
  }

  // Each precision has a gamma posterior, whose digamma terms cancel in the ELBO.
  [[nodiscard]] Precisions fit_heteroscedastic(PrecisionPrior prior) const {
    for (int round = 0; estimates_variance && round < 2; ++round) {
      const arma::vec floored = arma::max(squares, observed_counts % min_variances);
      const arma::vec weights = 1 / (2 * prior.shape * prior.variance + floored);
      prior.variance =
          compute_inner_product(weights, floored) / compute_inner_product(weights, observed_counts);
    }
    const double prior_rate = prior.shape * prior.variance;
    const double prior_term = std::lgamma(prior.shape) - prior.shape * std::log(prior_rate);
    Precisions fit{prior, arma::vec(observed_counts.n_elem), kShapePenalty};
    double log_gamma = 0;
    for (Index level = 0; level < observed_counts.n_elem; ++level) {
      const double shape = prior.shape + observed_counts[level] / 2;
      const double best_rate = prior_rate + squares[level] / 2;
      const double rate = std::max(best_rate, shape * min_variances[level]);
      if (level == 0 || observed_counts[level] != observed_counts[level - 1])
        log_gamma = std::lgamma(shape);
      fit.scales[level] = shape / rate;
      fit.negative_elbo += shape * (best_rate / rate - 1 + std::log(rate)) - log_gamma + prior_term;
    }
    return fit;
  }

  // Hill climbing on a geometric grid of shapes from `start`, while the negative ELBO decreases.
  [[nodiscard]] Precisions search_shape(PrecisionPrior start) const {
    const double max_shape = kMaxShapePerCell * arma::mean(observed_counts);
    start.shape = std::max(start.shape, min_shape);
    Precisions best = fit_heteroscedastic(start);
    for (const double step : {kShapeStep, 1 / kShapeStep}) {
      while (step > 1 ? best.prior.shape < max_shape : best.prior.shape > 1.01 * min_shape) {
        Precisions next = fit_heteroscedastic({step * best.prior.shape, best.prior.variance});
        if (!(next.negative_elbo < best.negative_elbo)) break;
        best = std::move(next);
      }
      if (best.prior.shape != start.shape) break;
    }
    return best;
  }
};

Precisions select_precisions(const LevelStatistics& levels, ModeNoise& noise, Refit refit) {
  if (refit == Refit::levels && std::isfinite(noise.prior.shape))
    return levels.fit_heteroscedastic(noise.prior);
  Precisions homoscedastic = levels.fit_homoscedastic(noise.prior.variance);
  if (refit == Refit::levels || !noise.varies_by_level) return homoscedastic;
  const double variance =
      (std::isfinite(noise.prior.shape) ? noise.prior : homoscedastic.prior).variance;
  Precisions heteroscedastic = levels.search_shape({noise.best_finite_shape, variance});
  noise.best_finite_shape = heteroscedastic.prior.shape;
  return heteroscedastic.negative_elbo < homoscedastic.negative_elbo ? heteroscedastic
                                                                     : homoscedastic;
}

}  // namespace

bool Noise::is_gaussian() const {
  return std::all_of(rules.begin(), rules.end(), [](const CellRule& rule) {
    return rule.loss == Loss::gaussian || rule.loss == Loss::robust || rule.loss == Loss::censored;
  });
}

Pass Noise::create_pass(Sums sums, Response response) const {
  Pass pass{rules, sums, response};
  for (const ModeNoise& mode : modes) pass.scales.push_back(mode.scales);
  return pass;
}

const arma::vec& Noise::scales(Index mode) const {
  static const arma::vec none;
  return modes.empty() ? none : modes[mode].scales;
}

double Noise::compute_elbo_penalty() const {
  double sum = size_penalty.value_or(0);
  for (const ModeNoise& mode : modes) sum += mode.elbo_penalty.value_or(0);
  return sum;
}

Noise Noise::copy_without_dispersion() const {
  Noise plain{
      rules, std::vector<Dispersion>(rules.size(), Dispersion::fixed), {}, feature_mode, {}};
  for (Index index = 0; index < rules.size(); ++index) {
    if (dispersions[index] == Dispersion::size) plain.rules[index].loss = Loss::poisson;
    plain.rules[index].constant = LossConstant::none;
  }
  return plain;
}

arma::uvec Noise::find_levels(Index mode, Dispersion dispersion) const {
  if (modes.empty() || !(mode == feature_mode || modes[mode].varies_by_level)) return {};
  const auto matching = Index(std::count(dispersions.begin(), dispersions.end(), dispersion));
  if (matching == dispersions.size()) return arma::find(modes[mode].observed_counts);
  std::vector<Index> levels;
  for (Index level = 0; mode == feature_mode && level < dispersions.size(); ++level) {
    if (dispersions[level] == dispersion && modes[mode].observed_counts[level] > 0)
      levels.push_back(level);
  }
  return levels;
}

bool Noise::has_precisions(Index mode) const {
  return !find_levels(mode, Dispersion::precision).is_empty();
}

bool Noise::has_sizes() const { return !find_levels(feature_mode, Dispersion::size).is_empty(); }

arma::vec Noise::fit_precisions(Index mode, const arma::vec& residual_sums, Refit refit) {
  ModeNoise& mode_noise = modes[mode];
  const arma::uvec indices = find_levels(mode, Dispersion::precision);
  const LevelStatistics levels{
      residual_sums(indices) / mode_noise.scales(indices), mode_noise.observed_counts(indices),
      mode == feature_mode ? arma::vec(min_variances(indices))
                           : arma::vec(indices.n_elem, arma::fill::value(kMinRelativeVariance)),
      mode == feature_mode && refit == Refit::levels_and_prior,
      mode == feature_mode && !has_strong_feature_prior
          ? kMinShape
          : kStrongPriorCoefficient * std::sqrt(arma::accu(mode_noise.observed_counts)) / 2};
  const Precisions fit = select_precisions(levels, mode_noise, refit);
  arma::vec ratios(mode_noise.scales.n_elem, arma::fill::ones);
  // Where variances are clamped to their minimum, the estimate may not improve the ELBO.
  if (mode_noise.elbo_penalty &&
      !(fit.negative_elbo <= *mode_noise.elbo_penalty + arma::accu(residual_sums(indices)) / 2))
    return ratios;
  ratios(indices) = fit.scales / mode_noise.scales(indices);
  mode_noise.scales(indices) = fit.scales;
  mode_noise.prior = fit.prior;
  mode_noise.elbo_penalty =
      fit.negative_elbo - compute_inner_product(fit.scales, levels.squares) / 2;
  return ratios;
}

}  // namespace rankfold
