// Negative binomial sizes by empirical Bayes. Each level's likelihood is evaluated on a grid of
// sizes, and its estimate is the posterior mean under a log-normal prior fitted to all levels.

#include <algorithm>
#include <cmath>

#include "solvers/noise.h"

namespace rankfold {
namespace {

// A range of powers of 4. The feature grid spans counts that are almost always 0 to the Poisson
// limit.
struct Grid {
  int min_power;
  int max_power;
};
constexpr Grid kFeatureGrid{-4, 10};
constexpr Grid kRelativeGrid{-3, 3};
constexpr double kGridStep = 1.3862943611198906;
constexpr Index kSubdivisions = 8;
constexpr int kPriorIterationCount = 20;

// Cubic Lagrange interpolation weights on a grid of `count` points, one row per coordinate.
arma::mat compute_interpolation_weights(const arma::vec& coordinates, Index count) {
  arma::mat weights(coordinates.n_elem, count, arma::fill::zeros);
  for (Index row = 0; row < coordinates.n_elem; ++row) {
    const double coordinate = std::clamp(coordinates[row], 0.0, static_cast<double>(count - 1));
    const Index first = std::clamp<Index>(static_cast<Index>(coordinate), 1, count - 3) - 1;
    for (Index a = first; a < first + 4; ++a) {
      weights(row, a) = 1;
      for (Index b = first; b < first + 4; ++b) {
        if (b != a) weights(row, a) *= (coordinate - double(b)) / (double(a) - double(b));
      }
    }
  }
  return weights;
}

// Each level's posterior mean grid coordinate, given its `losses` on the grid.
arma::vec compute_posterior_coordinates(const arma::mat& losses) {
  const auto last = static_cast<double>(losses.n_cols - 1);
  const arma::vec coordinates = arma::linspace(0, last, kSubdivisions * (losses.n_cols - 1) + 1);
  arma::mat likelihoods =
      -compute_product(losses, compute_interpolation_weights(coordinates, losses.n_cols).t());
  likelihoods.each_col() -= arma::max(likelihoods, 1);
  likelihoods = arma::exp(arma::clamp(likelihoods, -200, 0));
  arma::vec prior(coordinates.n_elem, arma::fill::ones);
  arma::mat moments;
  for (int round = 0; round < kPriorIterationCount; ++round) {
    moments = compute_product(
        likelihoods,
        arma::join_rows(prior % coordinates, prior % coordinates % coordinates, prior));
    moments.each_col() /= arma::vec(moments.col(2));
    const double centre = arma::mean(moments.col(0));
    const double variance = std::max(arma::mean(moments.col(1)) - centre * centre, 0.01);
    prior = arma::exp(-arma::clamp(arma::square(coordinates - centre) / (2 * variance), 0, 400));
  }
  return moments.col(0);
}

Pass enable_size_terms(Pass pass) {
  for (CellRule& rule : pass.rules) {
    if (rule.loss == Loss::negative_binomial) rule.constant = LossConstant::likelihood;
  }
  return pass;
}

// Returns one row per level and one column per grid point.
arma::mat compute_grid_losses(const Cells& data, const Kruskal& model, Pass pass, Index mode,
                              const arma::uvec& levels, Grid grid) {
  pass.needs_residual_sums = true;
  arma::mat losses(levels.n_elem, grid.max_power - grid.min_power + 1);
  Workspace workspace;
  for (int power = grid.min_power; power <= grid.max_power; ++power) {
    pass.scales[mode](levels).fill(std::exp(power * kGridStep));
    losses.col(power - grid.min_power) =
        data.visit(model, pass, mode, workspace).residual_sums()(levels) / 2;
  }
  losses.each_col() -= arma::min(losses, 1);
  return losses;
}

// The terms of the loss that depend on the sizes but not on the linear predictor.
double compute_size_terms(const Cells& data, const Pass& pass) {
  Kruskal zero_model;
  for (const Index length : data.dimensions())
    zero_model.factors.emplace_back(length, 1, arma::fill::zeros);
  Workspace workspace;
  const double base_loss = data.visit(zero_model, pass, 0, workspace).total.loss;
  return data.visit(zero_model, enable_size_terms(pass), 0, workspace).total.loss - base_loss;
}

}  // namespace

void Noise::clamp_sizes(double min_size) {
  const arma::uvec levels = find_levels(feature_mode, Dispersion::size);
  if (levels.is_empty() || arma::median(arma::vec(modes[feature_mode].scales(levels))) >= min_size)
    return;
  modes[feature_mode].scales(levels) =
      arma::clamp(modes[feature_mode].scales(levels), min_size, HUGE_VAL);
  size_penalty.reset();
}

bool Noise::fit_sizes(const Cells& data, const Kruskal& model, double min_gain) {
  const std::vector<ModeNoise> previous_modes = modes;
  double gain = 0;
  for (Index offset = 0; offset < modes.size(); ++offset) {
    const Index mode = (feature_mode + offset) % modes.size();
    const arma::uvec levels = find_levels(mode, Dispersion::size);
    if (levels.is_empty()) continue;
    const Grid grid = mode == feature_mode ? kFeatureGrid : kRelativeGrid;
    const arma::mat losses = compute_grid_losses(
        data, model, enable_size_terms(create_pass(Sums::none)), mode, levels, grid);
    const arma::vec before = arma::log(modes[mode].scales(levels)) / kGridStep - grid.min_power;
    const arma::vec after =
        modes[mode].varies_by_level
            ? compute_posterior_coordinates(losses)
            : arma::vec(
                  arma::repmat(compute_posterior_coordinates(arma::sum(losses)), levels.n_elem, 1));
    gain += compute_inner_product(losses, compute_interpolation_weights(before, losses.n_cols) -
                                              compute_interpolation_weights(after, losses.n_cols));
    modes[mode].scales(levels) = arma::exp(kGridStep * (after + grid.min_power));
  }
  if (gain < min_gain && size_penalty) {
    modes = previous_modes;
    return false;
  }
  size_penalty = compute_size_terms(data, create_pass(Sums::none));
  return true;
}

}  // namespace rankfold
