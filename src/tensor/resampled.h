#ifndef RANKFOLD_TENSOR_RESAMPLED_H
#define RANKFOLD_TENSOR_RESAMPLED_H

// A view of a tensor with the levels of one mode resampled with replacement. All replicates of a
// level have the same factor row, so they are represented by that row times sqrt(count), which
// preserves sums of squares.

#include "tensor/cells.h"

namespace rankfold {

class ResampledCells final : public Cells {
 public:
  // `source` must outlive this. `counts` is the multiplicity of each level of `mode`.
  ResampledCells(const Cells& source, Index mode, const arma::vec& counts);

  [[nodiscard]] DataSummary compute_summary() const override { return source_.compute_summary(); }
  [[nodiscard]] double stored_count() const override { return source_.stored_count(); }
  [[nodiscard]] arma::mat compute_mttkrp(const Factors& factors, Index mode,
                                         Workspace& workspace) const override;
  // `pass` must have no `probe` or `scales`.
  [[nodiscard]] RowSystems visit(const Kruskal& model, const Pass& pass, Index mode,
                                 Workspace& workspace) const override;

 private:
  const Cells& source_;
  Index mode_;
  Factors scales_;
  arma::vec roots_;
  arma::vec inverse_roots_;  // 0 for a level whose count is 0
};

}  // namespace rankfold

#endif
