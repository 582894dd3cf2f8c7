#ifndef RANKFOLD_MODELS_RPMTF_PROPOSAL_H
#define RANKFOLD_MODELS_RPMTF_PROPOSAL_H

// Proposals for the rank search: a mixture with components appended or removed.

#include "models/rpmtf/mixture.h"
#include "solvers/subspace.h"

namespace rankfold::rpmtf {

// Leave-one-out residuals, in standard deviations.
struct LooResiduals {
  arma::mat all;
  arma::mat inlier;  // multiplied by the posterior probability of being an inlier
};

LooResiduals compute_loo_residuals(Mixture& model);

// The truncated SVD of the clipped residuals.
struct ResidualSpectrum {
  SingularTriplets svd;  // the left vectors index the records
  arma::vec gains;       // each component's expected ELBO gain, if the remainder is Gaussian noise
  arma::vec variances;   // of each variable's clipped residuals
  Index plateau_size =
      0;  // number of singular values above the noise edge and close to the largest
};

// Without a `seed`, the initial subspace depends only on the data's values, not on the order of its
// rows and columns.
ResidualSpectrum compute_residual_spectrum(const Mixture& model, arma::mat residuals,
                                           double clip_limit, Index count,
                                           std::optional<std::uint64_t> seed);

// Adds the first `count` components of `spectrum` to a copy of `model`. The weights are unchanged.
Mixture append_components(const Mixture& model, const ResidualSpectrum& spectrum, Index count);

// The SVD of the centred components, in units of the noise, in decreasing order.
SingularTriplets compute_principal_components(const Mixture& model);
// Retains the first `count` of `components`, which come from `compute_principal_components`.
Mixture truncate_components(const Mixture& model, const SingularTriplets& components, Index count);

}  // namespace rankfold::rpmtf

#endif
