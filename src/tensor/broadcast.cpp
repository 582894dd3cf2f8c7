#include "tensor/broadcast.h"

#include <cmath>
#include <stdexcept>

#include "support/threads.h"

namespace rankfold {
namespace {

// The index into `pattern` of the first cell of a column of the unfolding along the first mode.
Index find_pattern_offset(const Dimensions& dimensions, const WeightPattern& pattern,
                          Index column) {
  Index offset = 0;
  Index stride = pattern.dimensions.front();
  for (Index mode = 1; mode < dimensions.size(); ++mode) {
    offset += stride * pattern.levels[mode][column % dimensions[mode]];
    stride *= pattern.dimensions[mode];
    column /= dimensions[mode];
  }
  return offset;
}

Dimensions count_levels(const PatternLevels& levels) {
  Dimensions dimensions;
  for (const arma::uvec& mode_levels : levels) dimensions.push_back(mode_levels.n_elem);
  return dimensions;
}

}  // namespace

BroadcastCells::BroadcastCells(PatternLevels levels, std::unique_ptr<Cells> pattern,
                               std::unique_ptr<Cells> exceptions)
    : Cells(count_levels(levels)),
      levels_(std::move(levels)),
      indicators_(order()),
      pattern_(std::move(pattern)),
      exceptions_(std::move(exceptions)) {
  for (Index mode = 0; mode < order(); ++mode) {
    const Index count = pattern_->dimensions()[mode];
    if (count < dimensions()[mode] || !levels_[mode].is_sorted())
      indicators_[mode] = arma::eye(count, count).eval().rows(levels_[mode]);
  }
}

double BroadcastCells::stored_count() const {
  return pattern_->stored_count() + (exceptions_ ? exceptions_->stored_count() : 0);
}

arma::mat BroadcastCells::compute_mttkrp(const Factors& factors, Index mode,
                                         Workspace& workspace) const {
  Factors reduced(order());
  for (Index other = 0; other < order(); ++other) {
    if (other == mode) continue;
    reduced[other] = indicators_[other].is_empty()
                         ? factors[other]
                         : compute_cross_product(indicators_[other], factors[other]);
  }
  arma::mat sums = pattern_->compute_mttkrp(reduced, mode, workspace);
  if (sums.n_rows > 1 && !indicators_[mode].is_empty())
    sums = compute_product(indicators_[mode], sums);
  if (!exceptions_) return sums;
  arma::mat rows = exceptions_->compute_mttkrp(factors, mode, workspace);
  sums.n_rows == 1 ? void(rows.each_row() += sums) : void(rows += sums);
  return rows;
}

DataSummary BroadcastCells::compute_summary() const {
  throw std::logic_error("BroadcastCells does not support compute_summary()");
}

std::vector<Index> split_weights(const DenseCells& data, const double* weights,
                                 const WeightPattern& pattern, double* products) {
  const Index height = data.dimensions().front();
  const Index width = count_cells(data.dimensions(), {1, data.order()});
  const MatrixView matrix = data.view_matrix(0, height, width);
  const Index* row_levels = pattern.levels.front().memptr();
  const Index task_width = divide_ceil(Index{1} << 16, height);
  std::vector<std::vector<Index>> parts(divide_ceil(width, task_width));
  parallel_ranges(width, task_width, 30 * data.size(), [&](Index first, Index count) {
    arma::vec buffer;
    for (Index column = first; column < first + count; ++column) {
      const double* values = matrix.read({0, column, height, 1}, buffer).data;
      const double* expected =
          pattern.values + find_pattern_offset(data.dimensions(), pattern, column);
      for (Index row = 0, cell = column * height; row < height; ++row, ++cell) {
        const bool is_missing = std::isnan(values[row]);
        const double weight = is_missing ? 0 : (weights == nullptr ? 1 : weights[cell]);
        products[cell] = is_missing ? 0 : weight * values[row];
        if (weight != expected[row_levels[row]]) parts[first / task_width].push_back(cell);
      }
    }
  });
  std::vector<Index> exceptions;
  for (const std::vector<Index>& part : parts)
    exceptions.insert(exceptions.end(), part.begin(), part.end());
  return exceptions;
}

}  // namespace rankfold
