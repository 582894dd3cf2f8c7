// A row-wise pass that evaluates the model at each stored cell of a sparse tensor.

#include <algorithm>

#include "tensor/sparse_rows.h"

namespace rankfold {
namespace {

constexpr Index kMaxRunLength = 128;
// Cache blocking: tall strips process large tables of second moments in blocks of about this many
// bytes, provided that an average row has kMinRunLength cells in each block.
constexpr Index kBlockBytes = 4800000;
constexpr Index kMinRunLength = 16;
constexpr StripLayout kTallStrips{512, 16};

template <typename Scalar>
class SparsePass {
 public:
  SparsePass(const SparseCells& data, const SparseCells::Sorted& cells, const Kruskal& model,
             const Pass& pass, Index mode)
      : cells_(cells),
        model_(model),
        pass_(pass),
        mode_(mode),
        is_last_mode_(mode + 1 == data.order()),
        has_variance_(static_cast<bool>(model.add_covariance)),
        scale_(data.scale()),
        weights_(model.compute_feature_weights(has_variance_)),
        means_(create_factor_tables<Scalar>(cells, data.dimensions(), mode, model.factors,
                                            model.rank())),
        probe_(create_factor_tables<Scalar>(
            cells, data.dimensions(), mode, pass.probe != nullptr ? *pass.probe : model.factors,
            pass.probe != nullptr ? pass.count_right_sides(model) : 0)),
        moments_(cells, data.dimensions(), mode,
                 has_variance_ || pass.sums == Sums::normal ? get_packed_size(model.rank()) : 0,
                 [&](Index other, Index first, Index count, Scalar* table, Index width) {
                   copy_rows(get_moments(model.compute_features(other, first, count, true)), table,
                             width);
                 }),
        level_count_(data.dimensions()[data.order() - (is_last_mode_ ? 2 : 1)]),
        block_count_(std::max<Index>(
            std::min(level_count_ * moments_.width() * sizeof(Scalar) / kBlockBytes,
                     cells.values.size() / (kMinRunLength * data.dimensions()[mode] + 1)),
            1)) {}

  [[nodiscard]] RowSystems run() const {
    const StripLayout layout = block_count_ > 1 ? kTallStrips : StripLayout{};
    std::vector<CellSums> totals(layout.count_tasks(cells_));
    const Index cost = 4 * (means_.width() + moments_.width() + kRuleCost);
    arma::mat sums = sum_rows(cells_, layout, pass_.count_right_sides(model_),
                              pass_.count_columns(model_) + (pass_.needs_residual_sums ? 1 : 0),
                              cost, [&](Strip& strip) { fill(strip, totals[strip.task]); });
    return {std::move(sums), pass_.count_right_sides(model_), add_totals(totals),
            pass_.needs_residual_sums};
  }

 private:
  [[nodiscard]] Input get_moments(const arma::mat& features) const {
    return as_input(features).column_range(model_.rank(), features.n_cols - model_.rank());
  }

  // The features of a strip's rows, row-major and multiplied by the model's weights.
  struct StripFeatures {
    arma::Mat<Scalar> means;
    arma::Mat<Scalar> moments;
  };

  [[nodiscard]] StripFeatures compute_strip_features(const Strip& strip) const {
    StripFeatures strip_features{
        arma::zeros<arma::Mat<Scalar>>(means_.width(), strip.rows),
        arma::zeros<arma::Mat<Scalar>>(has_variance_ ? moments_.width() : 0, strip.rows)};
    for (Index row = 0; row < strip.rows; row += kStripRows) {
      arma::mat features = model_.compute_features(
          mode_, strip.first_row + row, std::min(kStripRows, strip.rows - row), has_variance_);
      features.each_row() %= weights_;
      copy_rows(as_input(features).column_range(0, model_.rank()), strip_features.means.colptr(row),
                strip_features.means.n_rows);
      if (has_variance_)
        copy_rows(get_moments(features), strip_features.moments.colptr(row),
                  strip_features.moments.n_rows);
    }
    return strip_features;
  }

  void fill(Strip& strip, CellSums& total) const {
    const StripFeatures strip_features = compute_strip_features(strip);
    std::vector<Index> next = strip.bounds;
    const int* levels = cells_.indices.back().data();
    for (Index block = 1; block <= block_count_; ++block) {
      const auto limit = static_cast<int>(level_count_ * block / block_count_);
      for (Index row = 0; row < strip.rows; ++row) {
        Index end = strip.bounds[row + 1];
        if (block < block_count_)
          end = std::lower_bound(levels + next[row], levels + end, limit) - levels;
        while (next[row] < end)
          next[row] += add_run(strip, strip_features, row, next[row], end, total);
      }
    }
  }

