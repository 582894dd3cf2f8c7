#include "models/rpmtf/robust_scale.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "support/threads.h"

namespace rankfold {
namespace {

arma::vec extract_finite_values(const arma::mat& x) { return x(arma::find_finite(x)); }

void subtract_column_medians(arma::mat& x) {
  x.each_col([](arma::vec& column) {
    const arma::vec values = extract_finite_values(column);
    if (!values.is_empty()) column -= arma::median(values);
  });
}

// The median absolute deviation. In noise-free images it is 0, and the mean is used instead.
double estimate_absolute_deviation(const arma::mat& deviations, double negligible) {
  const arma::vec magnitudes = arma::abs(extract_finite_values(deviations));
  const double median = arma::median(magnitudes);
  if (median > negligible) return median;
  return arma::mean(magnitudes) > negligible ? arma::mean(magnitudes) : 0;
}

// Equivalent to std::nth_element. It starts with branchless partitions, since branches on residuals
// would be mispredicted.
void quickselect(double* first, double* middle, double* last) {
  for (bool has_shrunk = true; has_shrunk && last - first > 8;) {
    const std::ptrdiff_t size = last - first;
    const auto [low, high] = std::minmax({first[size / 4], first[3 * size / 4]});
    const double pivot = std::clamp(first[size / 2], low, high);
    double* boundary = first;
    for (double* next = first; next != last; ++next) {
      std::swap(*next, *boundary);
      boundary += *boundary < pivot ? 1 : 0;
    }
    (middle < boundary ? last : first) = boundary;
    has_shrunk = 16 * (last - first) < 15 * size;
  }
  std::nth_element(first, middle, last);
}

double select_absolute_quantile(const double* first, Index count, Index stride, double fraction,
                                std::vector<double>& buffer) {
  Index size = 0;
  for (Index index = 0; index < count; ++index) {
    buffer[size] = std::abs(first[index * stride]);
    size += std::isnan(buffer[size]) ? 0 : 1;
  }
  if (size == 0) return 0;
  double* quantile = &buffer[static_cast<Index>(fraction * static_cast<double>(size))];
  quickselect(buffer.data(), quantile, buffer.data() + size);
  return *quantile;
}

}  // namespace

std::pair<double, double> find_middle_values(double* first, double* last) {
  double* middle = first + (last - first) / 2;
  quickselect(first, middle, last);
  return {(last - first) % 2 == 1 ? *middle : *std::max_element(first, middle), *middle};
}

arma::vec compute_absolute_quantiles(Input x, Index mode, double fraction) {
  const Index length = mode == 0 ? x.columns : x.rows;
  arma::vec quantiles(mode == 0 ? x.rows : x.columns);
  const auto task = [&](Index first, Index slice_count) {
    std::vector<double> buffer(length);
    for (Index slice = first; slice < first + slice_count; ++slice) {
      quantiles[slice] =
          mode == 0 ? select_absolute_quantile(x.data + slice, length, x.stride, fraction, buffer)
                    : select_absolute_quantile(x.column(slice), length, 1, fraction, buffer);
    }
  };
  parallel_ranges(quantiles.n_elem, divide_ceil(1 << 15, length),
                  100 * static_cast<double>(x.rows * x.columns), task);
  return quantiles;
}

RobustScale estimate_robust_scale(arma::mat x) {
  const arma::vec values = extract_finite_values(x);
  if (values.is_empty()) return {};
  RobustScale result;
  result.centre = arma::median(values);
  const double negligible = 1e-12 * arma::median(arma::vec(arma::abs(values)));
  const double deviation = estimate_absolute_deviation(values - result.centre, negligible);
  // Rows and columns may differ greatly in scale, and `range` must cover the largest cells.
  const arma::mat centred = x - result.centre;
  const double row = compute_absolute_quantiles(as_input(centred), 0, 0.5).max();
  const double column = compute_absolute_quantiles(as_input(centred), 1, 0.5).max();
  if (deviation > 0) {
    result.range = std::max(3 * deviation, row * (column / deviation));
  }
  subtract_column_medians(x);
  arma::inplace_trans(x);
  subtract_column_medians(x);
  result.scale = estimate_absolute_deviation(x, negligible);
  return result;
}

void compute_scaled_residuals(const DenseCells& data, const Factors& factors, double floor,
                              double* out) {
  const Index rows = data.dimensions()[0];
  const Index columns = data.dimensions()[1];
  const auto for_each_column = [&](const std::function<void(Index, double*)>& action) {
    parallel_for(columns, 8 * data.size(),
                 [&](Index column) { action(column, out + column * rows); });
  };
  compute_outer_products(factors[0], factors[1], {out, rows, columns, rows});
  for_each_column([&](Index column, double* cells) {
    arma::vec buffer;
    const double* values = data.matrix().read({0, column, rows, 1}, buffer).data;
    for (Index row = 0; row < rows; ++row)
      cells[row] = std::abs(values[row] * data.scale() - cells[row]);
  });
  const arma::vec row_medians = compute_absolute_quantiles({out, rows, columns, rows}, 0, 0.5);
  const arma::vec column_medians = compute_absolute_quantiles({out, rows, columns, rows}, 1, 0.5);
  floor = std::max({floor, arma::median(row_medians), arma::median(column_medians)});
  // The median of a row or column is noisy, so it is divided by a margin for its sampling error.
  const auto compute_margin = [](Index length) { return 1 + 2.5 / std::sqrt(length); };
  for_each_column([&](Index column, double* cells) {
    const double min_scale = std::max(floor, column_medians[column] / compute_margin(rows));
    const double row_factor = 1 / compute_margin(columns);
    for (Index row = 0; row < rows; ++row)
      cells[row] /= std::max(min_scale, row_medians[row] * row_factor);
  });
}

}  // namespace rankfold
