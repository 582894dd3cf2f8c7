// A normal variable that is observed only to lie in an interval, as in probit and tobit models.

constexpr double kRootTwoPi = 2.5066282746310002;

template <std::size_t kCount, typename Lanes>
RANKFOLD_INLINE Lanes evaluate_polynomial(const double (&coefficients)[kCount], Lanes x) {
  Lanes sum = broadcast<Lanes>(coefficients[kCount - 1]);
  RANKFOLD_UNROLL
  for (std::size_t power = kCount - 1; power > 0; --power) sum = sum * x + coefficients[power - 1];
  return sum;
}

// Mills' ratio Q(t) / phi(t) for t >= 0, to a relative 3e-12, or 5e-8 in single precision. The
// polynomials are least-squares fits to (t + 4) times the ratio, at the Chebyshev nodes of
// (t - 4) / (t + 4).
template <typename Lanes>
RANKFOLD_INLINE Lanes compute_mills_ratio(Lanes t) {
  constexpr double kCoefficients[] = {
      1.8932190633045798e+00,  -1.5237709107998438e+00, 9.7040955541739726e-01,
      -4.6754096435261416e-01, 1.5139174971942909e-01,  -1.8900427067862133e-02,
      -8.7221853559434955e-03, 4.0876782650270602e-03,  3.3376858330195987e-04,
      -5.7858882318857069e-04, -3.6346343321424874e-06, 8.6634652727412645e-05,
      1.7240727071749704e-07,  -1.3048005021356280e-05, -2.1481634362560912e-07,
      1.3515063402549567e-06};
  constexpr double kSingleCoefficients[] = {1.893219055, -1.523770314, 0.970409961,  -0.467553127,
                                            0.151388556, -0.018830372, -0.008713461, 0.003919832,
                                            0.000324171, -0.000394344};
  const Lanes inverse = 1 / (t + 4);
  const Lanes u = (t - 4) * inverse;
  return inverse * (Format<Lanes>::kIsSingle ? evaluate_polynomial(kSingleCoefficients, u)
                                             : evaluate_polynomial(kCoefficients, u));
}

template <typename Lanes>
struct TruncatedNormal {
  Lanes loss;  // log(`scale` / (sqrt(2 pi) P)), for the interval's probability P
  Lanes mean;
  Lanes mean_square;
};

// A standard normal that is truncated to [lower, upper]. Densities are relative to the largest one
// in the interval, so nothing underflows in the tails.
template <typename Lanes>
RANKFOLD_INLINE TruncatedNormal<Lanes> compute_truncated_normal(Lanes lower, Lanes upper,
                                                                Lanes scale) {
  constexpr bool kIsSingle = Format<Lanes>::kIsSingle;
  if constexpr (kIsSingle) {
    lower = clip(lower, broadcast<Lanes>(1e4));
    upper = clip(upper, broadcast<Lanes>(1e4));
  }
  // Reflected, so that b >= |a|.
  const auto is_reflected = lower + upper < 0;
  const Lanes a = select_lanes(is_reflected, -upper, lower);
  const Lanes b = select_lanes(is_reflected, -lower, upper);
  const Lanes mode = compute_max(a, Lanes{});
  // The floor keeps later products from being subnormal, which would be ten times as slow.
  const Lanes min_exponent = broadcast<Lanes>(kIsSingle ? -40 : -300);
  const Lanes density_a = compute_exp(compute_max(0.5 * (mode - a) * (mode + a), min_exponent));
  const Lanes density_b = compute_exp(compute_max(0.5 * (mode - b) * (mode + b), min_exponent));
  const Lanes tail_a = density_a * compute_mills_ratio(compute_abs(a));
  const Lanes mass = compute_max(
      select_lanes(a < 0, kRootTwoPi - tail_a, tail_a) - density_b * compute_mills_ratio(b),
      broadcast<Lanes>(kIsSingle ? 1e-15 : 1e-150));
  const Lanes inverse = 1 / mass;
  const Lanes mean = (density_a - density_b) * inverse;
  return {compute_log(scale * inverse) + 0.5 * mode * mode, select_lanes(is_reflected, -mean, mean),
          1 + (a * density_a - b * density_b) * inverse};
}
