// Four-way unrolled vectors. A long dependency chain, such as a logarithm or a small factorization,
// is latency-bound on a single vector. Code that is templated on `Lanes` accepts both Vector and
// Wide.

using Bits = VectorType<std::uint64_t, kLanes>::Type;

constexpr double kMissing = std::numeric_limits<double>::quiet_NaN();

template <typename Lanes = Vector>
RANKFOLD_INLINE Lanes load_partial(const double* source, Index count, double padding = 0) {
  if (count == kLanes) return load<Lanes>(source);
  Lanes value{};
  RANKFOLD_UNROLL
  for (Index lane = 0; lane < kLanes; ++lane) value[lane] = lane < count ? source[lane] : padding;
  return value;
}

RANKFOLD_INLINE void store_partial(double* target, Index count, Vector value) {
  if (count == kLanes) {
    store(target, value);
    return;
  }
  RANKFOLD_UNROLL
  for (Index lane = 0; lane < kLanes; ++lane) {
    if (lane < count) target[lane] = value[lane];
  }
}

RANKFOLD_INLINE Bits to_bits(Vector value) { return reinterpret_cast<Bits>(value); }
RANKFOLD_INLINE Vector from_bits(Bits bits) { return reinterpret_cast<Vector>(bits); }
RANKFOLD_INLINE Vector compute_max(Vector a, Vector b) { return a > b ? a : b; }
RANKFOLD_INLINE Vector compute_min(Vector a, Vector b) { return a < b ? a : b; }
template <typename Mask>
RANKFOLD_INLINE Vector select_lanes(Mask mask, Vector a, Vector b) {
  return mask ? a : b;
}

template <typename Part>
struct Unrolled {
  Part a, b, c, d;
};
using Wide = Unrolled<Vector>;
template <typename Part>
using Element = std::decay_t<decltype(std::declval<Part>()[0])>;
// A scalar operand, which is converted to `Element`.
template <typename Part>
using Operand = std::conditional_t<std::is_integral_v<Element<Part>>, std::uint64_t, double>;

template <typename Part>
RANKFOLD_INLINE Unrolled<Part> make_unrolled(Part a, Part b, Part c, Part d) {
  return {a, b, c, d};
}

#ifndef RANKFOLD_WIDE_OPERATOR
#define RANKFOLD_WIDE_OPERATOR(op)                                                     \
  template <typename Part>                                                             \
  RANKFOLD_INLINE auto operator op(const Unrolled<Part>& x, const Unrolled<Part>& y) { \
    return make_unrolled(x.a op y.a, x.b op y.b, x.c op y.c, x.d op y.d);              \
  }                                                                                    \
  template <typename Part>                                                             \
  RANKFOLD_INLINE auto operator op(const Unrolled<Part>& x, Operand<Part> scalar) {    \
    const auto y = static_cast<Element<Part>>(scalar);                                 \
    return make_unrolled(x.a op y, x.b op y, x.c op y, x.d op y);                      \
  }                                                                                    \
  template <typename Part>                                                             \
  RANKFOLD_INLINE auto operator op(Operand<Part> scalar, const Unrolled<Part>& y) {    \
    const auto x = static_cast<Element<Part>>(scalar);                                 \
    return make_unrolled(x op y.a, x op y.b, x op y.c, x op y.d);                      \
  }
#endif
RANKFOLD_WIDE_OPERATOR(+)
RANKFOLD_WIDE_OPERATOR(-)
RANKFOLD_WIDE_OPERATOR(*)
RANKFOLD_WIDE_OPERATOR(/)
RANKFOLD_WIDE_OPERATOR(&)
RANKFOLD_WIDE_OPERATOR(|)
RANKFOLD_WIDE_OPERATOR(<<)
RANKFOLD_WIDE_OPERATOR(>>)
RANKFOLD_WIDE_OPERATOR(<)
RANKFOLD_WIDE_OPERATOR(>)
RANKFOLD_WIDE_OPERATOR(<=)
RANKFOLD_WIDE_OPERATOR(==)

