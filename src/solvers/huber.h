#ifndef RANKFOLD_SOLVERS_HUBER_H
#define RANKFOLD_SOLVERS_HUBER_H

#include <algorithm>

#include "kernels/kernels.h"

namespace rankfold {

// Huber smoothing: the absolute loss is quadratic within `width`, which tracks the median absolute
// residual. `width` never increases, so neither does the smoothed objective.
struct HuberSmoothing {
  double width = 1;
  double min_width = 1e-9;
  bool anneal = false;  // decrease to `min_width` regardless of the residuals

  // Estimates the median absolute residual, assuming that those within `width` are uniform. It
  // needs only a pass's sums, not a sort, and at its fixed point half of the cells are within
  // `width`.
  static double estimate_median(const CellSums& sums, double observed_count) {
    return sums.residual_sum * observed_count / (sums.count * sums.count);
  }

  void update_width(const CellSums& sums, double observed_count) {
    if (anneal) {
      width = std::max(min_width, width / 4);
      return;
    }
    if (sums.count > 0)
      width = std::clamp(estimate_median(sums, observed_count), std::min(min_width, width), width);
  }

  // Iterates `update_width` from an overestimate. `measure(width)` returns the sums of a pass.
  template <typename Measure>
  void initialize_width(double observed_count, const Measure& measure) {
    for (int round = 0; round < 12; ++round) {
      const double previous_width = width;
      update_width(measure(width), observed_count);
      if (width > 0.9 * previous_width) return;
    }
  }
};

}  // namespace rankfold

#endif
