// The E step of the inlier/outlier mixture.

// The lower bound on 1 - leverage.
constexpr double kMinLeverageComplement = 0.02;
// The damping coefficient of a cell's weight update at high leverage. Without it, two inconsistent
// cells would oscillate, being rejected and accepted together.
constexpr double kDamping = 0.6;
// Damping is 0 where the noise is at least this fraction of the predictive variance.
constexpr double kUndampedNoiseFraction = 0.85;

#include "kernels/densities.h"

// One column of a tile. It is processed in three loops, since a single loop's dependency chain
// would exceed the CPU's out-of-order window.
struct MixtureColumn {
  const double* values;
  double* means;
  double* squares;
  double* weights;
  double precision_root;
  double odds;
  double inverse_outlier_scale;
  // Intermediate results between the loops.
  double* noise_ratio;      // noise over predictive standard deviation
  double* outlier_density;  // times the prior odds
  double* cauchy_weight;
};

// Overwrites `means` with leave-one-out residuals, and `squares` with expected squared in-sample
// residuals.
RANKFOLD_INLINE void compute_loo_residuals(const MixtureSide& rows, const MixtureColumn& column,
                                           Index row, Index lanes) {
  const Vector raw = load_partial(column.values + row, lanes, kMissing);
  const Vector z = load_partial(column.means + row, lanes);
  const Vector precision_root =
      load_partial(rows.precision_roots + row, lanes, 1) * column.precision_root;
  // `residual` and `variance` are standardized by the noise.
  const Vector residual = select_observed(raw, (raw - z) * precision_root);
  const Vector variance = compute_max(load_partial(column.squares + row, lanes) - z * z, Vector{}) *
                          precision_root * precision_root;
  // Their leave-one-out values are these divided by 1 - leverage.
  const Vector leverage_complement = compute_max(
      1 - load_partial(column.weights + row, lanes) * variance, broadcast(kMinLeverageComplement));
  const Vector inverse = compute_rsqrt<2>(leverage_complement * (leverage_complement + variance));
  store_partial(column.means + row, lanes, residual * inverse);
  store_partial(column.squares + row, lanes, residual * residual + variance);
  store(column.noise_ratio + row, leverage_complement * inverse);
}

RANKFOLD_INLINE void accumulate_likelihood_bound(const MixtureSide& rows,
                                                 const MixtureColumn& column, Index row,
                                                 Index lanes, ExtendedRangeProduct& bound) {
  const Vector raw = load_partial(column.values + row, lanes, kMissing);
  const Vector odds = load_partial(rows.odds + row, lanes, 1) * column.odds;
  const Vector standardized = select_observed(raw, raw * column.inverse_outlier_scale);
  const Vector cauchy_weight = 1 / (1 + standardized * standardized);
  const Vector outlier_density =
      odds * column.inverse_outlier_scale * compute_outlier_density(cauchy_weight);
  const Vector peak_density = load_partial(rows.precision_roots + row, lanes, 1) *
                              (kStudentPeakDensity * column.precision_root);
  const Vector decay = compute_student_decay(load_partial(column.squares + row, lanes));
  bound.multiply(select_observed(
      raw, (peak_density + outlier_density * decay) / (decay * (1 + odds)), broadcast(1)));
  store(column.cauchy_weight + row, cauchy_weight);
  store(column.outlier_density + row, select_observed(raw, outlier_density));
}

struct OutlierLanes {
  Vector outliers;
  Vector cauchy_weight_sum;
};

RANKFOLD_INLINE void update_weights(const MixtureSide& rows, const MixtureColumn& column, Index row,
                                    Index lanes, OutlierLanes& sums) {
  const Vector t = load_partial(column.means + row, lanes);
  const Vector noise_ratio = load(column.noise_ratio + row);
  const Vector noise_fraction = noise_ratio * noise_ratio;
  const Vector inlier_density = load_partial(rows.precision_roots + row, lanes, 1) *
                                (kStudentPeakDensity * column.precision_root) * noise_ratio;
  const Vector outlier_density = load(column.outlier_density + row) * compute_student_decay(t * t);
  const Vector tail = kDegreesOfFreedom + 1 + noise_fraction * (t * t - 1);
  const Vector divisor = 1 / ((inlier_density + outlier_density) * tail);
  const Vector outlier_probability = outlier_density * tail * divisor;
  const Vector target_weight =
      outlier_density > 0 ? (kDegreesOfFreedom + 1) * inlier_density * divisor : Vector{};
  const Vector previous_weight = load_partial(column.weights + row, lanes);
  const Vector weight =
      target_weight + kDamping * compute_max(kUndampedNoiseFraction - noise_fraction, Vector{}) *
                          (previous_weight - target_weight);
  // Flush tiny weights to 0 before they become denormal numbers, which are slow.
  store_partial(column.weights + row, lanes, weight > 1e-100 ? weight : Vector{});
  store_partial(column.squares + row, lanes, outlier_probability);

  sums.outliers += outlier_probability;
  sums.cauchy_weight_sum += outlier_probability * load(column.cauchy_weight + row);
  add_partial(rows.outliers + row, lanes, outlier_probability);
}

