// Contraction: a large matrix times a thin one. A tile of accumulators stays in registers while the
// large matrix is streamed, and its next block is prefetched.

constexpr Index kRowBlock = 32 * kCacheLine;
constexpr Index kDepthBlock = 32;
// A narrow product is memory-bound, and is fastest if few columns are read at a time.
constexpr Index kNarrowDepthBlock = 8;

// Splits `count` columns into equal tiles, since a narrow last tile would leave registers unused.
RANKFOLD_INLINE Index choose_tile_width(Index count) {
  return divide_ceil(count, divide_ceil(count, kTileWidth));
}

// Calls Tile::run<width>(arguments...), converting `width` to a compile-time constant.
template <typename Tile, Index kWidth = kTileWidth, typename... Arguments>
RANKFOLD_INLINE void dispatch_width(Index width, const Arguments&... arguments) {
  if constexpr (kWidth > 1) {
    if (width < kWidth) return dispatch_width<Tile, kWidth - 1>(width, arguments...);
  }
  Tile::template run<kWidth>(arguments...);
}

// Several consecutive tiles read the same strip of the large matrix. Each prefetches different
// streams of the next strip, so that memory access always overlaps with arithmetic.
struct Prefetcher {
  Index distance;
  unsigned streams;  // bit mask of the streams that this tile prefetches

  static RANKFOLD_INLINE unsigned get_initial_streams(Index tiles) {
    return tiles == 1 ? 0b1111 : (tiles == 2 ? 0b0101 : (tiles == 3 ? 0b1001 : 0b0001));
  }
  RANKFOLD_INLINE void operator()(Index stream, const Scalar* address) const {
    if ((streams >> stream & 1) != 0) prefetch(address, distance);
  }
};

struct ThinMatrix {
  const Scalar* data;
  Index depth_step;
  Index column_step;
};

// The last vector ends at the last row, so it may overlap the previous one. Both then compute
// identical sums for the overlapping rows.
template <typename Lane, Index kHeight>
struct MultiplyTile {
  static constexpr Index kStep = std::is_same_v<Lane, Scalar> ? 1 : kLanes;

  template <Index kWidth>
  static RANKFOLD_INLINE void run(Input x, ThinMatrix f, Output out, bool assign,
                                  Prefetcher prefetcher) {
    Index rows[kHeight];
    Lane sums[kWidth][kHeight];
    RANKFOLD_UNROLL
    for (Index i = 0; i < kHeight; ++i) {
      rows[i] = i + 1 < kHeight ? i * kStep : x.rows - kStep;
      RANKFOLD_UNROLL
      for (Index j = 0; j < kWidth; ++j) {
        sums[j][i] = assign ? Lane{} : load<Lane>(out.column(j) + rows[i]);
      }
    }
    for (Index depth = 0; depth < x.columns; ++depth) {
      Lane values[kHeight];
      RANKFOLD_UNROLL
      for (Index i = 0; i < kHeight; ++i) {
        values[i] = load<Lane>(x.column(depth) + rows[i]);
        if (i * kStep % kCacheLine == 0)
          prefetcher(i * kStep / kCacheLine, x.column(depth) + i * kStep);
      }
      RANKFOLD_UNROLL
      for (Index j = 0; j < kWidth; ++j) {
        const Scalar factor = f.data[depth * f.depth_step + j * f.column_step];
        RANKFOLD_UNROLL
        for (Index i = 0; i < kHeight; ++i) sums[j][i] += values[i] * factor;
      }
    }
    RANKFOLD_UNROLL
    for (Index j = 0; j < kWidth; ++j) {
      RANKFOLD_UNROLL
      for (Index i = 0; i < kHeight; ++i) store(out.column(j) + rows[i], sums[j][i]);
    }
  }
};

// Returns the height of the next block: at most `max_count`, and leaving either no rows or at least
// `step`.
RANKFOLD_INLINE Index choose_row_count(Index remaining_count, Index max_count,
                                       Index step = kLanes) {
  if (remaining_count <= max_count) return remaining_count;
  return remaining_count < max_count + step ? max_count - step : max_count;
}

// Processes the rows from `row` on in strips of kHeight vectors, and the remainder in shorter ones.
template <typename Lane, Index kHeight = kTileHeight>
void multiply_rows(Input x, ThinMatrix f, Output out, bool assign, Index distance, Index row = 0) {
  using Tile = MultiplyTile<Lane, kHeight>;
  const Index width = choose_tile_width(out.columns);
  const unsigned streams = Prefetcher::get_initial_streams(divide_ceil(out.columns, width));
  for (Index rows = 0; row < x.rows; row += rows) {
    rows = choose_row_count(x.rows - row, kHeight * Tile::kStep, Tile::kStep);
    if constexpr (kHeight > 1) {
      if (rows <= (kHeight - 1) * Tile::kStep) {
        multiply_rows<Lane, kHeight - 1>(x.row_range(0, row + rows), f, out, assign, distance, row);
        continue;
      }
    }
    Prefetcher prefetcher{distance, streams};
    for (Index column = 0; column < out.columns; column += width, prefetcher.streams <<= 1) {
      const ThinMatrix part{f.data + column * f.column_step, f.depth_step, f.column_step};
      dispatch_width<Tile>(std::min(width, out.columns - column), x.block(row, 0, rows, x.columns),
                           part, out.block(row, column, rows, width), assign, prefetcher);
    }
  }
}

