#ifndef RANKFOLD_MODELS_RPMTF_SUBSAMPLE_H
#define RANKFOLD_MODELS_RPMTF_SUBSAMPLE_H

// A component whose gain exceeds its penalty is also detectable in a subsample of a large table.
// The rank search therefore runs on subsamples of the records and variables, and the others are
// scored against its result.

#include "models/rpmtf/search.h"

namespace rankfold::rpmtf {

// How the model was obtained before its final sweeps on the whole table.
enum class InitialFitMethod {
  full,                // a rank search that ended on the whole table
  subsampled,          // a rank search that ended on a subsample
  piecewise_constant,  // a rank search, of either size, with the noise bounds of noise-free data
  given_scores,        // no search: the variables were fitted to given scores
  warm_start,          // no search: a previous mixture of the same data was resumed
};

struct InitialFit {
  Mixture model;
  InitialFitMethod method;
};

// Parameters with no components, and every centre at its variable's median.
Parameters create_rank_zero_parameters(const Table& table, const arma::vec& min_noise);

// The resulting model covers all records and variables of `table`.
InitialFit search_on_subsamples(const Table& table, const arma::vec& min_noise,
                                const SearchTask& task, const SearchOptions& options);

}  // namespace rankfold::rpmtf

#endif
