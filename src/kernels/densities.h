// The densities of the mixture's two classes, for vectors and for scalars. Included inside a
// namespace, since each instruction set needs its own copy.

// Inlier noise is Student's t, since real noise has heavier tails than a Gaussian. With far fewer
// degrees of freedom, the inlier component of a small table would absorb the outliers.
constexpr double kDegreesOfFreedom = 15;
constexpr double kStudentPeakDensity = 0.3923531628400783;
constexpr double kCauchyPeakDensity = 0.3183098861837907;
// The outlier density is a Cauchy whose peak is reduced by this fraction, since outliers rarely
// have central values.
constexpr double kCauchyPeakReduction = 0.9;

// The standard t density at 0 divided by that at t, where `square` is t^2.
template <typename Lanes>
inline Lanes compute_student_decay(Lanes square) {
  Lanes decay = 1 + (square < 1e24 ? square : 1e24 - Lanes{}) * (1 / kDegreesOfFreedom);
  static_assert(kDegreesOfFreedom + 1 == 16);
  decay *= decay;
  decay *= decay;
  return decay * decay;
}

// The density of an outlier x of unit scale, where `cauchy_weight` is 1 / (1 + x^2).
template <typename Lanes>
inline Lanes compute_outlier_density(Lanes cauchy_weight) {
  return kCauchyPeakDensity * cauchy_weight *
         (1 + kCauchyPeakReduction - 2 * kCauchyPeakReduction * cauchy_weight);
}
