#ifndef RANKFOLD_MODELS_RPMTF_SEARCH_H
#define RANKFOLD_MODELS_RPMTF_SEARCH_H

// Selects the mixture's rank by forward selection and backward elimination on the penalized ELBO.

#include <cstdint>

#include "models/rpmtf/mixture.h"
#include "models/rpmtf/search_options.h"

namespace rankfold::rpmtf {

// The inputs of one search, besides the data.
struct SearchTask {
  Index max_rank = 0;
  std::optional<std::uint64_t> seed;  // empty for the deterministic start
  // In standardized units. At rank 0, a variable that is mostly one value can be fitted at that
  // value, with its other cells flagged. That is right for a moving object, but not for a
  // piecewise-constant background. If this is above 0, a second search therefore starts with it as
  // the lower bound of the noise.
  double initial_min_noise = 0;
};

// Returns whether the search stalled at a low rank on a plateau of singular values: many equal
// components, each too weak to enter with so little data.
bool search_rank(Mixture& model, const SearchTask& task, const SearchOptions& options);
// Drops the components that have vanished, and the smallest ones beyond `max_rank`.
void drop_excess_components(Mixture& model, Index max_rank, const SearchOptions& options);

}  // namespace rankfold::rpmtf

#endif
