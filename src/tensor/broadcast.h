#ifndef RANKFOLD_TENSOR_BROADCAST_H
#define RANKFOLD_TENSOR_BROADCAST_H

// A tensor of weights that is constant along some modes, but for a few cells. Scatter is missing in
// every sample, and a missed visit in every feature. The rows' Gram matrices then follow from the
// lower-order pattern alone.

#include "tensor/dense.h"

namespace rankfold {

// For each mode, the level of the pattern that each level of the tensor has.
using PatternLevels = std::vector<arma::uvec>;

class BroadcastCells final : public Cells {
 public:
  // `exceptions` is added to the broadcast `pattern`, and may be null.
  BroadcastCells(PatternLevels levels, std::unique_ptr<Cells> pattern,
                 std::unique_ptr<Cells> exceptions);

  [[nodiscard]] DataSummary compute_summary() const override;
  [[nodiscard]] double stored_count() const override;
  // Returns a single row if all rows are equal.
  [[nodiscard]] arma::mat compute_mttkrp(const Factors& factors, Index mode,
                                         Workspace& workspace) const override;

 private:
  PatternLevels levels_;
  Factors indicators_;  // levels by pattern levels; empty where they are the same
  std::unique_ptr<Cells> pattern_;
  std::unique_ptr<Cells> exceptions_;
};

struct WeightPattern {
  PatternLevels levels;
  Dimensions dimensions;
  const double* values = nullptr;
};

// Writes each value of `data` times its weight to `products`, with 0 for NaN. `weights` may be null
// for all ones. Returns the 0-based indices of the cells whose weight is not that of `pattern`.
std::vector<Index> split_weights(const DenseCells& data, const double* weights,
                                 const WeightPattern& pattern, double* products);

}  // namespace rankfold

#endif
