#include "tensor/products.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/threads.h"

namespace rankfold {
namespace {

constexpr double kMinSliceWork = 2e5;
// Copying an operand to aligned memory is amortized over at least this many columns.
constexpr Index kMinColumnsToAlign = 512;

double estimate_contraction_work(Input x, Index width) {
  return static_cast<double>(x.rows * x.columns) * static_cast<double>(width + kReadCost);
}

struct Slicing {
  bool by_rows = true;
  bool needs_reduction =
      false;  // the slices overlap in the result, so each needs a separate buffer
  Index length = 1;
  Index count = 1;
};

Slicing plan_slices(Input x, Side side, double work) {
  const Index retained = side == Side::rows ? x.rows : x.columns;
  const Index dropped = side == Side::rows ? x.columns : x.rows;
  Slicing plan;
  plan.needs_reduction = 2 * retained < dropped;
  plan.by_rows = (side == Side::rows) != plan.needs_reduction;
  const Index total = std::max<Index>(plan.needs_reduction ? dropped : retained, 1);
  const Index min_length = plan.needs_reduction ? 256 : (plan.by_rows ? 96 : 24);
  const Index max_count =
      std::min({kMaxSliceCount, total / min_length, Index(work / kMinSliceWork)});
  const Index granule = plan.by_rows ? 32 : 4;
  plan.length =
      granule * divide_ceil(divide_ceil(total, std::max<Index>(max_count / 2 * 2, 1)), granule);
  plan.count = divide_ceil(total, plan.length);
  return plan;
}

void fill_zeros(Output out) {
  for (Index column = 0; column < out.columns; ++column)
    std::fill_n(out.column(column), out.rows, 0.0);
}

// Aligns each column to a cache line, since a vector load that crosses one takes twice as long.
Input align_to_cache_lines(Input x, arma::mat& memory) {
  if (x.stride % kCacheLine == 0 || x.columns == 1) return x;
  memory.set_size(kCacheLine * divide_ceil(x.rows, kCacheLine), x.columns);
  for (Index column = 0; column < x.columns; ++column)
    std::copy_n(x.column(column), x.rows, memory.colptr(column));
  return as_input(memory).row_range(0, x.rows);
}

void add_in_order(const arma::cube& parts, Output out) {
  const auto work = static_cast<double>(kReadCost * parts.n_elem);
  parallel_for(out.columns, work, [&](Index column) {
    const arma::vec ones(parts.n_slices, arma::fill::ones);
    const Input partial_sums{parts.slice_colptr(0, column), out.rows, parts.n_slices,
                             parts.n_elem_slice};
    get_kernels().multiply(partial_sums, as_input(ones), out.column_range(column, 1), Product::add);
  });
}

}  // namespace

SingleMatrix::SingleMatrix(Index rows, Index columns)
    : rows_(rows),
      memory_(kCacheLineOf<float> * divide_ceil(rows, kCacheLineOf<float>), columns,
              arma::fill::zeros) {}

SingleMatrix::SingleMatrix(Input x) : SingleMatrix(x.rows, x.columns) {
  parallel_for(x.columns, static_cast<double>(kReadCost * memory_.n_elem), [&](Index column) {
    get_kernels().convert_to_single(x.column_range(column, 1), 1, view().column_range(column, 1));
  });
}

Input MatrixView::read(const Region& tile, arma::vec& buffer) const {
  if (!reader) return doubles.block(tile.row, tile.column, tile.rows, tile.columns);
  if (buffer.n_elem < tile.rows * tile.columns) buffer.set_size(tile.rows * tile.columns);
  const Output target{buffer.memptr(), tile.rows, tile.columns, tile.rows};
  reader(tile.row, tile.column, target);
  return target.as_const();
}

void contract_slices(Input x, Side side, Output out, Index extra_cost,
                     const std::function<void(Index, const Region&, Output)>& task) {
  const double work = estimate_contraction_work(x, out.columns + extra_cost);
  const Slicing plan = plan_slices(x, side, work);
  arma::cube parts(out.rows, out.columns, plan.needs_reduction ? plan.count - 1 : 0,
                   arma::fill::none);
  parallel_for(plan.count, work, [&](Index task_index) {
    // The two sides iterate in opposite directions, so each starts on the cells that are still
    // cached.
    const Index slice = side == Side::rows ? task_index : plan.count - 1 - task_index;
    const Index first = slice * plan.length;
    const Index length = std::min(plan.length, (plan.by_rows ? x.rows : x.columns) - first);
    Output target = plan.needs_reduction ? out : out.row_range(first, length);
    if (plan.needs_reduction && slice > 0)
      target = {parts.slice_memptr(slice - 1), out.rows, out.columns, out.rows};
    fill_zeros(target);
    task(slice,
         plan.by_rows ? Region{first, 0, length, x.columns} : Region{0, first, x.rows, length},
         target);
  });
  if (!parts.is_empty()) add_in_order(parts, out);
}

void for_each_tile(const Region& region, Side side,
                   const std::function<void(const Region&)>& visit) {
  // Tiles are long in the reduction dimension, so that accumulators are rarely stored.
  const Index height = side == Side::rows && region.rows > kMaxTileHeight ? 192 : kMaxTileHeight;
  const Index width = kTileCells / height;
  for (Index row = 0; row < region.rows; row += height) {
    for (Index column = 0; column < region.columns; column += width) {
      visit({region.row + row, region.column + column, std::min(height, region.rows - row),
             std::min(width, region.columns - column)});
    }
  }
}

void contract(const MatrixView& x, Side side, Input operand, Output out) {
  if (out.rows * out.columns * operand.rows == 0) {
    fill_zeros(out);
    return;
  }
  arma::mat aligned;
  if (side == Side::columns && out.rows >= kMinColumnsToAlign)
    operand = align_to_cache_lines(operand, aligned);
  contract_slices(x.doubles, side, out, 0, [&](Index, const Region& slice, Output target) {
    arma::vec buffer;
    const auto visit = [&](const Region& tile) {
      contract_tile(x.read(tile, buffer), tile, slice, side, operand, target);
    };
    x.reader ? for_each_tile(slice, side, visit) : visit(slice);
  });
}

void contract_singles(Panel<const float> x, Side side, const SingleMatrix& operand, Output out) {
  const Input shape{nullptr, x.rows, x.columns, x.stride};
  contract_slices(shape, side, out, 0, [&](Index, const Region& slice, Output target) {
    SingleMatrix sums(target.rows, target.columns);
    contract_tile(x.block(slice.row, slice.column, slice.rows, slice.columns), slice, slice, side,
                  operand.view(), sums.view());
    get_kernels().convert_to_double(sums.view().as_const(), target);
  });
}

arma::mat compute_product(const arma::mat& x, const arma::mat& f) {
  arma::mat out(x.n_rows, f.n_cols, arma::fill::none);
  contract({as_input(x), nullptr}, Side::rows, as_input(f), as_output(out));
  return out;
}

arma::mat compute_cross_product(const arma::mat& x, const arma::mat& f) {
  arma::mat out(x.n_cols, f.n_cols, arma::fill::none);
  contract({as_input(x), nullptr}, Side::columns, as_input(f), as_output(out));
  return out;
}

void compute_outer_products(const arma::mat& x, const arma::mat& f, Output out) {
  if (x.n_cols == 0) {
    fill_zeros(out);
    return;
  }
  const Index width = std::max<Index>(12, divide_ceil(Index{1} << 17, x.n_rows + 1));
  parallel_ranges(f.n_rows, width, estimate_contraction_work(out.as_const(), x.n_cols),
                  [&](Index first, Index count) {
                    get_kernels().multiply(as_input(x), as_input(f).row_range(first, count),
                                           out.column_range(first, count),
                                           Product::assign_transposed);
                  });
}

double compute_inner_product(const arma::mat& a, const arma::mat& b) {
  double sum = 0;
  get_kernels().multiply_transposed({a.memptr(), a.n_elem, 1, 0}, {b.memptr(), b.n_elem, 1, 0},
                                    {&sum, 1, 1, 1});
  return sum;
}

arma::vec compute_quadratic_forms(const arma::mat& x, const arma::mat& matrix) {
  return compute_product(compute_product(x, matrix) % x, arma::ones(x.n_cols));
}

double sum_logs(const arma::mat& x) {
  double sum = 0;
  for (Index first = 0; first < x.n_elem; first += 8) {
    sum += std::log(std::accumulate(x.begin() + first, x.begin() + std::min(first + 8, x.n_elem),
                                    1.0, std::multiplies<>()));
  }
  return sum;
}

}  // namespace rankfold