inline void multiply(Input x, Input f, Output out, Product product) {
  const bool transposed = product == Product::assign_transposed;
  if (out.columns == 0) return;
  constexpr Index kRows = kRowBlock / (kTileHeight * kLanes) * (kTileHeight * kLanes);
  const Index max_depth =
      out.columns <= kTileWidth && x.rows > kRowBlock ? kNarrowDepthBlock : kDepthBlock;
  const Index step = x.columns == 0 ? 1 : divide_ceil(x.columns, divide_ceil(x.columns, max_depth));
  for (Index first = 0, rows = 0; first < x.rows; first += rows) {
    rows = choose_row_count(x.rows - first, kRows);
    const Output target = out.row_range(first, rows);
    for (Index depth = 0; depth == 0 || depth < x.columns; depth += step) {
      const Input part = x.block(first, depth, rows, std::min(step, x.columns - depth));
      const ThinMatrix thin = transposed ? ThinMatrix{f.column(depth), f.stride, 1}
                                         : ThinMatrix{f.data + depth, 1, f.stride};
      const bool assign = transposed && depth == 0;
      // The next block is to the right, or at the first column of the next row block.
      const bool wraps = depth + step >= x.columns && first + rows < x.stride;
      const Index distance = wraps ? rows - depth * x.stride : part.columns * x.stride;
      rows < kLanes ? multiply_rows<Scalar>(part, thin, target, assign, distance)
                    : multiply_rows<Vector>(part, thin, target, assign, distance);
    }
  }
}

template <typename Lane, Index kHeight>
struct TransposedTile {
  static constexpr Index kStep = std::is_same_v<Lane, Scalar> ? 1 : kLanes;

  // Accumulates one vector of rows, excluding the first `skipped_count`.
  template <Index kWidth>
  static RANKFOLD_INLINE void add(Input x, Input f, Index row, Index skipped_count,
                                  Prefetcher prefetcher, Lane (&sums)[kWidth][kHeight]) {
    Lane values[kHeight];
    RANKFOLD_UNROLL
    for (Index i = 0; i < kHeight; ++i) {
      values[i] = load<Lane>(x.column(i) + row);
      if constexpr (kStep > 1) {
        if (skipped_count > 0) values[i] = zero_leading_lanes(values[i], skipped_count);
      }
      if (kStep >= kCacheLine / 2) prefetcher(i, x.column(i) + row);
    }
    RANKFOLD_UNROLL
    for (Index j = 0; j < kWidth; ++j) {
      const Lane factor = load<Lane>(f.column(j) + row);
      RANKFOLD_UNROLL
      for (Index i = 0; i < kHeight; ++i) sums[j][i] += values[i] * factor;
    }
  }

  template <Index kWidth>
  static RANKFOLD_INLINE void run(Input x, Input f, Output out, Prefetcher prefetcher) {
    Lane sums[kWidth][kHeight] = {};
    Index row = 0;
    for (; row + kStep <= x.rows; row += kStep) add<kWidth>(x, f, row, 0, prefetcher, sums);
    if (row < x.rows) add<kWidth>(x, f, x.rows - kStep, row + kStep - x.rows, prefetcher, sums);
    RANKFOLD_UNROLL
    for (Index j = 0; j < kWidth; ++j) {
      RANKFOLD_UNROLL
      for (Index i = 0; i + 1 < kHeight; i += 2) {
        store(out.column(j) + i,
              load<Pair>(out.column(j) + i) + reduce_sums(sums[j][i], sums[j][i + 1]));
      }
      if (kHeight % 2 == 1) out.column(j)[kHeight - 1] += reduce_sum(sums[j][kHeight - 1]);
    }
  }
};

// Processes the columns of `x` from `first` on in full tiles; returns the first unprocessed column.
template <typename Lane, Index kHeight>
Index multiply_transposed_columns(Input x, Input f, Output out, Index first) {
  const Index width = choose_tile_width(f.columns);
  const unsigned streams = Prefetcher::get_initial_streams(divide_ceil(f.columns, width));
  // If `f` exceeds the L1 cache, each of its tiles is reused for a group of columns while cached.
  const Index group = f.columns > 2 * kTileWidth ? 4 : 1;
  while (first + kHeight <= x.columns) {
    const Index end = first + std::min(group, (x.columns - first) / kHeight) * kHeight;
    Prefetcher prefetcher{std::max(end - first, 2 * kHeight) * x.stride, streams};
    for (Index column = 0; column < f.columns; column += width, prefetcher.streams <<= 1) {
      for (Index tile = first; tile < end; tile += kHeight) {
        dispatch_width<TransposedTile<Lane, kHeight>>(
            std::min(width, f.columns - column), x.block(0, tile, x.rows, kHeight),
            f.block(0, column, f.rows, width), out.block(tile, column, kHeight, width), prefetcher);
      }
    }
    first = end;
  }
  return first;
}

template <typename Lane>
void multiply_transposed_rows(Input x, Input f, Output out, Index first, Index rows) {
  x = x.row_range(first, rows);
  f = f.row_range(first, rows);
  multiply_transposed_columns<Lane, 1>(
      x, f, out, multiply_transposed_columns<Lane, kTileHeight>(x, f, out, 0));
}

inline void multiply_transposed(Input x, Input f, Output out) {
  if (f.columns == 0) return;
  if (x.rows < kLanes) return multiply_transposed_rows<Scalar>(x, f, out, 0, x.rows);
  for (Index first = 0, rows = 0; first < x.rows; first += rows) {
    rows = choose_row_count(x.rows - first, kRowBlock);
    multiply_transposed_rows<Vector>(x, f, out, first, rows);
  }
}
