#ifndef RANKFOLD_MODELS_RPMTF_OUTLIERS_H
#define RANKFOLD_MODELS_RPMTF_OUTLIERS_H

#include "models/rpmtf/mixture.h"

namespace rankfold::rpmtf {

// The Bayes threshold if a false positive costs twice as much as a false negative.
constexpr double kFlagProbability = 2.0 / 3;

// A mixture's outlier flags for cells, and its losses for records.
struct OutlierSummary {
  std::vector<Index> flagged_cells;  // 0-based linear indices into the data
  // Each record's Student's t loss, summed over its leave-one-out residuals in standard deviations.
  // It is about quadratic for small residuals and logarithmic for large ones, so no cell dominates.
  arma::vec record_losses;
};

// Also updates the weights of `model`. `transposed` says whether its table is the data's transpose.
OutlierSummary flag_outliers(Mixture& model, bool transposed);

}  // namespace rankfold::rpmtf

#endif
