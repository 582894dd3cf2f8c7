#ifndef RANKFOLD_TENSOR_TOP_K_H
#define RANKFOLD_TENSOR_TOP_K_H

#include "kernels/kernels.h"

namespace rankfold {

// For each row of `values`, fills a column of `out` with the 1-based column indices of its largest
// values, in stable descending order. NaN is skipped, and unused entries are 0.
void find_top_k_in_rows(Input values, Panel<int> out);

}  // namespace rankfold

#endif
