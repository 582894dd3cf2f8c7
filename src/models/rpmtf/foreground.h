#ifndef RANKFOLD_MODELS_RPMTF_FOREGROUND_H
#define RANKFOLD_MODELS_RPMTF_FOREGROUND_H

// Classifies a video's pixels under an Ising prior, by mean field. A pixel's prior log odds of
// being an outlier are linear in the number of outliers among its eight neighbours. The two
// coefficients maximize the pseudo-likelihood of the video itself.

#include "models/rpmtf/default_fit.h"

namespace rankfold::rpmtf {

struct FrameShape {
  Index height = 0;
  Index width = 0;
  Index channel_count = 1;
};

// `frames` has a column for each record of `mixture`. Sets each cell of `flags` to its pixel's
// class, or to `missing_flag` if the cell is missing.
void flag_foreground(const DenseCells& frames, const FrameShape& shape,
                     const StoredMixture& mixture, int missing_flag, int* flags);

}  // namespace rankfold::rpmtf

#endif
