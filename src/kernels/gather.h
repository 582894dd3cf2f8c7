// Sparse contraction: sums over the stored cells of one row.

// In cells. Among the tables' misses, the hardware does not prefetch the cells' own arrays in time.
constexpr Index kStreamPrefetchDistance = 128;

// Reads kHeight vectors of the tables' columns. kTables is the number of tables, or 0 for three or
// more. The first ones' pointers are copied, so that they stay in registers.
template <Index kTables, Index kHeight>
class StripReader {
 public:
  RANKFOLD_INLINE StripReader(const Gather<Scalar>& cells, Index offset)
      : cells_(cells), offset_(offset), width_(cells.width) {
    RANKFOLD_UNROLL
    for (Index table = 0; table < kCopied; ++table) {
      tables_[table] = cells.tables[table] + offset;
      indices_[table] = cells.indices[table] + cells.first;
    }
  }

  // Sets `product` to that of the cell's rows.
  RANKFOLD_INLINE void read(Index cell, Vector (&product)[kHeight]) const {
    RANKFOLD_UNROLL
    for (Index table = 0; table < kCopied; ++table) {
      prefetch(indices_[table] + cell, kStreamPrefetchDistance);
      const Scalar* ahead = get_row(table, cell + kGatherPrefetchDistance);
      RANKFOLD_UNROLL
      for (Index i = 0; i < kHeight * kLanes; i += kCacheLine) __builtin_prefetch(ahead + i);
      multiply_row(get_row(table, cell), table == 0, product);
    }
    for (Index table = kCopied; kTables == 0 && table < cells_.table_count; ++table) {
      const auto index = static_cast<Index>(cells_.indices[table][cells_.first + cell]);
      multiply_row(cells_.tables[table] + index * width_ + offset_, false, product);
    }
  }

 private:
  static constexpr Index kCopied = kTables == 0 ? 3 : kTables;

  [[nodiscard]] RANKFOLD_INLINE const Scalar* get_row(Index table, Index cell) const {
    return tables_[table] + static_cast<Index>(indices_[table][cell]) * width_;
  }

  static RANKFOLD_INLINE void multiply_row(const Scalar* row, bool is_first,
                                           Vector (&product)[kHeight]) {
    RANKFOLD_UNROLL
    for (Index i = 0; i < kHeight; ++i)
      product[i] = is_first ? load(row + i * kLanes) : product[i] * load(row + i * kLanes);
  }

  const Gather<Scalar>& cells_;
  Index offset_;
  Index width_;
  const Scalar* tables_[kCopied];
  const int* indices_[kCopied];
};

// out[cell] += the dot product of the cell's row product with `row`.
struct GatherDot {
  template <Index kTables, Index kHeight>
  static RANKFOLD_INLINE Vector multiply(const StripReader<kTables, kHeight>& reader, Index cell,
                                         const Vector* row) {
    Vector product[kHeight] = {};
    reader.read(cell, product);
    Vector sum = product[0] * row[0];
    RANKFOLD_UNROLL
    for (Index i = 1; i < kHeight; ++i) sum += product[i] * row[i];
    return sum;
  }

  template <Index kTables, Index kHeight>
  static void run(const Gather<Scalar> cells, Index offset, double* out, const Scalar* row) {
    const StripReader<kTables, kHeight> reader(cells, offset);
    Vector strip[kHeight];
    RANKFOLD_UNROLL
    for (Index i = 0; i < kHeight; ++i) strip[i] = load(row + offset + i * kLanes);
    Index cell = 0;
    for (; cell + 2 <= cells.count; cell += 2) {
      add_to_doubles(out + cell,
                     reduce_sums(multiply(reader, cell, strip), multiply(reader, cell + 1, strip)));
    }
    if (cell < cells.count) out[cell] += reduce_sum(multiply(reader, cell, strip));
  }
};

// The most cells that are summed in the tables' precision.
constexpr Index kMaxGatherSumLength = 256;

