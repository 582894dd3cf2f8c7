#include "tensor/weighted.h"

#include "support/threads.h"

namespace rankfold {
namespace {

// The approximate cost of classifying one cell, in multiply-adds.
constexpr Index kClassificationCost = 48;
constexpr Index kSliceGranule = 48;

template <typename Value>
Panel<Value> get_block(Panel<Value> matrix, const Region& tile) {
  return matrix.block(tile.row, tile.column, tile.rows, tile.columns);
}

Output view_as_tile(const Region& tile, double* memory) {
  return {memory, tile.rows, tile.columns, tile.rows};
}

}  // namespace

RowSystems accumulate_weighted_systems(const arma::mat& values, const arma::mat& weights,
                                       Index mode, const std::array<WeightedSide, 2>& sides,
                                       Index rank) {
  const Side side = mode == 0 ? Side::rows : Side::columns;
  const Input other = sides[1 - mode].moments;
  const arma::vec ones(other.rows, arma::fill::ones);
  RowSystems result{
      arma::mat(sides[mode].moments.rows, other.columns + 1, arma::fill::none), rank, {}, true};
  const auto task = [&](Index, const Region& slice, Output out) {
    for_each_tile(slice, side, [&](const Region& tile) {
      alignas(64) double scratch[3][kTileCells];
      const WeightedTile cells{get_block(as_input(values), tile),
                               get_block(as_input(weights), tile),
                               sides[0].precisions.memptr() + tile.row,
                               sides[1].precisions.memptr() + tile.column,
                               {view_as_tile(tile, scratch[0]), view_as_tile(tile, scratch[1]),
                                view_as_tile(tile, scratch[2])}};
      const auto add = [&](Index power, Input operand, Index first) {
        contract_tile(cells.powers[power].as_const(), tile, slice, side, operand,
                      out.column_range(first, operand.columns));
      };
      get_kernels().apply_weights(cells);
      add(2, as_input(ones), other.columns);
      add(1, other.column_range(0, rank), 0);
      add(0, other.column_range(rank, get_packed_size(rank)), rank);
    });
  };
  contract_slices(as_input(values), side, as_output(result.sums), kRuleCost, task);
  return result;
}

CellClassification classify_cells(const arma::mat& values, arma::mat& weights,
                                  const std::array<WeightedSide, 2>& sides, Index rank,
                                  const OutlierPrior& prior, Index mode,
                                  const ClassificationCallback& callback) {
  const Input left = sides[0].moments;
  arma::mat right(sides[1].moments.data, values.n_cols, left.columns);
  right.tail_cols(get_packed_size(rank)).each_row() %= get_packed_multiplicities(rank);
  const std::array<arma::vec, 2> roots{arma::sqrt(sides[0].precisions),
                                       arma::sqrt(sides[1].precisions)};
  const Index height = kSliceGranule * divide_ceil(values.n_rows, kSliceGranule * kMaxSliceCount);
  arma::vec cauchy_weight_sum(divide_ceil(values.n_rows, height), arma::fill::zeros);
  arma::mat by_row(values.n_rows, 2, arma::fill::zeros);
  arma::cube by_column(values.n_cols, 2, cauchy_weight_sum.n_elem, arma::fill::zeros);
  const auto create_side = [&](Index side_mode, double* sums) {
    return MixtureSide{roots[side_mode].memptr(), prior.odds[side_mode].memptr(), sums,
                       side_mode == mode ? sums + roots[side_mode].n_elem : nullptr};
  };
  const auto visit = [&](const Region& tile) {
    alignas(64) double scratch[2][kTileCells];
    const Index slice = tile.row / height;
    const MixtureTile cells{get_block(as_input(values), tile),
                            view_as_tile(tile, scratch[0]),
                            view_as_tile(tile, scratch[1]),
                            get_block(as_output(weights), tile),
                            create_side(0, by_row.memptr()).offset_by(tile.row),
                            create_side(1, by_column.slice_memptr(slice)).offset_by(tile.column),
                            prior.scale};
    const auto predict = [&](Index first, Index count, Output target) {
      get_kernels().multiply(left.block(tile.row, first, tile.rows, count),
                             as_input(right).block(tile.column, first, tile.columns, count), target,
                             Product::assign_transposed);
    };
    predict(0, rank, cells.means);
    predict(rank, get_packed_size(rank), cells.squares);
    cauchy_weight_sum[slice] += get_kernels().classify_outliers(cells);
    if (callback) callback(slice, tile, cells.means.as_const(), cells.squares.as_const());
  };
  const auto work = static_cast<double>(values.n_elem * (left.columns + kClassificationCost));
  parallel_ranges(values.n_rows, height, work, [&](Index first, Index count) {
    for_each_tile({first, 0, count, values.n_cols}, Side::rows, visit);
  });
  const std::array<arma::mat, 2> sums{std::move(by_row), arma::sum(by_column, 2).eval().slice(0)};
  return {{sums[0].col(0), sums[1].col(0)}, sums[mode].col(1), arma::accu(cauchy_weight_sum)};
}

}  // namespace rankfold
