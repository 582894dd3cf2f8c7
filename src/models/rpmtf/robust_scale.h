#ifndef RANKFOLD_MODELS_RPMTF_ROBUST_SCALE_H
#define RANKFOLD_MODELS_RPMTF_ROBUST_SCALE_H

#include "tensor/dense.h"

namespace rankfold {

struct RobustScale {
  double centre = 0;  // the median
  double range = 0;   // approximate maximum distance of an inlier from `centre`
  double scale = 0;   // the median absolute deviation, after removing column and row medians
};

// Robust location and scale of a matrix. NaN cells are ignored.
RobustScale estimate_robust_scale(arma::mat x);

// The lower and the upper median, which are equal for an odd count. Reorders the range.
std::pair<double, double> find_middle_values(double* first, double* last);

// The quantile `fraction` of the absolute values of each slice of `mode`, ignoring NaN cells; 0 for
// a slice without other cells.
arma::vec compute_absolute_quantiles(Input x, Index mode, double fraction);

// Writes to `out` each cell's absolute residual divided by a robust scale: the maximum of its row's
// median, its column's median, the whole matrix's median and `floor`. Missing cells give NaN.
void compute_scaled_residuals(const DenseCells& data, const Factors& factors, double floor,
                              double* out);

}  // namespace rankfold

#endif
