#include "models/gmmm/levels.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>
#include <vector>

namespace rankfold::gmmm {
namespace {

// A gross outlier lies outside the central range by this multiple of that range, which for normal
// data is 8 standard deviations from the mean. The central range excludes 10% of the values.
constexpr double kOutlierRangeMultiple = 2;
constexpr double kTailFraction = 0.05;
// With more distinct values than this, the rounding error is negligible against the noise.
constexpr Index kMaxGridValueCount = 32;

struct LevelValues {
  double* first;
  double* last;
  double zero_count;  // implicit zeros, which are not stored

  [[nodiscard]] double* begin() const { return first; }
  [[nodiscard]] double* end() const { return last; }
  [[nodiscard]] double count() const { return static_cast<double>(last - first) + zero_count; }
};

// The mean and the root mean square about it, of the values clamped to a range.
std::pair<double, double> compute_clamped_moments(const LevelValues& values, double low,
                                                  double high) {
  // Sums are shifted by one of the values, so a constant level has a deviation of exactly 0.
  const double zero = std::clamp(0.0, low, high);
  const double origin = values.zero_count > 0 ? zero : std::clamp(*values.first, low, high);
  double sum = 0;
  for (const double value : values) sum += std::clamp(value, low, high) - origin;
  const double mean = origin + sum / values.count();
  const double scale = 1 / std::max({std::abs(low), std::abs(high), 1e-300});
  double squares = values.zero_count * std::pow((zero - mean) * scale, 2);
  for (const double value : values) {
    const double deviation = (std::clamp(value, low, high) - mean) * scale;
    squares += deviation * deviation;
  }
  return {mean, std::sqrt(squares / values.count()) / scale};
}

// The value at the zero-based `index` in sorted order, including the implicit zeros.
double select_order_statistic(const LevelValues& values, double index) {
  if (values.zero_count > 0) {
    const auto negative = static_cast<double>(
        std::count_if(values.first, values.last, [](double value) { return value < 0; }));
    if (index >= negative && index < negative + values.zero_count) return 0;
    if (index >= negative) index -= values.zero_count;
  }
  double* selected = values.first + static_cast<std::ptrdiff_t>(index);
  std::nth_element(values.first, selected, values.last);
  return *selected;
}

double count_occurrences(const LevelValues& values, double value) {
  return static_cast<double>(std::count(values.first, values.last, value)) +
         (value == 0 ? values.zero_count : 0);
}

// The Boyer-Moore majority vote.
double count_majority(const LevelValues& values) {
  double candidate = 0;
  double vote_count = values.zero_count;
  for (const double value : values) {
    if (vote_count == 0) candidate = value;
    vote_count += value == candidate ? 1 : -1;
  }
  return count_occurrences(values, candidate);
}

// The minimum spacing of the distinct values, times a factor that rises from 0 to 1 as their mean
// frequency goes from 2 to 4.
double estimate_grid_step(const LevelValues& values) {
  std::vector<double> distinct(values.zero_count > 0 ? 1 : 0, 0.0);
  for (const double value : values) {
    const auto insertion_point = std::lower_bound(distinct.begin(), distinct.end(), value);
    if (insertion_point == distinct.end() || *insertion_point != value)
      distinct.insert(insertion_point, value);
    if (distinct.size() > kMaxGridValueCount) return 0;
  }
  if (distinct.size() < 2) return 0;
  const double repeats = values.count() / static_cast<double>(distinct.size());
  return arma::diff(arma::vec(distinct)).min() * std::clamp(repeats / 2 - 1, 0.0, 1.0);
}

}  // namespace

LevelSummary summarize_level(arma::vec& values, double absent_zeros, Moments moments) {
  const auto is_missing = [](double value) { return std::isnan(value); };
  const LevelValues observed_values{
      values.begin(), std::remove_if(values.begin(), values.end(), is_missing), absent_zeros};
  LevelSummary level{observed_values.count()};
  level.zero_count = count_occurrences(observed_values, 0);
  if (observed_values.first == observed_values.last) return level;
  level.min = level.max = absent_zeros > 0 ? 0 : *observed_values.first;
  for (const double value : observed_values) {
    level.min = std::min(level.min, value);
    level.max = std::max(level.max, value);
    level.is_integer = level.is_integer && value == std::floor(value);
  }
  std::tie(level.mean, level.deviation) =
      compute_clamped_moments(observed_values, level.min, level.max);
  level.robust_center = level.mean;
  level.robust_scale = level.deviation;
  if (moments == Moments::ordinary) return level;
  level.majority_count = count_majority(observed_values);
  level.grid_step = estimate_grid_step(observed_values);
  const double tail_count = std::min(std::ceil(kTailFraction * level.observed_count),
                                     std::floor(level.observed_count / 8));
  const double low = select_order_statistic(observed_values, tail_count);
  const double high =
      select_order_statistic(observed_values, level.observed_count - 1 - tail_count);
  const double margin = kOutlierRangeMultiple * (high - low);
  if (margin > 0 && (level.min < low - margin || level.max > high + margin))
    std::tie(level.robust_center, level.robust_scale) =
        compute_clamped_moments(observed_values, low - margin, high + margin);
  return level;
}

arma::mat tabulate_level(const arma::vec& values, double absent_zeros) {
  std::map<double, double> counts;
  for (const double value : values) {
    if (!std::isnan(value)) ++counts[value];
  }
  if (absent_zeros > 0 || counts.empty()) counts[0] += absent_zeros;
  arma::mat table(counts.size(), 2);
  Index row = 0;
  for (const auto& [value, count] : counts) table.row(row++) = arma::rowvec{value, count};
  return table;
}

}  // namespace rankfold::gmmm
