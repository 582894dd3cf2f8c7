#include "models/rpmtf/outliers.h"

#include <algorithm>
#include <cmath>

namespace rankfold::rpmtf {
namespace {

// Of the Student's t distribution that defines a record's loss.
constexpr double kLossDegreesOfFreedom = 4;

// A sum of logarithms, accumulated as a product to reduce the calls of std::log.
struct LogSum {
  double product = 1;
  double sum = 0;

  void add_log(double factor) {
    product *= factor;
    if (product < 1e150) return;
    sum += std::log(product);
    product = 1;
  }
};

}  // namespace

OutlierSummary flag_outliers(Mixture& model, bool transposed) {
  const bool records_are_rows = model.table.record_mode == 0;
  const Index record_count = model.records.row_count();
  const Index row_stride = transposed ? model.weights.n_cols : 1;
  const Index column_stride = transposed ? 1 : model.weights.n_rows;
  std::vector<LogSum> sums(records_are_rows ? record_count : record_count * kMaxSliceCount);
  std::vector<char> flags(model.weights.n_elem);
  model.update_weights(
      [&](Index partition, const Region& tile, Input residuals, Input probabilities) {
        for (Index column = 0; column < tile.columns; ++column) {
          LogSum* record_sums =
              &sums[records_are_rows ? tile.row : partition * record_count + tile.column + column];
          char* flag = &flags[tile.row * row_stride + (tile.column + column) * column_stride];
          for (Index row = 0; row < tile.rows; ++row) {
            const double residual = residuals.column(column)[row];
            record_sums[records_are_rows ? row : 0].add_log(1 + residual * residual *
                                                                    (1 / kLossDegreesOfFreedom));
            flag[row * row_stride] =
                static_cast<char>(probabilities.column(column)[row] > kFlagProbability);
          }
        }
      });
  OutlierSummary summary{{}, arma::vec(record_count, arma::fill::zeros)};
  for (Index index = 0; index < sums.size(); ++index) {
    summary.record_losses[index % record_count] +=
        (kLossDegreesOfFreedom + 1) * (sums[index].sum + std::log(sums[index].product));
  }
  for (Index cell = 0; cell < flags.size(); ++cell) {
    if (flags[cell] != 0) summary.flagged_cells.push_back(cell);
  }
  return summary;
}

}  // namespace rankfold::rpmtf