// `step` is 1 if `bounds` has a product for each vector of rows, and 0 if it has one for all.
RANKFOLD_INLINE OutlierLanes classify_column(const MixtureTile& tile, const MixtureColumn& column,
                                             ExtendedRangeProduct* bounds, Index step) {
  const Index remainder = tile.values.rows % kLanes;
  const Index end = tile.values.rows - remainder;
  for (Index row = 0; row < end; row += kLanes)
    compute_loo_residuals(tile.rows, column, row, kLanes);
  if (remainder > 0) compute_loo_residuals(tile.rows, column, end, remainder);
  for (Index row = 0; row < end; row += kLanes, bounds += step) {
    prefetch(column.values + row, 4 * tile.values.stride);
    accumulate_likelihood_bound(tile.rows, column, row, kLanes, *bounds);
  }
  if (remainder > 0) accumulate_likelihood_bound(tile.rows, column, end, remainder, *bounds);
  OutlierLanes sums{};
  for (Index row = 0; row < end; row += kLanes) {
    prefetch(column.weights + row, 4 * tile.weights.stride);
    update_weights(tile.rows, column, row, kLanes, sums);
  }
  if (remainder > 0) update_weights(tile.rows, column, end, remainder, sums);
  return sums;
}

inline double classify_outliers(const MixtureTile& source_tile) {
  const MixtureTile tile = source_tile;  // a local copy cannot alias the stores
  const MixtureSide& columns = tile.columns;
  const bool by_row = tile.rows.log_likelihood_bounds != nullptr;
  const ExtendedRangeProduct one{broadcast(1), Bits{}};
  ExtendedRangeProduct bounds[kMaxTileHeight / kLanes];
  for (ExtendedRangeProduct& bound : bounds) bound = one;
  alignas(64) double scratch[3][kMaxTileHeight];
  double cauchy_weight_sum = 0;
  for (Index index = 0; index < tile.values.columns; ++index) {
    const MixtureColumn column{tile.values.column(index),
                               tile.means.column(index),
                               tile.squares.column(index),
                               tile.weights.column(index),
                               columns.precision_roots[index],
                               columns.odds[index],
                               1 / tile.outlier_scale,
                               scratch[0],
                               scratch[1],
                               scratch[2]};
    const OutlierLanes sums = classify_column(tile, column, bounds, by_row ? 1 : 0);
    columns.outliers[index] += reduce_sum(sums.outliers);
    cauchy_weight_sum += reduce_sum(sums.cauchy_weight_sum);
    if (by_row) continue;
    columns.log_likelihood_bounds[index] += reduce_sum(bounds[0].log());
    bounds[0] = one;
  }
  const Index rows = tile.values.rows;
  for (Index row = 0; by_row && row < rows; row += kLanes)
    add_partial(tile.rows.log_likelihood_bounds + row, std::min(kLanes, rows - row),
                bounds[row / kLanes].log());
  return cauchy_weight_sum;
}

RANKFOLD_INLINE void apply_weights_to_lanes(const WeightedTile& tile, Index row, Index column,
                                            Index lanes) {
  const Vector raw = load_partial(tile.values.column(column) + row, lanes);
  Vector term = load_partial(tile.weights.column(column) + row, lanes) *
                load_partial(tile.rows + row, lanes) * tile.columns[column];
  RANKFOLD_UNROLL
  for (const Output& power : tile.powers) {
    store_partial(power.column(column) + row, lanes, term);
    term *= select_observed(raw, raw);
  }
}

inline void apply_weights(const WeightedTile& source_tile) {
  const WeightedTile tile = source_tile;
  const Index rows = tile.values.rows;
  for (Index column = 0; column < tile.values.columns; ++column) {
    Index row = 0;
    for (; row + kLanes <= rows; row += kLanes) {
      prefetch(tile.values.column(column) + row, tile.values.columns * tile.values.stride);
      prefetch(tile.weights.column(column) + row, tile.values.columns * tile.weights.stride);
      apply_weights_to_lanes(tile, row, column, kLanes);
    }
    if (row < rows) apply_weights_to_lanes(tile, row, column, rows - row);
  }
}
