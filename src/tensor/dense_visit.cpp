// A tiled pass that evaluates the model at each cell of a dense tensor.

#include <algorithm>
#include <array>
#include <optional>

#include "tensor/dense.h"

namespace rankfold {
namespace {

// The block at `tile` of an array shaped like `x`; empty if `array` is null.
template <typename Value>
Panel<Value> get_tile(Value* array, Input x, const Region& tile) {
  if (array == nullptr) return {};
  return Panel<Value>{array, x.rows, x.columns, x.rows}.block(tile.row, tile.column, tile.rows,
                                                              tile.columns);
}

// Sets the response to 1 in observed cells and 0 elsewhere: the negated residual of an all-ones
// model against data scaled by 0.
CellSums mark_observed(const CellTile& cells) {
  std::array<double, kMaxTileHeight> ones{};
  ones.fill(1);
  const Input column{ones.data(), kMaxTileHeight, 1, kMaxTileHeight};
  get_kernels().impute_cells({cells.values, 0, column, column, cells.response, 0, -1});
  return {};
}

void predict_in_single_precision(const std::array<SingleMatrix, 2>& sides, const Region& tile,
                                 Output out) {
  alignas(64) float scratch[kTileCells];
  const Panel<float> products{scratch, tile.rows, tile.columns, tile.rows};
  get_kernels().single.multiply(sides[0].view().row_range(tile.row, tile.rows),
                                sides[1].view().row_range(tile.column, tile.columns), products,
                                Product::assign_transposed);
  get_kernels().convert_to_double(products.as_const(), out);
}

void contract_in_single_precision(Input values, const Region& tile, const Region& slice, Side side,
                                  const std::array<SingleMatrix, 2>& sides, SingleMatrix& sums) {
  alignas(64) float scratch[kTileCells];
  const Panel<float> singles{scratch, tile.rows, tile.columns, tile.rows};
  get_kernels().convert_to_single(values, 1, singles);
  contract_tile(singles.as_const(), tile, slice, side, sides[side == Side::rows ? 1 : 0].view(),
                sums.view());
}

}  // namespace

// The model as a product of two matrices, and the operand that the responses are contracted with.
struct DenseCells::Operands {
  Side side;
  Input left;
  Input right;
  Input probe;
  Index rank;
  bool has_variance;
  arma::mat row_scales = {};
  arma::mat column_scales = {};
  // The second moments of `left` and `right`, if their products are in single precision.
  std::optional<std::array<SingleMatrix, 2>> single_moments = {};
};

CellSums DenseCells::apply_rules(const Pass& pass, const CellTile& cells,
                                 Index first_column) const {
  const Index columns_per_rule = matrix_.doubles.columns / pass.rules.size();
  CellSums total;
  for (Index column = 0; column < cells.values.columns;) {
    const Index rule = (first_column + column) / columns_per_rule;
    const Index end = std::min(cells.values.columns, (rule + 1) * columns_per_rule - first_column);
    total += get_kernels().apply_rule(pass.rules[rule], cells.column_range(column, end - column));
    column = end;
  }
  return total;
}

// Initializes every field except the values and the scratch buffers.
CellTile DenseCells::create_cell_tile(const Operands& operands, const Pass& pass,
                                      const Region& tile) const {
  CellTile cells;
  cells.scale = scale();
  cells.weights = get_tile(weights_, matrix_.doubles, tile);
  cells.offsets = get_tile(offsets_, matrix_.doubles, tile);
  cells.state = get_tile(pass.state, matrix_.doubles, tile);
  cells.response = get_tile(pass.responses, matrix_.doubles, tile);
  if (!pass.scales.empty()) {
    cells.rows.scales = operands.row_scales.memptr() + tile.row;
    cells.columns.scales = operands.column_scales.memptr() + tile.column;
  }
  cells.has_variance = operands.has_variance;
  cells.kind = pass.response;
  return cells;
}

CellSums DenseCells::evaluate_tile(const Operands& operands, const Pass& pass, const Region& tile,
                                   const CellTile& cells) const {
  const Input left = operands.left.row_range(tile.row, tile.rows);
  const Input right = operands.right.row_range(tile.column, tile.columns);
  const CellRule& rule = pass.rules.front();
  if (rule.loss == Loss::imputed && weights_ == nullptr) {
    if (pass.response == Response::curvature) return mark_observed(cells);
    return get_kernels().impute_cells(
        {cells.values, scale(), left.column_range(0, operands.rank), right, cells.response,
         pass.response == Response::working ? 1.0 : 0.0, rule.precision, rule.width,
         cells.rows.scales, cells.columns.scales});
  }
  const auto predict = [&](Index first, Index count, Output target) {
    // At rank 0, `left` has no data, so `row_range` has left it with all of the tensor's rows.
    Input rows = left.column_range(first, count);
    rows.rows = tile.rows;
    get_kernels().multiply(rows, right.column_range(first, count), target,
                           Product::assign_transposed);
  };
  predict(0, operands.rank, cells.response);
  if (operands.single_moments) {
    predict_in_single_precision(*operands.single_moments, tile, cells.curvature);
  } else if (operands.has_variance) {
    predict(operands.rank, get_packed_size(operands.rank), cells.curvature);
  }
  return apply_rules(pass, cells, tile.column);
}

CellSums DenseCells::visit_slice(const Operands& operands, const Pass& pass, const Region& slice,
                                 Output out) const {
  CellSums total;
  if (pass.needs_residual_sums) --out.columns;
  const Index sides = pass.sums == Sums::normal ? operands.rank : out.columns;
  arma::vec buffer;
  SingleMatrix single_grams(out.rows, operands.single_moments ? out.columns - sides : 0);
  for_each_tile(slice, operands.side, [&](const Region& tile) {
    alignas(64) double scratch[2][kTileCells];
    CellTile cells = create_cell_tile(operands, pass, tile);
    cells.values = matrix_.read(tile, buffer);
    if (pass.needs_residual_sums && operands.side == Side::rows) {
      cells.rows.residual_sums = out.column(out.columns) + (tile.row - slice.row);
    } else if (pass.needs_residual_sums) {
      cells.columns.residual_sums = out.column(out.columns) + (tile.column - slice.column);
    }
    if (pass.responses == nullptr)
      cells.response = {scratch[0], tile.rows, tile.columns, tile.rows};
    if (operands.has_variance || pass.sums == Sums::normal) {
      cells.curvature = {scratch[1], tile.rows, tile.columns, tile.rows};
    }
    const auto add = [&](Output values, Index first, Index count) {
      contract_tile(values.as_const(), tile, slice, operands.side,
                    operands.probe.column_range(first, count), out.column_range(first, count));
    };
    total += evaluate_tile(operands, pass, tile, cells);
    if (pass.sums != Sums::none) add(cells.response, 0, sides);
    if (pass.sums != Sums::normal) return;
    operands.single_moments
        ? contract_in_single_precision(cells.curvature.as_const(), tile, slice, operands.side,
                                       *operands.single_moments, single_grams)
        : add(cells.curvature, sides, out.columns - sides);
  });
  get_kernels().convert_to_double(single_grams.view().as_const(),
                                  out.column_range(sides, out.columns - sides));
  return total;
}

void DenseCells::visit_cells(const Kruskal& model, const Factors& features, const Pass& pass,
                             Index mode, Workspace& workspace) const {
  const ModeSplit split = split_modes(mode);
  const Index slot = workspace.slot = split.slot();
  const bool has_variance = static_cast<bool>(model.add_covariance);
  const arma::mat& retained = workspace.operand[slot][0];
  const bool is_single_mode = split.dropped.size() == 1;
  const arma::mat& dropped =
      is_single_mode ? features[split.dropped.first] : workspace.operand[slot][1];
  compute_khatri_rao(features, split.retained, model.compute_feature_weights(has_variance),
                     workspace.operand[slot][0]);
  if (!is_single_mode) {
    compute_khatri_rao(features, split.dropped,
                       arma::ones<arma::rowvec>(features[split.dropped.first].n_cols),
                       workspace.operand[slot][1]);
  }
  arma::mat probe;
  if (pass.probe != nullptr) {
    compute_khatri_rao(*pass.probe, split.dropped,
                       arma::ones<arma::rowvec>(pass.probe->front().n_cols), probe);
  }
  const bool by_rows = split.side == Side::rows;
  Operands operands{split.side,
                    as_input(by_rows ? retained : dropped),
                    as_input(by_rows ? dropped : retained),
                    as_input(pass.probe != nullptr ? probe : dropped),
                    model.rank(),
                    has_variance};
  if (has_variance && pass.is_single_precision()) {
    const Index count = get_packed_size(model.rank());
    operands.single_moments = {SingleMatrix(operands.left.column_range(model.rank(), count)),
                               SingleMatrix(operands.right.column_range(model.rank(), count))};
  }
  if (!pass.scales.empty()) {
    compute_khatri_rao(pass.scales, {0, split_}, arma::ones<arma::rowvec>(1), operands.row_scales);
    compute_khatri_rao(pass.scales, {split_, order()}, arma::ones<arma::rowvec>(1),
                       operands.column_scales);
  }
  arma::mat& partial = workspace.partial[slot];
  partial.set_size(retained.n_rows, pass.count_columns(model) + (pass.needs_residual_sums ? 1 : 0));
  std::vector<CellSums> totals(kMaxSliceCount);
  contract_slices(matrix_.doubles, split.side, as_output(partial), retained.n_cols + kRuleCost,
                  [&](Index index, const Region& slice, Output out) {
                    totals[index] = visit_slice(operands, pass, slice, out);
                  });
  workspace.total = add_totals(totals);
}

RowSystems DenseCells::visit(const Kruskal& model, const Pass& pass, Index mode,
                             Workspace& workspace) const {
  const ModeSplit split = split_modes(mode);
  const bool is_cached =
      pass.reuse_weights &&
      workspace.is_cache_valid(Workspace::CacheContent::responses, model.factors, mode);
  Factors features(order());
  for (Index other = 0; other < order(); ++other) {
    if (is_cached && (other == mode || split.dropped.contains(other))) continue;
    const bool moments = model.add_covariance || (pass.sums == Sums::normal && other != mode);
    features[other] = model.compute_features(other, 0, dimensions()[other], moments);
  }
  if (!is_cached) visit_cells(model, features, pass, mode, workspace);
  if (split.retained.size() == 1) {
    workspace.cached_content = Workspace::CacheContent::none;
    return {std::move(workspace.partial[workspace.slot]), pass.count_right_sides(model),
            workspace.total, pass.needs_residual_sums};
  }
  if (!is_cached)
    workspace.update_cache_key(Workspace::CacheContent::responses, model.factors, split.dropped);
  if (pass.probe != nullptr) features = *pass.probe;
  for (Index other = split.retained.first; pass.needs_residual_sums && other < split.retained.last;
       ++other) {
    features[other].resize(dimensions()[other], pass.count_columns(model) + 1);
    features[other].tail_cols(1).ones();
  }
  return {finish_contraction(workspace, features, mode), pass.count_right_sides(model),
          workspace.total, pass.needs_residual_sums};
}

}  // namespace rankfold
