// The SIMD vector type and its basic operations.

template <typename Element, Index kCount>
struct VectorType {
  typedef Element Type  // NOLINT(modernize-use-using): GCC ignores the attribute of such an alias
      __attribute__((vector_size(kCount * sizeof(Element))));
};
using Vector = VectorType<Scalar, kLanes>::Type;
using Pair = VectorType<Scalar, 2>::Type;

// `Lane` is Vector or Scalar, so that one loop handles both full vectors and remainder rows.
template <typename Lane = Vector>
RANKFOLD_INLINE Lane load(const Scalar* source) {
  Lane value;
  std::memcpy(&value, source, sizeof value);
  return value;
}

template <typename Lane>
RANKFOLD_INLINE void store(Scalar* target, Lane value) {
  std::memcpy(target, &value, sizeof value);
}

RANKFOLD_INLINE Vector zero_leading_lanes(Vector value, Index count) {
  static constexpr Scalar kLaneIndices[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load(kLaneIndices) < static_cast<Scalar>(count) ? Vector{} : value;
}

RANKFOLD_INLINE Scalar reduce_sum(Scalar value) { return value; }

// The sums of the even lanes and of the odd ones.
template <Index kCount = kLanes, typename Lanes>
RANKFOLD_INLINE Pair reduce_to_pair(Lanes value) {
  if constexpr (kCount == 2) {
    return value;
  } else {
    typename VectorType<Scalar, kCount / 2>::Type halves[2];
    std::memcpy(halves, &value, sizeof value);
    return reduce_to_pair<kCount / 2>(halves[0] + halves[1]);
  }
}

RANKFOLD_INLINE Scalar reduce_sum(Vector value) {
  return reduce_to_pair(value)[0] + reduce_to_pair(value)[1];
}

RANKFOLD_INLINE Pair reduce_sums(Scalar a, Scalar b) { return Pair{a, b}; }

template <std::size_t... kLane>
RANKFOLD_INLINE Pair reduce_sums(Vector a, Vector b, std::index_sequence<kLane...> /*lanes*/) {
  return reduce_to_pair(Vector{(kLane % 2 == 0 ? a : b)[kLane / 2 * 2]...} +
                        Vector{(kLane % 2 == 0 ? a : b)[kLane / 2 * 2 + 1]...});
}

// Two horizontal sums, with only slightly more instructions than one.
RANKFOLD_INLINE Pair reduce_sums(Vector a, Vector b) {
  return reduce_sums(a, b, std::make_index_sequence<kLanes>());
}

template <Index kFirst, typename Lanes, std::size_t... kLane>
RANKFOLD_INLINE auto widen_lanes(Lanes value, std::index_sequence<kLane...> /*lanes*/) {
  return typename VectorType<double, sizeof...(kLane)>::Type{value[kFirst + kLane]...};
}

// `kCount` lanes from `kFirst` on, as doubles. GCC would split a vector that is wider than a
// register through memory.
template <Index kFirst, Index kCount, typename Lanes>
RANKFOLD_INLINE auto widen_lanes(Lanes value) {
  return widen_lanes<kFirst>(value, std::make_index_sequence<kCount>());
}

// Adds the lanes of `value` from `kFirst` on to those of `target`, in double precision.
template <Index kFirst = 0, typename Lanes>
RANKFOLD_INLINE void add_to_doubles(double* target, Lanes value) {
  constexpr Index kTotal = sizeof(Lanes) / sizeof(Scalar);
  constexpr Index kCount = std::min<Index>(kTotal, sizeof(Vector) / sizeof(double));
  typename VectorType<double, kCount>::Type sums;
  std::memcpy(&sums, target + kFirst, sizeof sums);
  sums += widen_lanes<kFirst, kCount>(value);
  std::memcpy(target + kFirst, &sums, sizeof sums);
  if constexpr (kFirst + kCount < kTotal) add_to_doubles<kFirst + kCount>(target, value);
}

// The address may be out of bounds: a prefetch never faults.
template <typename Value>
RANKFOLD_INLINE void prefetch(const Value* base, Index offset) {
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(base) + offset * sizeof(Value);
  __builtin_prefetch(reinterpret_cast<void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
}
