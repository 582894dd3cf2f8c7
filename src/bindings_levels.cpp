#include "bindings.h"
#include "models/gmmm/families.h"
#include "models/gmmm/levels.h"

using namespace rankfold;
using namespace rankfold::gmmm;

namespace {

// Calls `action` with each level's values, of which there are `counts[level]`.
void for_each_level(SexpView values, const arma::vec& counts,
                    const std::function<void(Index, arma::vec&)>& action) {
  const double* doubles = values.is_double() ? values.doubles() : nullptr;
  const int* integers = doubles == nullptr ? values.integers() : nullptr;
  const arma::vec ends = arma::cumsum(counts);
  const double work = 40 * ends.back();
  parallel_ranges(counts.n_elem, divide_ceil(counts.n_elem, 64), work,
                  [&](Index first, Index level_count) {
                    arma::vec level_values;
                    for (Index level = first; level < first + level_count; ++level) {
                      level_values.set_size(static_cast<Index>(counts[level]));
                      const auto start = static_cast<Index>(ends[level] - counts[level]);
                      if (doubles != nullptr)
                        std::copy_n(doubles + start, level_values.n_elem, level_values.memptr());
                      if (integers != nullptr)
                        get_kernels().convert_integers(
                            {integers + start, level_values.n_elem, 1, 0}, as_output(level_values));
                      action(level, level_values);
                    }
                  });
}

}  // namespace

// A row for each level: its `LevelSummary`.
// [[Rcpp::export(rng = false)]]
SEXP core_summarize_levels(SexpView values, SexpView counts, SexpView absent_zeros, bool units,
                           SexpView control) {
  const CallScope call(control);
  const arma::vec zeros = absent_zeros.as_vector();
  arma::mat table(counts.size(), 11);
  for_each_level(values, counts.as_vector(), [&](Index level, arma::vec& level_values) {
    const LevelSummary summary =
        summarize_level(level_values, zeros[level], units ? Moments::robust : Moments::ordinary);
    table.row(level) = {summary.observed_count,
                        summary.min,
                        summary.max,
                        summary.is_integer ? 1.0 : 0.0,
                        summary.zero_count,
                        summary.majority_count,
                        summary.grid_step,
                        summary.mean,
                        summary.deviation,
                        summary.robust_center,
                        summary.robust_scale};
  });
  return ProtectedSexp(table);
}

// For each level that `is_selected`, its `tabulate_level`.
// [[Rcpp::export(rng = false)]]
SEXP core_tabulate_levels(SexpView values, SexpView counts, SexpView absent_zeros,
                          SexpView is_selected) {
  const arma::vec zeros = absent_zeros.as_vector();
  const arma::vec selection = is_selected.as_vector();
  std::vector<arma::mat> tables(counts.size());
  for_each_level(values, counts.as_vector(), [&](Index level, const arma::vec& level_values) {
    if (selection[level] != 0) tables[level] = tabulate_level(level_values, zeros[level]);
  });
  return ProtectedSexp(tables);
}

// See `compute_family_likelihoods`. `families` has a `Family` index for each column of `x`.
// [[Rcpp::export(rng = false)]]
SEXP core_compute_family_likelihoods(SexpView x, SexpView families, SexpView is_candidate,
                                     SexpView control) {
  const CallScope call(control);
  std::vector<Family> current;
  for (const Index family : families.as_indices()) current.push_back(static_cast<Family>(family));
  return ProtectedSexp(
      compute_family_likelihoods(x.as_matrix(), current, is_candidate.as_matrix() != 0));
}

// The precisions of one mode's levels, from their residuals' sums of `squares` and degrees of
// freedom. See `Noise::fit_precisions`.
// [[Rcpp::export(rng = false)]]
SEXP core_fit_precisions(SexpView squares, SexpView freedoms, double min_variance) {
  const arma::vec counts = freedoms.as_vector();
  Noise noise;
  noise.rules = {CellRule{}};
  // Levels with nearly no signal would otherwise weigh enough to make a component of a background.
  noise.has_strong_feature_prior = true;
  noise.dispersions = {Dispersion::precision};
  noise.min_variances = arma::vec(counts.n_elem, arma::fill::value(min_variance));
  ModeNoise& mode = noise.modes.emplace_back();
  mode.scales.ones(counts.n_elem);
  mode.observed_counts = counts;
  mode.varies_by_level = true;
  noise.fit_precisions(0, squares.as_vector(), Refit::levels_and_prior);
  return ProtectedSexp(mode.scales);
}
