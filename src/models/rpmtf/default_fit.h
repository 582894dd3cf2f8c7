#ifndef RANKFOLD_MODELS_RPMTF_DEFAULT_FIT_H
#define RANKFOLD_MODELS_RPMTF_DEFAULT_FIT_H

// Entry point of the default model: fits the mixture to a matrix, and extracts its low-rank part
// and its outliers.

#include <optional>

#include "models/rpmtf/low_rank.h"
#include "models/rpmtf/outliers.h"
#include "models/rpmtf/standardization.h"
#include "models/rpmtf/subsample.h"

namespace rankfold::rpmtf {

// The part of a mixture that a saved fit stores.
struct StoredMixture {
  Standardization standardization;  // only `centres` and `scales`
  Parameters parameters;            // with point estimates for both factors
  arma::mat loading_covariance;     // the variables' mean posterior covariance
};

struct MixtureOptions {
  Index record_mode = 0;
  std::optional<Index> max_rank;          // maximum rank of the low-rank part
  std::optional<arma::mat> scores;        // initial scores, which replace the rank search
  std::optional<StoredMixture> previous;  // the mixture that `scores` come from, if any
  std::optional<std::uint64_t> seed;      // empty for the deterministic start
  StoppingRule stopping;
  SearchOptions search;
};

struct MixtureFit {
  Standardization standardization;
  Parameters parameters;
  OutlierSummary outlier_summary;
  LowRank low_rank = {};
  std::vector<double> trace = {};
  Status status = Status::max_iter;
  double elbo = 0;
  InitialFitMethod method = InitialFitMethod::full;
};

MixtureFit fit_mixture(const DenseCells& data, const MixtureOptions& options);

// Fits new records or new variables, as `role` says, with the other factor of `stored` fixed. The
// records of `data` are in `record_mode`. The result has no low-rank part, trace or method.
MixtureFit fit_new_slices(const DenseCells& data, Index record_mode, Role role,
                          StoredMixture stored, const SearchOptions& options = {});

}  // namespace rankfold::rpmtf

#endif
