#ifndef RANKFOLD_TENSOR_PERMUTED_H
#define RANKFOLD_TENSOR_PERMUTED_H

// A tensor that is stored with its modes in another order. The kernels need a long first mode.

#include "tensor/cells.h"

namespace rankfold {

class PermutedCells final : public Cells {
 public:
  // Mode m is stored as mode `positions[m]`.
  PermutedCells(std::unique_ptr<Cells> stored, arma::uvec positions)
      : Cells(arma::conv_to<Dimensions>::from(
            arma::uvec(arma::uvec(stored->dimensions())(positions)))),
        stored_(std::move(stored)),
        positions_(std::move(positions)) {}

  [[nodiscard]] DataSummary compute_summary() const override { return stored_->compute_summary(); }
  [[nodiscard]] double stored_count() const override { return stored_->stored_count(); }
  [[nodiscard]] arma::mat compute_mttkrp(const Factors& factors, Index mode,
                                         Workspace& workspace) const override {
    Factors permuted(order());
    for (Index other = 0; other < order(); ++other) {
      if (other != mode) permuted[positions_[other]] = factors[other];
    }
    return stored_->compute_mttkrp(permuted, positions_[mode], workspace);
  }

 private:
  std::unique_ptr<Cells> stored_;
  arma::uvec positions_;
};

}  // namespace rankfold

#endif
