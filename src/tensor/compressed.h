#ifndef RANKFOLD_TENSOR_COMPRESSED_H
#define RANKFOLD_TENSOR_COMPRESSED_H

// A Tucker-compressed tensor: a small core and orthonormal bases. A model's factors have the
// uncompressed dimensions, so any constraint applies to them, but a contraction reads only the
// core.

#include "tensor/cells.h"

namespace rankfold {

class CompressedCells final : public Cells {
 public:
  // `core` must outlive this. A mode with an empty basis is not compressed.
  CompressedCells(const Cells& core, Factors bases);

  [[nodiscard]] DataSummary compute_summary() const override { return core_.compute_summary(); }
  [[nodiscard]] double stored_count() const override;
  [[nodiscard]] arma::mat compute_mttkrp(const Factors& factors, Index mode,
                                         Workspace& workspace) const override;

 private:
  const Cells& core_;
  Factors bases_;
};

}  // namespace rankfold

#endif
