#include "models/rpmtf/proposal.h"

#include <algorithm>
#include <cmath>

namespace rankfold::rpmtf {
namespace {

constexpr int kPowerIterationCount = 3;
constexpr double kMinResidualVariance = 0.1;
constexpr double kPlateauRatio = 0.88;
constexpr Index kSpectrumOversampling = 2;

// A deterministic sketching matrix: the records are assigned round-robin to `count` weighted sums,
// in decreasing order of `squared_norms`.
arma::mat create_round_robin_sketch(const arma::vec& squared_norms, Index count) {
  const arma::uvec order = arma::stable_sort_index(squared_norms, "descend");
  arma::mat sketch(squared_norms.n_elem, count, arma::fill::zeros);
  for (Index position = 0; position < order.n_elem; ++position)
    sketch(order[position], position % count) = 1 / std::sqrt(1 + position);
  return sketch;
}

// A truncated SVD whose left vectors index the records. The initial subspace consists of sums of
// records, so the result does not depend on any variable's sign.
SingularTriplets compute_sketched_svd(const arma::mat& x, Index record_mode, Index count,
                                      std::optional<std::uint64_t> seed) {
  const arma::vec squared_norms = arma::vectorise(arma::sum(arma::square(x), 1 - record_mode));
  const arma::mat weights = seed ? Random(*seed).draw_uniform(squared_norms.n_elem, count)
                                 : create_round_robin_sketch(squared_norms, count);
  SingularTriplets svd =
      record_mode == 0
          ? compute_truncated_svd(x, Side::columns, compute_cross_product(x, weights),
                                  kPowerIterationCount)
          : compute_truncated_svd(x, Side::rows, compute_product(x, weights), kPowerIterationCount);
  std::swap(svd.left, svd.right);
  return svd;
}

// The expected ELBO gain of a component with singular value `value`, in noise of variance 1.
double estimate_elbo_gain(double value, double rows, double columns) {
  const double excess = value * value - rows - columns;
  const double discriminant = excess * excess - 4 * rows * columns;
  if (excess <= 0 || discriminant <= 0) return 0;
  const double signal = (excess + std::sqrt(discriminant)) / 2;
  return (signal - rows * std::log1p(signal / rows) - columns * std::log1p(signal / columns)) / 2;
}

// Sets the factors to the first `count` components of `svd`, as unit-variance scores and their
// loadings, followed by the columns of `scores` and `loadings`.
Mixture replace_components(Mixture model, const SingularTriplets& svd, Index count, double scale,
                           const arma::mat& scores, const arma::mat& loadings) {
  if (count == 0) {
    model.records.initialize_from_means(scores);
    model.variables.initialize_from_means(loadings);
    return model;
  }
  const double score_norm = std::sqrt(model.records.row_count());
  arma::mat added = svd.right.head_cols(count);
  added.each_row() %= svd.values.head(count).t() * (scale / score_norm);
  added.each_col() /= arma::sqrt(model.variables.precisions);
  model.records.initialize_from_means(
      arma::join_rows(svd.left.head_cols(count) * score_norm, scores));
  model.variables.initialize_from_means(arma::join_rows(added, loadings));
  return model;
}

}  // namespace

LooResiduals compute_loo_residuals(Mixture& model) {
  const arma::SizeMat size = arma::size(model.weights);
  LooResiduals result{arma::mat(size, arma::fill::none), arma::mat(size, arma::fill::none)};
  model.update_weights([&](Index, const Region& tile, Input residuals, Input probabilities) {
    for (Index column = 0; column < tile.columns; ++column) {
      const double* column_residuals = residuals.column(column);
      std::copy_n(column_residuals, tile.rows, &result.all.at(tile.row, tile.column + column));
      std::transform(
          column_residuals, column_residuals + tile.rows, probabilities.column(column),
          &result.inlier.at(tile.row, tile.column + column),
          [](double residual, double probability) { return residual * (1 - probability); });
    }
  });
  return result;
}

ResidualSpectrum compute_residual_spectrum(const Mixture& model, arma::mat residuals,
                                           double clip_limit, Index count,
                                           std::optional<std::uint64_t> seed) {
  residuals.clamp(-clip_limit, clip_limit);
  const Index min_dimension = std::min(residuals.n_rows, residuals.n_cols);
  ResidualSpectrum spectrum{
      compute_sketched_svd(residuals, model.table.record_mode,
                           std::min(count + kSpectrumOversampling, min_dimension), seed),
      arma::vec(count),
      arma::vectorise(arma::sum(arma::square(residuals), model.table.record_mode))};
  // The lower bound prevents gains from residuals far below the minimum noise.
  const double deviation = std::sqrt(
      std::max(arma::accu(spectrum.variances), kMinResidualVariance * model.observed_count()) /
      static_cast<double>(residuals.n_elem));
  for (Index index = 0; index < count; ++index) {
    spectrum.gains[index] = estimate_elbo_gain(spectrum.svd.values[index] / deviation,
                                               static_cast<double>(residuals.n_rows),
                                               static_cast<double>(residuals.n_cols));
  }
  const double noise_edge = deviation * (std::sqrt(residuals.n_rows) + std::sqrt(residuals.n_cols));
  spectrum.plateau_size = arma::accu(spectrum.svd.values >
                                     std::max(noise_edge, kPlateauRatio * spectrum.svd.values[0]));
  spectrum.variances /= model.variables.observed_counts + 1;
  return spectrum;
}

Mixture append_components(const Mixture& model, const ResidualSpectrum& spectrum, Index count) {
  // Compensates for the missing cells, which were zeros in the SVD.
  const double scale = static_cast<double>(model.weights.n_elem) / model.observed_count();
  return replace_components(model, spectrum.svd, count, scale, model.records.means(),
                            model.variables.means());
}

SingularTriplets compute_principal_components(const Mixture& model) {
  if (model.rank() == 0) return {};
  arma::mat scores = model.records.moments.head_cols(model.rank());
  arma::mat loadings = model.variables.moments.head_cols(model.rank());
  scores.each_row() -= arma::mean(scores);
  loadings.each_col() %= arma::sqrt(model.variables.precisions);
  return compute_product_svd(scores, loadings);
}

Mixture truncate_components(const Mixture& model, const SingularTriplets& components, Index count) {
  const arma::vec centres =
      compute_product(model.variables.means(), arma::mean(model.records.means()).t());
  Mixture truncated = replace_components(model, components, count, 1,
                                         arma::ones(model.records.row_count()), centres);
  truncated.fit_variables(true);
  return truncated;
}

}  // namespace rankfold::rpmtf
