// Elementwise passes over an array: conversions between types, products and summary statistics.

inline void add_products(const double* a, const double* b, Index count, double* sums) {
  Index index = 0;
  for (; index + kLanes <= count; index += kLanes)
    store(sums + index, load(sums + index) + load(a + index) * load(b + index));
  for (; index < count; ++index) sums[index] += a[index] * b[index];
}

inline void convert_to_single(Input x, double scale, Panel<float> out) {
  for (Index column = 0; column < x.columns; ++column) {
    const double* source = x.column(column);
    float* target = out.column(column);
    Index row = 0;
    for (; row + kLanes <= x.rows; row += kLanes) {
      const Vector values = load(source + row) * scale;
      const HalfSingle singles = __builtin_convertvector(
          compute_abs(values) < kMinSingleMagnitude ? Vector{} : values, HalfSingle);
      std::memcpy(target + row, &singles, sizeof singles);
    }
    for (; row < x.rows; ++row) target[row] = convert_value<float>(source[row] * scale);
  }
}

inline void convert_to_double(Panel<const float> x, Output out) {
  for (Index column = 0; column < x.columns; ++column) {
    const float* source = x.column(column);
    double* target = out.column(column);
    Index row = 0;
    for (; row + kSingleLanes <= x.rows; row += kSingleLanes)
      store_single(target + row, binary32::load(source + row));
    std::copy(source + row, source + x.rows, target + row);
  }
}

inline void convert_integers(Panel<const int> x, Output out) {
  using Integers = int __attribute__((vector_size(kLanes * sizeof(int))));
  constexpr int kMissingInteger = std::numeric_limits<int>::min();
  for (Index column = 0; column < x.columns; ++column) {
    const int* source = x.column(column);
    double* target = out.column(column);
    Index row = 0;
    for (; row + kLanes <= x.rows; row += kLanes) {
      Integers integers;
      std::memcpy(&integers, source + row, sizeof integers);
      __builtin_prefetch(source + row + (column + 4 < x.columns ? 4 * x.stride : 0));
      const Vector values = __builtin_convertvector(integers, Vector);
      store(target + row, values == double{kMissingInteger} ? broadcast(kMissing) : values);
    }
    for (; row < x.rows; ++row)
      target[row] = source[row] == kMissingInteger ? kMissing : source[row];
  }
}

inline ScanSums scan_values(Input x, double scale) {
  Vector squares{};
  Vector max_magnitude{};
  Vector missing{};
  for (Index column = 0; column < x.columns; ++column) {
    for (Index row = 0; row < x.rows; row += kLanes) {
      prefetch(x.column(column) + row, 4 * x.stride);
      const Vector raw = load_partial(x.column(column) + row, std::min(kLanes, x.rows - row));
      const Vector value = select_observed(raw, raw);
      squares += (value * scale) * (value * scale);
      max_magnitude = compute_max(max_magnitude, compute_abs(value));
      missing += select_observed(raw, Vector{}, broadcast(1));
    }
  }
  ScanSums sums{reduce_sum(squares), 0, reduce_sum(missing)};
  for (Index lane = 0; lane < kLanes; ++lane)
    sums.max_magnitude = std::fmax(sums.max_magnitude, max_magnitude[lane]);
  return sums;
}