template <typename Part>
RANKFOLD_INLINE Unrolled<Part> operator-(const Unrolled<Part>& x) {
  return {-x.a, -x.b, -x.c, -x.d};
}
template <typename Part, typename Other>
RANKFOLD_INLINE void operator+=(Unrolled<Part>& x, const Other& y) {
  x = x + y;
}
template <typename Part>
RANKFOLD_INLINE void operator-=(Unrolled<Part>& x, const Unrolled<Part>& y) {
  x = x - y;
}
template <typename Part>
RANKFOLD_INLINE void operator*=(Unrolled<Part>& x, const Unrolled<Part>& y) {
  x = x * y;
}

template <typename Mask, typename Part>
RANKFOLD_INLINE Unrolled<Part> select_lanes(const Unrolled<Mask>& mask, const Unrolled<Part>& x,
                                            const Unrolled<Part>& y) {
  return {mask.a ? x.a : y.a, mask.b ? x.b : y.b, mask.c ? x.c : y.c, mask.d ? x.d : y.d};
}
template <typename Part>
RANKFOLD_INLINE Unrolled<Part> compute_max(const Unrolled<Part>& x, const Unrolled<Part>& y) {
  return {x.a > y.a ? x.a : y.a, x.b > y.b ? x.b : y.b, x.c > y.c ? x.c : y.c,
          x.d > y.d ? x.d : y.d};
}
template <typename Part>
RANKFOLD_INLINE Unrolled<Part> compute_min(const Unrolled<Part>& x, const Unrolled<Part>& y) {
  return {x.a < y.a ? x.a : y.a, x.b < y.b ? x.b : y.b, x.c < y.c ? x.c : y.c,
          x.d < y.d ? x.d : y.d};
}
RANKFOLD_INLINE Unrolled<Bits> to_bits(const Wide& x) {
  return {to_bits(x.a), to_bits(x.b), to_bits(x.c), to_bits(x.d)};
}
RANKFOLD_INLINE Wide from_bits(const Unrolled<Bits>& x) {
  return {from_bits(x.a), from_bits(x.b), from_bits(x.c), from_bits(x.d)};
}
// The elementwise sum of the four vectors.
RANKFOLD_INLINE Vector sum_parts(const Wide& x) { return (x.a + x.b) + (x.c + x.d); }
RANKFOLD_INLINE Vector sum_parts(Vector x) { return x; }

// A Wide value is always full; remainder rows use Vector.
template <>
RANKFOLD_INLINE Wide load_partial<Wide>(const double* source, [[maybe_unused]] Index count,
                                        [[maybe_unused]] double padding) {
  return {load(source), load(source + kLanes), load(source + 2 * kLanes),
          load(source + 3 * kLanes)};
}
RANKFOLD_INLINE void store_partial(double* target, Index /*count*/, const Wide& x) {
  store(target, x.a);
  store(target + kLanes, x.b);
  store(target + 2 * kLanes, x.c);
  store(target + 3 * kLanes, x.d);
}

template <typename Lanes>
inline constexpr Index kLanesOf = sizeof(Lanes) / sizeof(double);

template <typename Lanes = Vector>
RANKFOLD_INLINE Lanes broadcast(double value) {
  return value - Lanes{};
}

template <typename Lanes>
RANKFOLD_INLINE void add_partial(double* target, Index count, Lanes value) {
  store_partial(target, count, load_partial<Lanes>(target, count) + value);
}
template <typename Lanes>
RANKFOLD_INLINE Lanes compute_abs(Lanes value) {
  return from_bits(to_bits(value) & (~0ULL >> 1));
}
template <typename Lanes>
RANKFOLD_INLINE Lanes clip(Lanes value, Lanes bound) {
  return compute_min(compute_max(value, -bound), bound);
}

// `present` in the lanes where x is a number, `absent` where it is NaN.
template <typename Lanes>
RANKFOLD_INLINE Lanes select_observed(Lanes x, Lanes present, Lanes absent = Lanes{}) {
  return select_lanes(x == x, present, absent);  // NOLINT(misc-redundant-expression)
}
