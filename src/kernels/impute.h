// Imputation: replaces data that has missing cells or outliers by the model plus its residuals.
// This dominates most fits to such data, so the model values stay in registers, and the data is
// prefetched while they are computed.

constexpr Index kImputedColumns = 4;

enum class ImputationKind { plain, scaled, clipped };

template <ImputationKind kKind>
RANKFOLD_INLINE Vector impute_lanes(const ImputedTile& tile, Vector x, Vector z, Vector scale,
                                    VectorSums& sums) {
  const Vector raw = x * tile.scale - z;
  Vector residual = select_observed(raw, raw);
  if constexpr (kKind == ImputationKind::clipped) {
    const Vector absolute_residual = compute_abs(residual);
    const auto is_inside = compute_abs(raw) < tile.width;
    sums.loss += absolute_residual;
    sums.count += select_lanes(is_inside, broadcast(1), Vector{});
    sums.residual_sum += select_lanes(is_inside, absolute_residual, Vector{});
    sums.weight += select_lanes(is_inside, residual * residual, Vector{});
    residual = clip(residual, broadcast(tile.width));
  } else {
    sums.loss += scale * residual * residual;
  }
  return scale * (tile.model_weight * z + tile.residual_weight * residual);
}

// A block of kHeight vectors by kWidth columns; `lanes` is below kLanes only if kHeight is 1. Not
// inlined: the constants of the second loop would force the accumulators to spill.
template <ImputationKind kKind, Index kHeight, Index kWidth>
[[gnu::noinline]] void impute_block(const ImputedTile& source_tile, Index row, Index column,
                                    Index lanes, VectorSums& sums) {
  if (kHeight > 1) lanes = kLanes;
  Vector z[kWidth][kHeight] = {};
  for (Index depth = 0; depth < source_tile.left.columns; ++depth) {
    Vector left[kHeight];
    RANKFOLD_UNROLL
    for (Index i = 0; i < kHeight; ++i)
      left[i] = load_partial(source_tile.left.column(depth) + row + i * kLanes, lanes);
    RANKFOLD_UNROLL
    for (Index j = 0; j < kWidth; ++j) {
      RANKFOLD_UNROLL
      for (Index i = 0; i < kHeight; ++i)
        z[j][i] += left[i] * source_tile.right.column(depth)[column + j];
    }
  }
  // A local copy cannot alias the stores below.
  const ImputedTile tile = source_tile;
  VectorSums block_sums{};
  RANKFOLD_UNROLL
  for (Index j = 0; j < kWidth; ++j) {
    const double* values = tile.values.column(column + j) + row;
    RANKFOLD_UNROLL
    for (Index i = 0; i < kHeight; ++i) {
      if (i * kLanes % kCacheLine == 0)
        prefetch(values + i * kLanes, 2 * kImputedColumns * tile.values.stride);
      const Vector x = load_partial(values + i * kLanes, lanes, kMissing);
      Vector scale = broadcast(1);
      if (kKind == ImputationKind::scaled)
        scale = load_partial(tile.row_scales + row + i * kLanes, lanes) *
                tile.column_scales[column + j];
      store_partial(tile.response.column(column + j) + row + i * kLanes, lanes,
                    impute_lanes<kKind>(tile, x, z[j][i], scale, block_sums));
    }
  }
  sums.loss += block_sums.loss;
  if (kKind == ImputationKind::clipped)
    sums = {sums.loss, sums.count + block_sums.count, sums.residual_sum + block_sums.residual_sum,
            sums.weight + block_sums.weight};
}

template <ImputationKind kKind, Index kWidth>
void impute_columns(const ImputedTile& tile, Index column, VectorSums& sums) {
  const Index rows = tile.values.rows;
  Index row = 0;
  for (; row + kTileHeight * kLanes <= rows; row += kTileHeight * kLanes)
    impute_block<kKind, kTileHeight, kWidth>(tile, row, column, kLanes, sums);
  for (; row < rows; row += kLanes)
    impute_block<kKind, 1, kWidth>(tile, row, column, std::min(kLanes, rows - row), sums);
}

template <ImputationKind kKind>
VectorSums impute_tile(const ImputedTile& tile) {
  VectorSums sums{};
  Index column = 0;
  for (; column + kImputedColumns <= tile.values.columns; column += kImputedColumns)
    impute_columns<kKind, kImputedColumns>(tile, column, sums);
  for (; column < tile.values.columns; ++column) impute_columns<kKind, 1>(tile, column, sums);
  return sums;
}

inline CellSums impute_cells(const ImputedTile& tile) {
  if (tile.row_scales != nullptr)
    return {reduce_sum(impute_tile<ImputationKind::scaled>(tile).loss) / 2};
  if (tile.width == 0) return {reduce_sum(impute_tile<ImputationKind::plain>(tile).loss) / 2};
  const VectorSums sums = impute_tile<ImputationKind::clipped>(tile);
  const double count = reduce_sum(sums.count);
  const double residual_sum = reduce_sum(sums.residual_sum);
  // Where |r| < width, Huber smoothing adds (width - |r|)^2 / (2 width).
  const double smoothing =
      (count * tile.width + reduce_sum(sums.weight) / tile.width) / 2 - residual_sum;
  return {reduce_sum(sums.loss) + smoothing, count, residual_sum};
}
