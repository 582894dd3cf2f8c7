// Vectorized exp, log and square root, accurate to a few ULPs.

constexpr double kLog2High = 6.93147180369123816490e-01;
constexpr double kLog2Low = 1.90821492927058770002e-10;
constexpr std::uint64_t kMantissaBits = 52;

// Saturates at `Format::kMaxExponent` and its negative.
template <int kMaxTerms = 7, typename Lanes>
RANKFOLD_INLINE Lanes compute_exp(Lanes x) {
  using Number = Format<Lanes>;
  constexpr int kTerms = std::min(kMaxTerms, Number::kIsSingle ? 4 : 7);
  // Adding this leaves the nearest integer in the low bits.
  constexpr double kRoundingShift = 1.5 * static_cast<double>(1ULL << Number::kMantissaBits);
  x = clip(x, broadcast<Lanes>(Number::kMaxExponent));
  const Lanes shifted = x * 1.4426950408889634 + kRoundingShift;
  const Lanes power = shifted - kRoundingShift;
  Lanes r = x - power * kLog2High;
  if constexpr (!Number::kIsSingle) r -= power * kLog2Low;
  // Taylor series, as two independent Horner chains of `kTerms` terms.
  constexpr double kFactorials[] = {1, 2, 24, 720, 40320, 3628800, 479001600};
  const Lanes square = r * r;
  Lanes even = broadcast<Lanes>(1 / kFactorials[kTerms - 1]);
  Lanes odd = broadcast<Lanes>(1 / (kFactorials[kTerms - 1] * (2 * kTerms - 1)));
  RANKFOLD_UNROLL
  for (int term = kTerms - 2; term >= 0; --term) {
    even = even * square + 1 / kFactorials[term];
    odd = odd * square + 1 / (kFactorials[term] * (2 * term + 1));
  }
  return from_bits(to_bits(even + odd * r) + (to_bits(shifted) << Number::kMantissaBits));
}

// log(1 + x) for x in 0..1, from the series of 2 atanh(s).
template <typename Lanes>
RANKFOLD_INLINE Lanes compute_log1p(Lanes x) {
  const Lanes is_reduced = select_lanes(x > 0.4142, broadcast<Lanes>(1), Lanes{});
  const Lanes s = (x - is_reduced) / (x + 2 + is_reduced);
  const Lanes square = s * s;
  constexpr int kMaxPower = Format<Lanes>::kIsSingle ? 9 : 21;
  Lanes series = broadcast<Lanes>(1.0 / kMaxPower);
  RANKFOLD_UNROLL
  for (int odd = kMaxPower - 2; odd > 0; odd -= 2) series = series * square + 1.0 / odd;
  return 2 * s * series + is_reduced * (kLog2High + kLog2Low);
}

// Requires x to be positive and normal.
template <typename Lanes>
RANKFOLD_INLINE Lanes compute_log(Lanes x) {
  constexpr std::uint64_t kShift = Format<Lanes>::kMantissaBits;
  constexpr std::uint64_t kBias = Format<Lanes>::kBias;
  constexpr std::uint64_t kUnit = 1ULL << kShift;
  // The exponent's bits become the mantissa of `kUnit`.
  const Lanes power = from_bits(to_bits(x) >> kShift | (kBias + kShift) << kShift) -
                      static_cast<double>(kUnit + kBias);
  const Lanes mantissa = from_bits((to_bits(x) & (kUnit - 1)) | kBias << kShift);
  return compute_log1p(mantissa - 1) + power * (kLog2High + kLog2Low);
}

// log(Gamma(x + a) / Gamma(a)) to about 1e-7, by Stirling's series with arguments shifted by 4.
template <typename Lanes>
RANKFOLD_INLINE Lanes compute_log_rising_factorial(Lanes a, Lanes x) {
  const Lanes ends[2] = {a + 4, a + x + 4};
  Lanes steps[2];
  Lanes series[2];
  for (int end = 0; end < 2; ++end) {
    const Lanes t = ends[end];
    const Lanes inverse = 1 / (t * t);
    steps[end] = (t - 1) * (t - 2) * (t - 3) * (end == 0 ? a : a + x);
    series[end] = (1.0 / 12 - (1.0 / 360 - inverse / 1260) * inverse) / t;
  }
  return (a + 3.5) * compute_log(ends[1] / ends[0]) + x * (compute_log(ends[1]) - 1) + series[1] -
         series[0] - compute_log(steps[1] / steps[0]);
}

// 1 / sqrt(x) by Newton's method, initialized by halving the exponent. Two steps give five digits,
// and four give full precision. Requires x > 0.
template <int kSteps, typename Lanes>
RANKFOLD_INLINE Lanes compute_rsqrt(Lanes x) {
  constexpr bool kIsSingle = Format<Lanes>::kIsSingle;
  constexpr std::uint64_t kStart = kIsSingle ? 0x5F375A86ULL : 0x5FE6EB50C7B537A9ULL;
  constexpr int kStepCount = std::min(kSteps, kIsSingle ? 3 : 4);
  Lanes inverse = from_bits(kStart - (to_bits(x) >> 1));
  RANKFOLD_UNROLL
  for (int step = 0; step < kStepCount; ++step) inverse *= 1.5 - 0.5 * x * inverse * inverse;
  return inverse;
}

template <typename Lanes>
RANKFOLD_INLINE Lanes compute_sqrt(Lanes x) {
  return x * compute_rsqrt<4>(x);
}

// An overflow-free product of positive factors, so that a sum of logarithms takes one logarithm.
struct ExtendedRangeProduct {
  Vector mantissa;  // initially 1
  Bits exponent;

  RANKFOLD_INLINE void multiply(Vector factor) {
    const Bits bits = to_bits(mantissa * factor);
    exponent += (bits >> kMantissaBits) - 1023;
    mantissa = from_bits((bits & ((1ULL << kMantissaBits) - 1)) | 1023ULL << kMantissaBits);
  }
  [[nodiscard]] RANKFOLD_INLINE Vector log() const {
    // Adding an integer to the bit pattern of 1.5 * 2^52 adds it to the value.
    const Vector large = broadcast(0x1.8p52);
    return compute_log(mantissa) +
           (from_bits(to_bits(large) + exponent) - large) * (kLog2High + kLog2Low);
  }
};
