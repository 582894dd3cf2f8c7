#include "solvers/rotation.h"

#include <cmath>

#include "support/monitor.h"

namespace rankfold {
namespace {

constexpr int kMaxRotationSweepCount = 40;
constexpr double kMinRotationGain = 1e-6;

struct PlaneRotation {
  double angle = 0;
  double gain = 0;
};

PlaneRotation find_best_rotation(const double* a, const double* b,
                                 const std::vector<Index>& group_sizes) {
  double cosine_term = 0;
  double sine_term = 0;
  for (const Index size : group_sizes) {
    double difference = 0;
    double cross_term = 0;
    for (const double* end = a + size; a != end; ++a, ++b) {
      difference += *a * *a - *b * *b;
      cross_term += 2 * *a * *b;
    }
    cosine_term += difference * difference - cross_term * cross_term;
    sine_term += 2 * difference * cross_term;
  }
  return {std::atan2(sine_term, cosine_term) / 4,
          (std::hypot(sine_term, cosine_term) - cosine_term) / 4};
}

void rotate_columns(arma::mat& x, Index a, Index b, double angle) {
  const arma::vec first = x.col(a);
  x.col(a) = std::cos(angle) * first + std::sin(angle) * x.col(b);
  x.col(b) = std::cos(angle) * x.col(b) - std::sin(angle) * first;
}

}  // namespace

arma::mat compute_group_quartimax_rotation(arma::mat rows, const std::vector<Index>& group_sizes) {
  arma::mat rotation = arma::eye(rows.n_cols, rows.n_cols);
  if (rows.is_empty()) return rotation;
  const double column_energy = arma::accu(arma::square(rows)) / static_cast<double>(rows.n_cols);
  const double min_gain =
      kMinRotationGain * column_energy * column_energy / static_cast<double>(group_sizes.size());
  bool has_rotated = true;
  for (int sweep = 0; has_rotated && sweep < kMaxRotationSweepCount; ++sweep) {
    has_rotated = false;
    for (Index a = 0; a < rows.n_cols; ++a) {
      check_interrupt();
      for (Index b = a + 1; b < rows.n_cols; ++b) {
        const PlaneRotation plane = find_best_rotation(rows.colptr(a), rows.colptr(b), group_sizes);
        if (!(plane.gain > min_gain)) continue;
        rotate_columns(rows, a, b, plane.angle);
        rotate_columns(rotation, a, b, plane.angle);
        has_rotated = true;
      }
    }
  }
  return rotation;
}

}  // namespace rankfold
