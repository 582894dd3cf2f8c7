#include "tensor/sparse.h"

#include <algorithm>
#include <numeric>

#include "support/threads.h"
#include "tensor/sparse_rows.h"

namespace rankfold {
namespace {

SparseCells::Sorted sort_by_mode(const StoredCells& cells, Index mode, Index length) {
  const Index count = cells.positions.rows;
  const int* rows = cells.positions.column(mode);
  SparseCells::Sorted sorted;
  sorted.row_starts.assign(length + 1, 0);
  for (Index cell = 0; cell < count; ++cell) ++sorted.row_starts[rows[cell]];
  std::partial_sum(sorted.row_starts.begin(), sorted.row_starts.end(), sorted.row_starts.begin());
  const auto scatter = [&](const auto* source, auto& target, int shift, Index padding = 0) {
    std::vector<Index> next = sorted.row_starts;
    target.resize(count + padding);
    for (Index cell = 0; cell < count; ++cell)
      target[next[rows[cell] - 1]++] = source[cell] - shift;
  };
  sorted.indices.resize(cells.positions.columns - 1);
  parallel_for(cells.positions.columns, 50 * static_cast<double>(count), [&](Index other) {
    if (other != mode) {
      scatter(cells.positions.column(other), sorted.indices[other - (other > mode ? 1 : 0)], 1,
              kGatherPrefetchDistance);
      return;
    }
    scatter(cells.values, sorted.values, 0);
    if (cells.weights != nullptr) scatter(cells.weights, sorted.weights, 0);
  });
  return sorted;
}

// Densifies tiles on demand: zeros, overwritten by the stored cells.
DenseCells::Reader create_zero_filling_reader(const Dimensions& dimensions,
                                              const StoredCells& cells) {
  auto offsets = std::make_shared<std::vector<Index>>(cells.positions.rows, 0);
  for (Index mode = 0; mode < dimensions.size(); ++mode) {
    const Index step = count_cells(dimensions, {0, mode});
    for (Index cell = 0; cell < offsets->size(); ++cell) {
      (*offsets)[cell] += step * (cells.positions.column(mode)[cell] - 1);
    }
  }
  return [offsets, values = cells.values](Index first_cell, Index stride, Output tile) {
    auto next = offsets->begin();
    for (Index column = 0; column < tile.columns; ++column, first_cell += stride) {
      std::fill_n(tile.column(column), tile.rows, 0.0);
      const auto limit = column == 0 ? offsets->end()
                                     : next + std::min<std::ptrdiff_t>(std::ptrdiff_t(stride),
                                                                       offsets->end() - next);
      next = std::lower_bound(next, limit, first_cell);
      for (; next != offsets->end() && *next < first_cell + tile.rows; ++next) {
        tile.column(column)[*next - first_cell] = values[next - offsets->begin()];
      }
    }
  };
}

}  // namespace

SparseCells::SparseCells(const Dimensions& dimensions, const StoredCells& cells, Absent absent)
    : Cells(dimensions), cells_(cells), absent_(absent), sorted_(order()) {}

const SparseCells::Sorted& SparseCells::get_sorted_cells(Index mode) const {
  const std::lock_guard<std::mutex> lock(build_mutex_);
  if (sorted_[mode].row_starts.empty())
    sorted_[mode] = sort_by_mode(cells_, mode, dimensions()[mode]);
  return sorted_[mode];
}

const DenseCells& SparseCells::get_dense_view() const {
  const std::lock_guard<std::mutex> lock(build_mutex_);
  if (!dense_view_) {
    dense_view_ = std::make_unique<DenseCells>(dimensions(),
                                               create_zero_filling_reader(dimensions(), cells_));
    dense_view_->set_scale(scale());
  }
  return *dense_view_;
}

std::unique_ptr<Cells> SparseCells::clone_with_values(const double* values) const {
  return std::make_unique<SparseCells>(dimensions(), StoredCells{cells_.positions, values},
                                       absent_);
}

DataSummary SparseCells::compute_summary() const {
  return summarize_values(absent_ == Absent::zero ? size() : stored_count(), [&](double scale) {
    return get_kernels().scan_values({cells_.values, cells_.positions.rows, 1, 128}, scale);
  });
}

template <typename Scalar>
arma::mat SparseCells::gather_products(const Factors& factors, Index mode) const {
  const Sorted& cells = get_sorted_cells(mode);
  const Index rank = factors[mode == 0 ? 1 : 0].n_cols;
  const auto tables = create_factor_tables<Scalar>(cells, dimensions(), mode, factors, rank);
  return sum_rows(cells, {}, rank, rank, 4 * order() * tables.width(), [&](Strip& strip) {
    for (Index row = 0; row < strip.rows; ++row) {
      const Index first = strip.bounds[row];
      tables.add_weighted_rows(first, strip.bounds[row + 1] - first, cells.values.data() + first,
                               scale(), strip.right_sides.colptr(row));
    }
  });
}

arma::mat SparseCells::compute_mttkrp(const Factors& factors, Index mode,
                                      Workspace& workspace) const {
  return workspace.is_single_precision ? gather_products<float>(factors, mode)
                                       : gather_products<double>(factors, mode);
}

}  // namespace rankfold
