// Single precision, for the elementwise losses of large blocks. Values are converted as they are
// loaded and stored, and sums stay in double precision.

using Single = binary32::Vector;
using SingleBits = VectorType<std::uint32_t, kSingleLanes>::Type;
using SingleWide = Unrolled<Single>;
using HalfSingle = VectorType<float, kLanes>::Type;

template <>
inline constexpr Index kLanesOf<SingleWide> = 8 * kLanes;

// The IEEE 754 format of `Lanes`.
template <typename Lanes>
struct Format {
  static constexpr bool kIsSingle = std::is_same_v<Lanes, SingleWide>;
  static constexpr std::uint64_t kMantissaBits = kIsSingle ? 23 : 52;
  static constexpr std::uint64_t kBias = kIsSingle ? 127 : 1023;
  static constexpr double kMaxExponent = kIsSingle ? 60 : 700;  // of exp()
};

template <std::size_t... kLane>
RANKFOLD_INLINE Single join_halves(HalfSingle low, HalfSingle high,
                                   std::index_sequence<kLane...> /*lanes*/) {
  return Single{low[kLane]..., high[kLane]...};
}

RANKFOLD_INLINE Single load_single(const double* source) {
  return join_halves(__builtin_convertvector(load(source), HalfSingle),
                     __builtin_convertvector(load(source + kLanes), HalfSingle),
                     std::make_index_sequence<kLanes>());
}

RANKFOLD_INLINE void store_single(double* target, Single value) {
  store(target, binary32::widen_lanes<0, kLanes>(value));
  store(target + kLanes, binary32::widen_lanes<kLanes, kLanes>(value));
}

template <>
RANKFOLD_INLINE SingleWide load_partial<SingleWide>(const double* source, Index count,
                                                    double padding) {
  double buffer[kLanesOf<SingleWide>];
  if (count < kLanesOf<SingleWide>) {
    RANKFOLD_UNROLL
    for (Index first = 0; first < kLanesOf<SingleWide>; first += kLanes)
      store(buffer + first, broadcast(padding));
    std::copy_n(source, count, buffer);
    source = buffer;
  }
  return {load_single(source), load_single(source + 2 * kLanes), load_single(source + 4 * kLanes),
          load_single(source + 6 * kLanes)};
}

RANKFOLD_INLINE void store_partial(double* target, Index count, const SingleWide& x) {
  double buffer[kLanesOf<SingleWide>];
  double* values = count < kLanesOf<SingleWide> ? buffer : target;
  store_single(values, x.a);
  store_single(values + 2 * kLanes, x.b);
  store_single(values + 4 * kLanes, x.c);
  store_single(values + 6 * kLanes, x.d);
  if (count < kLanesOf<SingleWide>) std::copy_n(buffer, count, target);
}

// The sums in `target` keep their precision.
RANKFOLD_INLINE void add_partial(double* target, Index count, const SingleWide& x) {
  double values[kLanesOf<SingleWide>];
  store_partial(values, kLanesOf<SingleWide>, x);
  for (Index first = 0; first < count; first += kLanes)
    add_partial(target + first, std::min(kLanes, count - first), load(values + first));
}

RANKFOLD_INLINE Vector sum_parts(const SingleWide& x) {
  double values[2 * kLanes];
  store_single(values, (x.a + x.b) + (x.c + x.d));
  return load(values) + load(values + kLanes);
}

RANKFOLD_INLINE Unrolled<SingleBits> to_bits(const SingleWide& x) {
  return {reinterpret_cast<SingleBits>(x.a), reinterpret_cast<SingleBits>(x.b),
          reinterpret_cast<SingleBits>(x.c), reinterpret_cast<SingleBits>(x.d)};
}

RANKFOLD_INLINE SingleWide from_bits(const Unrolled<SingleBits>& x) {
  return {reinterpret_cast<Single>(x.a), reinterpret_cast<Single>(x.b),
          reinterpret_cast<Single>(x.c), reinterpret_cast<Single>(x.d)};
}

RANKFOLD_INLINE SingleWide compute_abs(const SingleWide& x) {
  return from_bits(to_bits(x) & (~0U >> 1));
}
