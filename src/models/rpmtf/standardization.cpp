#include "models/rpmtf/standardization.h"

#include <algorithm>
#include <cmath>

#include "models/rpmtf/robust_scale.h"
#include "support/threads.h"

namespace rankfold::rpmtf {
namespace {

constexpr double kMadConsistencyFactor = 1.4826;  // standard deviation per MAD, for a Gaussian
// Values with a smaller relative difference differ only by floating-point rounding.
constexpr double kRelativeResolution = 1e-12;
// Below this standardized noise, the variance E[z^2] - z^2 is lost to rounding.
constexpr double kMinRelativeNoise = 1e-6;
// Standardized values are clipped here, so that their squares do not overflow.
constexpr double kMaxStandardizedValue = 1e30;
// The gain in nats per cell that the longer mode needs to be chosen as the variables. Tables whose
// records only differ in scale, or are corrupted, stay below it. It is reduced for a nearly square
// matrix.
constexpr double kAspectPenalty = 0.75;
constexpr double kBinaryVariableGain = 2;
constexpr Index kMaxSliceBatchSize = 32;
constexpr Index kMaxSampledSliceCount = 256;
// Above this fraction of ties, a variable has a point mass at its median.
constexpr double kTieFractionThreshold = 0.25;
// Data with a smaller fraction of degenerate variables is not piecewise constant.
constexpr double kMinDegenerateFraction = 0.25;

struct SliceStatistics {
  double centre = 0;
  double scale = 0;
  double grid_step = 0;       // quantization step; 0 if none is detected
  double tie_fraction = 0;    // fraction of values equal to the median, if more than one is
  bool is_degenerate = true;  // one or two distinct values, or many ties without quantization
};

// The smallest value above `threshold`, and its number of occurrences.
std::pair<double, Index> find_next_above(const double* first, const double* last,
                                         double threshold) {
  double minimum = HUGE_VAL;
  for (const double* value = first; value != last; ++value)
    minimum = std::min(minimum, *value > threshold ? *value : HUGE_VAL);
  const double upper_limit = minimum * (1 + 1e-6);
  return {minimum, std::count_if(first, last,
                                 [&](double v) { return (v > threshold) & (v <= upper_limit); })};
}

// Detects quantization from the absolute deviations from the median: the smallest repeats, and the
// next is a multiple of it.
void detect_quantization(const double* first, const double* last, SliceStatistics& slice) {
  const auto [nearest, repeats] = find_next_above(first, last, 0);
  if (repeats < 2) return;
  const auto [next, next_repeats] = find_next_above(first, last, nearest * (1 + 1e-6));
  slice.is_degenerate = next_repeats == 0;
  const bool off_grid = next_repeats > 1 && std::abs(std::remainder(next / nearest, 1)) > 1e-3;
  slice.grid_step = off_grid ? 0 : nearest;
}

// Overwrites the range. The scale is the MAD of the values that differ from the median, times their
// fraction, so it is continuous where half of the values are tied.
SliceStatistics compute_slice_statistics(double* first, double* last) {
  last = std::remove_if(first, last, [](double value) { return std::isnan(value); });
  if (first == last) return {};
  const auto count = static_cast<double>(last - first);
  const auto [low, high] = find_middle_values(first, last);
  SliceStatistics slice{low / 2 + high / 2};
  const double negligible = kRelativeResolution * std::abs(slice.centre);
  double* end = first;
  for (const double* value = first; value != last; ++value) {
    *end = std::abs(*value - slice.centre);
    end += *end > negligible ? 1 : 0;
  }
  slice.is_degenerate = end - first < 2;
  slice.tie_fraction = last - end > 1 ? static_cast<double>(last - end) / count : 0;
  if (end == first) return slice;
  // A median between two grid points is half a step from each.
  const bool is_between_grid_points = end == last && find_next_above(first, end, 0).second > 3;
  if (last - end > 1 || is_between_grid_points) detect_quantization(first, end, slice);
  if (is_between_grid_points) slice.grid_step *= 2;
  if (slice.grid_step == 0 && slice.tie_fraction > kTieFractionThreshold)
    slice.is_degenerate = true;
  const auto [lower_deviation, upper_deviation] = find_middle_values(first, end);
  slice.scale = kMadConsistencyFactor * (lower_deviation / 2 + upper_deviation / 2) *
                static_cast<double>(end - first) / count;
  return slice;
}

// Returns `count` slices of `mode`, starting at `first`, as columns.
arma::mat read_slices(const DenseCells& data, Index mode, Index first, Index count) {
  const Index length = data.dimensions()[1 - mode];
  arma::vec buffer;
  const Input cells = data.matrix().read(
      mode == 0 ? Region{first, 0, count, length} : Region{0, first, length, count}, buffer);
  arma::mat slices(length, count, arma::fill::none);
  for (Index column = 0; column < cells.columns; ++column) {
    const double* source = cells.column(column);
    if (mode == 1) std::copy_n(source, length, slices.colptr(column));
    for (Index row = 0; mode == 0 && row < count; ++row) slices.at(column, row) = source[row];
  }
  return slices;
}

// The cells' mean negative log density, if each slice of `mode` has a separate centre and scale.
double compute_marginal_loss(const DenseCells& data, Index mode) {
  const Index slice_count = data.dimensions()[mode];
  const Index stride = divide_ceil(slice_count, kMaxSampledSliceCount);
  arma::mat sums(2, divide_ceil(slice_count, stride), arma::fill::zeros);
  parallel_for(sums.n_cols, 100 * data.size() / static_cast<double>(stride), [&](Index index) {
    const arma::vec values = read_slices(data, mode, index * stride, 1);
    arma::vec scratch = values;
    const SliceStatistics slice = compute_slice_statistics(scratch.begin(), scratch.end());
    const double scale = std::max(slice.scale, slice.grid_step / 2);
    if (scale == 0) return;
    const arma::vec standardized = (values(arma::find_finite(values)) - slice.centre) / scale;
    const auto count = static_cast<double>(standardized.n_elem);
    // A binary variable is far more predictable than its scale implies.
    const double gain = slice.is_degenerate && slice.grid_step > 0 ? kBinaryVariableGain : 0;
    // The last term penalizes the two estimated parameters.
    sums(0, index) = sum_logs(1 + arma::square(arma::clamp(standardized, -1e14, 1e14))) +
                     count * (std::log(scale) - gain) + 2 * std::log(count);
    sums(1, index) = count;
  });
  const arma::vec total = arma::sum(sums, 1);
  return total[1] > 0 ? total[0] / total[1] : -1e300;
}

// In piecewise-constant data, two distinct values do not imply quantization, so the steps are
// capped at the smallest spacing of the centres. Data in which most variables have two values is a
// binary table instead.
arma::vec compute_piecewise_min_noise(const std::vector<SliceStatistics>& slices,
                                      const Standardization& standardization) {
  double degenerate_count = 0;
  double binary_count = 0;
  for (const SliceStatistics& slice : slices) {
    degenerate_count += slice.is_degenerate && slice.centre != 0 ? 1 : 0;
    binary_count += slice.is_degenerate && slice.grid_step > 0 ? 1 : 0;
  }
  const auto count = static_cast<double>(slices.size());
  if (degenerate_count < kMinDegenerateFraction * count || binary_count > count / 2) return {};
  const arma::vec centres = arma::unique(standardization.centres);
  const double min_centre_spacing = centres.n_elem < 3 ? HUGE_VAL : arma::diff(centres).min();
  arma::vec steps(slices.size());
  std::transform(slices.begin(), slices.end(), steps.begin(), [&](const SliceStatistics& slice) {
    return std::min(slice.grid_step, min_centre_spacing);
  });
  return arma::max(steps / 2 / standardization.scales, standardization.resolutions);
}

Standardization build_standardization(const std::vector<SliceStatistics>& slices) {
  const arma::vec zeros(slices.size());
  Standardization standardization{zeros, zeros, zeros, zeros};
  for (Index index = 0; index < slices.size(); ++index) {
    const SliceStatistics& slice = slices[index];
    const double resolution = kRelativeResolution * std::abs(slice.centre);
    const double scale = std::max({slice.scale, slice.grid_step / 2, resolution, 1e-300});
    standardization.centres[index] = slice.centre;
    standardization.scales[index] = scale;
    standardization.resolutions[index] =
        slice.scale == 0 ? 1 : std::max(resolution / scale, kMinRelativeNoise);
    // At least half a step, so that an adjacent grid point is never an outlier. A variable with a
    // point mass, such as rainfall at 0, must also not be fitted at that value alone.
    const double tie_noise = std::min(
        2 * (slice.tie_fraction - kTieFractionThreshold) / std::sqrt(1 - slice.tie_fraction), 2.0);
    standardization.min_noise[index] = slice.scale == 0
                                           ? 1
                                           : std::max({slice.grid_step / 2 / scale, tie_noise,
                                                       standardization.resolutions[index]});
  }
  standardization.piecewise_min_noise = compute_piecewise_min_noise(slices, standardization);
  return standardization;
}

}  // namespace

double compute_row_record_evidence(const DenseCells& data) {
  const double aspect =
      static_cast<double>(data.dimensions()[0]) / static_cast<double>(data.dimensions()[1]);
  const double log_prior_odds = kAspectPenalty * std::clamp(2 * std::log2(aspect), -1.0, 1.0);
  return compute_marginal_loss(data, 0) - compute_marginal_loss(data, 1) + log_prior_odds;
}

Standardization estimate_standardization(const DenseCells& data, Index variable_mode) {
  std::vector<SliceStatistics> slices(data.dimensions()[variable_mode]);
  const Index batch_size = std::clamp<Index>(slices.size() / 8, 1, kMaxSliceBatchSize);
  parallel_ranges(slices.size(), batch_size, 100 * data.size(), [&](Index first, Index count) {
    arma::mat values = read_slices(data, variable_mode, first, count);
    for (Index slice = 0; slice < count; ++slice)
      slices[first + slice] =
          compute_slice_statistics(values.begin_col(slice), values.end_col(slice));
  });
  return build_standardization(slices);
}

arma::mat standardize_data(const DenseCells& data, Index variable_mode,
                           const Standardization& standardization, bool transposed) {
  const Index rows = data.dimensions()[0];
  const Index columns = data.dimensions()[1];
  arma::mat values(transposed ? columns : rows, transposed ? rows : columns, arma::fill::none);
  const arma::vec inverse_scales = 1 / standardization.scales;
  const Index row_stride = transposed ? columns : 1;
  const Index column_stride = transposed ? 1 : rows;
  parallel_ranges(columns, 32, 20 * data.size(), [&](Index first, Index count) {
    arma::vec buffer;
    for_each_tile({0, first, rows, count}, Side::rows, [&](const Region& tile) {
      const Input cells = data.matrix().read(tile, buffer);
      for (Index column = tile.column; column < tile.column + tile.columns; ++column) {
        const double* source = cells.column(column - tile.column);
        for (Index row = tile.row; row < tile.row + tile.rows; ++row) {
          const Index slice = variable_mode == 0 ? row : column;
          values[row * row_stride + column * column_stride] = std::clamp(
              (source[row - tile.row] - standardization.centres[slice]) * inverse_scales[slice],
              -kMaxStandardizedValue, kMaxStandardizedValue);
        }
      }
    });
  });
  return values;
}

}  // namespace rankfold::rpmtf
