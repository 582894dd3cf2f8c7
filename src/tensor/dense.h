#ifndef RANKFOLD_TENSOR_DENSE_H
#define RANKFOLD_TENSOR_DENSE_H

// A dense tensor in R's memory, contracted by a dimension tree. The modes are split into two
// groups, which matricizes the tensor without a copy. One pass contracts a whole group, and the
// small result is reused for every mode of the other: two passes per sweep at any order. With three
// long modes, cyclic updates need only 1.5 passes: each contracts the most recently updated mode,
// and is reused for the next two.

#include <memory>
#include <mutex>

#include "tensor/cells.h"

namespace rankfold {

class DenseCells final : public Cells {
 public:
  using Reader = std::function<void(Index first_cell, Index stride, Output tile)>;

  // `weights` is optional, and shaped like the values.
  DenseCells(const Dimensions& dimensions, const double* values, const double* weights = nullptr);
  DenseCells(const Dimensions& dimensions, const int* values, const double* weights = nullptr);
  DenseCells(const Dimensions& dimensions, const Reader& reader, const double* weights = nullptr);

  // Fixed offsets of the linear predictor, shaped like the values.
  void set_offsets(const double* offsets) { offsets_ = offsets; }
  // The cells from `first_cell` on, as a matrix.
  [[nodiscard]] MatrixView view_matrix(Index first_cell, Index rows, Index columns) const;
  // A view of the same cells and weights, with other `dimensions`.
  [[nodiscard]] std::unique_ptr<DenseCells> reshape_view(const Dimensions& dimensions) const;
  [[nodiscard]] const MatrixView& matrix() const { return matrix_; }
  [[nodiscard]] bool is_fully_stored() const override { return true; }
  [[nodiscard]] std::unique_ptr<Cells> clone_with_values(const double* values) const override {
    return std::make_unique<DenseCells>(dimensions(), values);
  }
  // The 0-based indices of the NaN cells, in order.
  [[nodiscard]] std::vector<Index> find_missing_cells() const;
  [[nodiscard]] DataSummary compute_summary() const override;
  [[nodiscard]] double stored_count() const override { return size(); }
  [[nodiscard]] bool is_cyclic_faster(Index rank) const override;
  [[nodiscard]] arma::mat compute_mttkrp(const Factors& factors, Index mode,
                                         Workspace& workspace) const override;
  [[nodiscard]] RowSystems visit(const Kruskal& model, const Pass& pass, Index mode,
                                 Workspace& workspace) const override;

 private:
  struct ModeSplit {
    Side side;
    ModeRange retained;
    ModeRange dropped;

    [[nodiscard]] Index slot() const { return side == Side::rows ? 0 : 1; }
  };
  struct Operands;

  DenseCells(const Dimensions& dimensions, const double* values, Reader reader,
             const double* weights);

  // Calls `scan(task, first_cell, values)` on short runs of cells, which are in order within a
  // task.
  void scan_cells(const std::function<void(Index, Index, Input)>& scan) const;
  [[nodiscard]] Index count_scan_tasks() const;
  [[nodiscard]] ModeSplit split_modes(Index mode) const;
  [[nodiscard]] const float* get_single_values() const;
  void contract_modes(ModeRange modes, const arma::mat& operand, Workspace& workspace) const;
  [[nodiscard]] arma::mat finish_contraction(const Workspace& workspace, const Factors& factors,
                                             Index mode) const;
  void visit_cells(const Kruskal& model, const Factors& features, const Pass& pass, Index mode,
                   Workspace& workspace) const;
  [[nodiscard]] CellSums visit_slice(const Operands& operands, const Pass& pass,
                                     const Region& slice, Output out) const;
  [[nodiscard]] CellTile create_cell_tile(const Operands& operands, const Pass& pass,
                                          const Region& tile) const;
  [[nodiscard]] CellSums evaluate_tile(const Operands& operands, const Pass& pass,
                                       const Region& tile, const CellTile& cells) const;
  [[nodiscard]] CellSums apply_rules(const Pass& pass, const CellTile& cells,
                                     Index first_column) const;

  Index split_;
  const double* values_;
  Reader reader_;  // used instead of `values_` if set
  const double* weights_;
  const double* offsets_ = nullptr;
  MatrixView matrix_;
  // The scaled values. They are converted lazily, on any thread.
  mutable std::mutex conversion_mutex_;
  mutable arma::fvec single_values_;
};

}  // namespace rankfold

#endif
