#ifndef RANKFOLD_MODELS_CP_FIT_H
#define RANKFOLD_MODELS_CP_FIT_H

// The CP decomposition by alternating least squares, on data scaled to unit norm.

#include <cstdint>

#include "models/cp/options.h"

namespace rankfold {

enum class StartKind {
  supplied,
  random,
  damped,  // random, followed by a few sweeps with a decaying proximal term
  greedy,  // rank-one terms are added one at a time, each fitted to the residuals
};

struct CpStart {
  StartKind kind = StartKind::supplied;
  Factors factors = {};
  std::uint64_t seed = 0;
};

// Runs each start until it stops. The results do not depend on how starts are grouped into calls.
std::vector<CpResult> fit_cp(const Cells& data, const std::vector<CpStart>& starts,
                             const CpOptions& options);

// Resamples, with replacement, of the levels of `mode`.
struct Resamples {
  Index mode = 0;
  arma::mat counts;   // of each level, with a column for each resample
  arma::vec squares;  // each level's sum of squares
};

// Fits each resample, starting from the full-data `factors`. See `ResampledCells` for the row
// scaling.
std::vector<CpResult> refit_cp(const Cells& data, const Factors& factors,
                               const Resamples& resamples, const CpOptions& options);

}  // namespace rankfold

#endif
