#ifndef RANKFOLD_MODELS_GMMM_LEVELS_H
#define RANKFOLD_MODELS_GMMM_LEVELS_H

// Summary statistics of one level of a block's last mode. Its values are contiguous in memory, in
// both dense and sparse blocks.

#include "support/armadillo.h"

namespace rankfold::gmmm {

struct LevelSummary {
  double observed_count = 0;
  double min = 0;
  double max = 0;
  bool is_integer = true;
  double zero_count = 0;
  double majority_count = 0;  // the frequency of the majority value, if one exceeds half
  double grid_step = 0;       // the minimum spacing, if a few distinct values repeat
  double mean = 0;
  double deviation = 0;  // the root mean square about the mean
  // The mean and the deviation after winsorizing gross outliers.
  double robust_center = 0;
  double robust_scale = 0;
};

// `ordinary` skips the expensive statistics, and returns the ordinary moments as the robust ones.
enum class Moments { ordinary, robust };

// NaN is missing, and `absent_zeros` further zeros are not stored. Overwrites `values`.
LevelSummary summarize_level(arma::vec& values, double absent_zeros, Moments moments);

// The distinct values, ascending, and their counts, as two columns. A level without any has a 0.
arma::mat tabulate_level(const arma::vec& values, double absent_zeros);

}  // namespace rankfold::gmmm

#endif
