#ifndef RANKFOLD_TENSOR_SPARSE_H
#define RANKFOLD_TENSOR_SPARSE_H

// A sparse tensor. Each mode has a copy of the stored cells sorted by its rows, so that a row's
// sums stay in registers and no two threads write to the same address.

#include <memory>
#include <mutex>

#include "tensor/dense.h"

namespace rankfold {

enum class Absent { zero, missing };

struct StoredCells {
  Panel<const int> positions;  // 1-based, one column per mode; distinct, in column-major order
  const double* values = nullptr;
  const double* weights = nullptr;  // optional, where absent cells are missing
};

class SparseCells final : public Cells {
 public:
  SparseCells(const Dimensions& dimensions, const StoredCells& cells, Absent absent);

  [[nodiscard]] bool is_fully_stored() const override { return absent_ == Absent::missing; }
  [[nodiscard]] std::unique_ptr<Cells> clone_with_values(const double* values) const override;
  [[nodiscard]] DataSummary compute_summary() const override;
  [[nodiscard]] double stored_count() const override {
    return static_cast<double>(cells_.positions.rows);
  }
  [[nodiscard]] arma::mat compute_mttkrp(const Factors& factors, Index mode,
                                         Workspace& workspace) const override;
  [[nodiscard]] RowSystems visit(const Kruskal& model, const Pass& pass, Index mode,
                                 Workspace& workspace) const override;

  struct Sorted {
    std::vector<Index> row_starts;
    std::vector<std::vector<int>> indices;  // of the other modes, 0-based; padded for `Gather`
    std::vector<double> values;
    std::vector<double> weights;
  };

 private:
  [[nodiscard]] const Sorted& get_sorted_cells(Index mode) const;
  [[nodiscard]] const DenseCells& get_dense_view() const;
  template <typename Scalar>
  [[nodiscard]] arma::mat gather_products(const Factors& factors, Index mode) const;

  StoredCells cells_;
  Absent absent_;
  // Both representations are built lazily, on any thread. An interrupt may throw during the build,
  // after which `std::call_once` hangs on some platforms.
  mutable std::mutex build_mutex_;
  mutable std::vector<Sorted> sorted_;
  mutable std::unique_ptr<DenseCells> dense_view_;
};

}  // namespace rankfold

#endif
