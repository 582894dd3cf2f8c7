#include "tensor/dense.h"

#include <algorithm>
#include <cmath>

#include "support/threads.h"

namespace rankfold {
namespace {

constexpr Index kScanRunLength = 512;
constexpr Index kScanTaskLength = 256 * kScanRunLength;

}  // namespace

DenseCells::DenseCells(const Dimensions& dimensions, const double* values, Reader reader,
                       const double* weights)
    : Cells(dimensions),
      split_(find_balanced_split(dimensions)),
      values_(values),
      reader_(std::move(reader)),
      weights_(weights),
      matrix_(view_matrix(0, count_cells(dimensions, {0, split_}),
                          count_cells(dimensions, {split_, order()}))) {}

DenseCells::DenseCells(const Dimensions& dimensions, const double* values, const double* weights)
    : DenseCells(dimensions, values, nullptr, weights) {}

DenseCells::DenseCells(const Dimensions& dimensions, const Reader& reader, const double* weights)
    : DenseCells(dimensions, nullptr, reader, weights) {}

DenseCells::DenseCells(const Dimensions& dimensions, const int* values, const double* weights)
    : DenseCells(
          dimensions,
          [values](Index first_cell, Index stride, Output tile) {
            get_kernels().convert_integers({values + first_cell, tile.rows, tile.columns, stride},
                                           tile);
          },
          weights) {}

MatrixView DenseCells::view_matrix(Index first_cell, Index rows, Index columns) const {
  if (!reader_) return {{values_ + first_cell, rows, columns, rows}, nullptr};
  return {{nullptr, rows, columns, rows},
          [this, first_cell, rows](Index row, Index column, Output tile) {
            reader_(first_cell + row + column * rows, rows, tile);
          }};
}

std::unique_ptr<DenseCells> DenseCells::reshape_view(const Dimensions& dimensions) const {
  auto cells = reader_ ? std::make_unique<DenseCells>(dimensions, reader_, weights_)
                       : std::make_unique<DenseCells>(dimensions, values_, weights_);
  cells->set_scale(scale());
  return cells;
}

Index DenseCells::count_scan_tasks() const {
  return divide_ceil(static_cast<Index>(size()), kScanTaskLength);
}

// Reads the data as one column, so that memory is read sequentially.
void DenseCells::scan_cells(const std::function<void(Index, Index, Input)>& scan) const {
  const auto cells = static_cast<Index>(size());
  parallel_ranges(cells, kScanTaskLength, kReadCost * size(), [&](Index first, Index count) {
    arma::vec buffer;
    for (Index cell = first; cell < first + count; cell += kScanRunLength) {
      Input values =
          matrix_.read({cell, 0, std::min(kScanRunLength, first + count - cell), 1}, buffer);
      values.stride = kScanRunLength;
      scan(first / kScanTaskLength, cell, values);
    }
  });
}

DataSummary DenseCells::compute_summary() const {
  return summarize_values(size(), [&](double scale) {
    std::vector<ScanSums> parts(count_scan_tasks());
    scan_cells([&](Index task, Index /*first_cell*/, Input values) {
      parts[task] += get_kernels().scan_values(values, scale);
    });
    ScanSums sums;
    for (const ScanSums& part : parts) sums += part;
    return sums;
  });
}

std::vector<Index> DenseCells::find_missing_cells() const {
  std::vector<std::vector<Index>> parts(count_scan_tasks());
  scan_cells([&](Index task, Index first_cell, Input values) {
    if (get_kernels().scan_values(values, 0).missing == 0) return;
    for (Index row = 0; row < values.rows; ++row) {
      if (std::isnan(values.data[row])) parts[task].push_back(first_cell + row);
    }
  });
  std::vector<Index> indices;
  for (const std::vector<Index>& part : parts)
    indices.insert(indices.end(), part.begin(), part.end());
  return indices;
}

DenseCells::ModeSplit DenseCells::split_modes(Index mode) const {
  const ModeRange left{0, split_};
  const ModeRange right{split_, order()};
  return left.contains(mode) ? ModeSplit{Side::rows, left, right}
                             : ModeSplit{Side::columns, right, left};
}

// Contracting a short mode gives a partial result so large that it costs more than half a pass.
bool DenseCells::is_cyclic_faster(Index rank) const {
  const auto [shortest, longest] = std::minmax_element(dimensions().begin(), dimensions().end());
  return order() == 3 && (*shortest >= 8 * rank + 16 || 2 * *shortest >= *longest);
}

const float* DenseCells::get_single_values() const {
  const std::lock_guard<std::mutex> lock(conversion_mutex_);
  if (single_values_.is_empty()) {
    arma::fvec values(static_cast<Index>(size()), arma::fill::none);
    parallel_ranges(
        values.n_elem, Index{1} << 16, kReadCost * size(), [&](Index first, Index count) {
          arma::vec buffer;
          get_kernels().convert_to_single(matrix_.read({first, 0, count, 1}, buffer), scale(),
                                          as_output(values).row_range(first, count));
        });
    single_values_ = std::move(values);
  }
  return single_values_.memptr();
}

// Sets the workspace's partial result.
void DenseCells::contract_modes(ModeRange modes, const arma::mat& operand,
                                Workspace& workspace) const {
  const Index before = count_cells(dimensions(), {0, modes.first});
  const Index after = count_cells(dimensions(), {modes.last, order()});
  arma::mat& partial = workspace.partial[workspace.slot];
  partial.set_size(before * after, operand.n_cols);
  const float* singles = workspace.is_single_precision ? get_single_values() : nullptr;
  const SingleMatrix single_operand(singles != nullptr ? as_input(operand) : Input{});
  const auto contract_matrix = [&](Index first, Index rows, Index columns, Side side, Output out) {
    singles != nullptr
        ? contract_singles({singles + first, rows, columns, rows}, side, single_operand, out)
        : contract(view_matrix(first, rows, columns), side, as_input(operand), out);
  };
  if (modes.first == 0)
    return contract_matrix(0, operand.n_rows, after, Side::columns, as_output(partial));
  parallel_for(after, size() * static_cast<double>(operand.n_cols + kReadCost), [&](Index slab) {
    contract_matrix(slab * before * operand.n_rows, before, operand.n_rows, Side::rows,
                    as_output(partial).row_range(slab * before, before));
  });
}

// Contracts all remaining modes of the partial result except `mode`, column by column.
arma::mat DenseCells::finish_contraction(const Workspace& workspace, const Factors& factors,
                                         Index mode) const {
  const arma::mat& partial = workspace.partial[workspace.slot];
  const ModeRange preceding = ModeRange{0, mode}.without(workspace.dropped);
  const ModeRange trailing = ModeRange{mode + 1, order()}.without(workspace.dropped);
  if (preceding.size() + trailing.size() == 0) return partial;
  const arma::rowvec ones(partial.n_cols, arma::fill::ones);
  arma::mat before;
  arma::mat after;
  compute_khatri_rao(factors, preceding, ones, before);
  compute_khatri_rao(factors, trailing, ones, after);
  arma::mat out(dimensions()[mode], partial.n_cols, arma::fill::zeros);
  const Index leading = before.n_rows * out.n_rows;
  parallel_for(out.n_cols, 8 * static_cast<double>(partial.n_elem), [&](Index column) {
    const Output target = as_output(out).column_range(column, 1);
    const double* values = partial.colptr(column);
    arma::vec reduced;
    if (trailing.size() > 0) {
      if (preceding.size() > 0) reduced.zeros(leading);
      get_kernels().multiply({values, leading, after.n_rows, leading},
                             as_input(after).column_range(column, 1),
                             preceding.size() > 0 ? as_output(reduced) : target, Product::add);
      values = reduced.memptr();
    }
    if (preceding.size() > 0) {
      get_kernels().multiply_transposed({values, before.n_rows, out.n_rows, before.n_rows},
                                        as_input(before).column_range(column, 1), target);
    }
  });
  return out;
}

arma::mat DenseCells::compute_mttkrp(const Factors& factors, Index mode,
                                     Workspace& workspace) const {
  if (!workspace.is_cache_valid(Workspace::CacheContent::data, factors, mode)) {
    const Index previous = (mode + order() - 1) % order();
    const Index rank = factors[previous].n_cols;
    const bool is_cyclic = workspace.is_cyclic && is_cyclic_faster(rank);
    const ModeRange dropped =
        is_cyclic ? ModeRange{previous, previous + 1} : split_modes(mode).dropped;
    workspace.slot = is_cyclic ? 0 : split_modes(mode).slot();
    // Reuses the other slot's buffer, which has the operand's shape and is no longer needed.
    arma::mat& operand = workspace.partial[1 - workspace.slot];
    const double operand_scale = workspace.is_single_precision ? 1 : scale();
    compute_khatri_rao(factors, dropped, arma::rowvec(rank, arma::fill::value(operand_scale)),
                       operand);
    contract_modes(dropped, operand, workspace);
    workspace.update_cache_key(Workspace::CacheContent::data, factors, dropped);
  }
  return finish_contraction(workspace, factors, mode);
}

}  // namespace rankfold