  // Accumulates one run of a row's cells from `first` on, and returns its length.
  Index add_run(Strip& strip, const StripFeatures& strip_features, Index row, Index first,
                Index end, CellSums& total) const {
    double response[kMaxRunLength];
    double curvature[kMaxRunLength];
    double scales[kMaxRunLength];
    const auto [rule, count] = find_next_run(strip.first_row + row, first, end);
    means_.compute_dots(first, count, strip_features.means.colptr(row), response);
    if (has_variance_)
      moments_.compute_dots(first, count, strip_features.moments.colptr(row), curvature);
    CellTile cells = create_tile(first, count, response, curvature);
    if (!pass_.scales.empty()) {
      cells.rows.scales = gather_scales(first, count, scales);
      cells.columns.scales = &pass_.scales[mode_][strip.first_row + row];
    }
    if (pass_.needs_residual_sums)
      cells.columns.residual_sums =
          &strip.grams.at(pass_.count_columns(model_) - pass_.count_right_sides(model_), row);
    total += get_kernels().apply_rule(pass_.rules[rule], cells);
    if (pass_.responses != nullptr) std::copy_n(response, count, pass_.responses + first);
    if (pass_.sums != Sums::none) {
      const Tables<Scalar>& tables = pass_.probe != nullptr ? probe_ : means_;
      tables.add_weighted_rows(first, count, response, 1, strip.right_sides.colptr(row));
    }
    if (pass_.sums == Sums::normal)
      moments_.add_weighted_rows(first, count, curvature, 1, strip.grams.colptr(row));
    return count;
  }

  // For each cell, the product of its scales in the other modes.
  const double* gather_scales(Index first, Index count, double* out) const {
    for (Index other = 0; other < cells_.indices.size(); ++other) {
      const double* scales = pass_.scales[other < mode_ ? other : other + 1].memptr();
      const int* levels = cells_.indices[other].data() + first;
      for (Index cell = 0; other == 0 && cell < count; ++cell) out[cell] = scales[levels[cell]];
      for (Index cell = 0; other > 0 && cell < count; ++cell) out[cell] *= scales[levels[cell]];
    }
    return out;
  }

  // Returns the rule index of the cell at `first`, and the length of the run that shares it.
  [[nodiscard]] std::pair<Index, Index> find_next_run(Index row, Index first, Index end) const {
    const Index max_count = std::min(kMaxRunLength, end - first);
    if (pass_.rules.size() == 1) return {0, max_count};
    if (is_last_mode_) return {row, max_count};
    const int* levels = cells_.indices.back().data() + first;
    return {*levels, std::upper_bound(levels, levels + max_count, *levels) - levels};
  }

  [[nodiscard]] CellTile create_tile(Index first, Index count, double* response,
                                     double* curvature) const {
    CellTile cells;
    cells.values = {cells_.values.data() + first, count, 1, count};
    cells.scale = scale_;
    if (!cells_.weights.empty()) cells.weights = {cells_.weights.data() + first, count, 1, count};
    cells.response = {response, count, 1, count};
    cells.curvature = {curvature, count, 1, count};
    cells.has_variance = has_variance_;
    cells.kind = pass_.response;
    return cells;
  }

  const SparseCells::Sorted& cells_;
  const Kruskal& model_;
  const Pass& pass_;
  Index mode_;
  bool is_last_mode_;
  bool has_variance_;
  double scale_;
  arma::rowvec weights_;
  Tables<Scalar> means_;
  Tables<Scalar> probe_;
  Tables<Scalar> moments_;
  Index level_count_;  // of the last other mode, by which a row's cells are sorted
  Index block_count_;
};

}  // namespace

RowSystems SparseCells::visit(const Kruskal& model, const Pass& pass, Index mode,
                              Workspace& workspace) const {
  if (absent_ == Absent::zero) return get_dense_view().visit(model, pass, mode, workspace);
  const Sorted& cells = get_sorted_cells(mode);
  return pass.is_single_precision() ? SparsePass<float>(*this, cells, model, pass, mode).run()
                                    : SparsePass<double>(*this, cells, model, pass, mode).run();
}

}  // namespace rankfold