// out += each cell's product times its coefficient.
struct GatherSum {
  template <Index kTables, Index kHeight>
  static void run(const Gather<Scalar>& cells, Index offset, double* out,
                  const double* coefficients, double scale) {
    const StripReader<kTables, kHeight> reader(cells, offset);
    for (Index first = 0; first < cells.count; first += kMaxGatherSumLength) {
      const Index end = std::min(first + kMaxGatherSumLength, cells.count);
      Vector sums[kHeight] = {};
      for (Index cell = first; cell < end; ++cell) {
        Vector product[kHeight] = {};
        reader.read(cell, product);
        prefetch(coefficients + cell, kStreamPrefetchDistance);
        const auto coefficient = static_cast<Scalar>(coefficients[cell] * scale);
        RANKFOLD_UNROLL
        for (Index i = 0; i < kHeight; ++i) sums[i] += product[i] * coefficient;
      }
      RANKFOLD_UNROLL
      for (Index i = 0; i < kHeight; ++i) add_to_doubles(out + offset + i * kLanes, sums[i]);
    }
  }
};

// Processes the tables' columns in the widest strips that fit in the registers.
template <typename Operation, Index kTables, Index kHeight = 8, typename... Operands>
void gather_strips(const Gather<Scalar>& cells, Index offset, double* out, Operands... operands) {
  for (; offset + kHeight * kLanes <= cells.width; offset += kHeight * kLanes) {
    Operation::template run<kTables, kHeight>(cells, offset, out, operands...);
  }
  if constexpr (kHeight * kLanes > kCacheLine) {
    gather_strips<Operation, kTables, kHeight - kCacheLine / kLanes>(cells, offset, out,
                                                                     operands...);
  }
}

template <typename Operation, typename... Operands>
void dispatch_gather(const Gather<Scalar>& cells, double* out, Operands... operands) {
  if (cells.table_count == 1) return gather_strips<Operation, 1>(cells, 0, out, operands...);
  if (cells.table_count == 2) return gather_strips<Operation, 2>(cells, 0, out, operands...);
  gather_strips<Operation, 0>(cells, 0, out, operands...);
}

// Rows at least this wide miss the cache, so each is read sequentially and prefetched.
constexpr Index kMinLongRowWidth = 12 * kCacheLine;

inline void dot_long_rows(const Gather<Scalar>& cells, const Scalar* row, double* out) {
  const auto get_row = [&](Index cell) {
    const int index = cells.indices[0][cells.first + std::min(cell, cells.count - 1)];
    return cells.tables[0] + static_cast<Index>(index) * cells.width;
  };
  for (Index cell = 0; cell < cells.count; ++cell) {
    const Scalar* values = get_row(cell);
    const Scalar* next = get_row(cell + 1);
    Vector sums[2 * kCacheLine / kLanes] = {};
    Index offset = 0;
    for (; offset + 2 * kCacheLine <= cells.width; offset += 2 * kCacheLine) {
      prefetch(next, offset);
      prefetch(next, offset + kCacheLine);
      RANKFOLD_UNROLL
      for (Index i = 0; i < 2 * kCacheLine; i += kLanes)
        sums[i / kLanes] += load(values + offset + i) * load(row + offset + i);
    }
    for (; offset < cells.width; offset += kLanes)
      sums[0] += load(values + offset) * load(row + offset);
    out[cell] = 0;
    for (const Vector& sum : sums) out[cell] += reduce_sum(sum);
  }
}

inline void gather_dot(const Gather<Scalar>& cells, const Scalar* row, double* out) {
  if (cells.table_count == 1 && cells.width >= kMinLongRowWidth)
    return dot_long_rows(cells, row, out);
  std::fill_n(out, cells.count, 0.0);
  dispatch_gather<GatherDot>(cells, out, row);
}

inline void gather_sum(const Gather<Scalar>& cells, const double* coefficients, double scale,
                       double* out) {
  dispatch_gather<GatherSum>(cells, out, coefficients, scale);
}
