#ifndef RANKFOLD_MODELS_RPMTF_ADMM_H
#define RANKFOLD_MODELS_RPMTF_ADMM_H

// Initializes the Laplace model by ADMM on |D - L| + penalty(L), with a step size that decreases at
// each iteration. All cells have equal weight, so an iteration costs two thin products, whereas an
// IRLS sweep needs a Gram matrix per row. The penalty's proximal operator sets small singular
// values to zero, which selects the rank.

#include <cstdint>
#include <optional>

#include "solvers/subspace.h"
#include "tensor/dense.h"

namespace rankfold {

struct AdmmOptions {
  std::optional<Index> max_rank;  // empty for no limit
  double penalty_weight = 1;      // of 1.5 * sum(singular values^(2/3))
  double centre = 0;              // median of the data
  double range = 1;               // approximate maximum distance of an inlier from `centre`
  double observed_count = 1;
  std::uint64_t seed = 0;
};

SingularTriplets decompose_by_admm(const DenseCells& data, const AdmmOptions& options);

}  // namespace rankfold

#endif
