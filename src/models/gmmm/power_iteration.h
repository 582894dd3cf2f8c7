#ifndef RANKFOLD_MODELS_GMMM_POWER_ITERATION_H
#define RANKFOLD_MODELS_GMMM_POWER_ITERATION_H

#include <map>

#include "models/gmmm/equations.h"
#include "solvers/subspace.h"

namespace rankfold::gmmm {

// A component confined to a few samples can be absorbed as their outliers or as their noise
// variance. The homoscedastic weighting exposes it.
enum class ResidualWeighting {
  fitted,         // the weights of the fitted noise model
  homoscedastic,  // equal noise in all samples; only extreme outliers are downweighted
};

// Fits rank-one terms to the residuals of some blocks, by power iteration. The residuals are
// whitened to unit variance under a correct model, so one threshold applies to every family.
class ResidualPowerIteration {
 public:
  ResidualPowerIteration(const Problem& problem, const State& state,
                         const std::vector<Index>& blocks, Index count, ResidualWeighting weighting,
                         Random& random);

  // Fixes the columns of `mode` for the terms where `known` is nonzero.
  void fix_columns(Index mode, const arma::mat& columns, const arma::uvec& known);
  // Stores the residuals, so that repeated updates are faster.
  void cache_residuals();
  void update_mode(Index mode, bool orthogonal);
  // Updates every mode but one, which may be kNoColumn.
  void update_modes_except(Index skipped_mode);

  // Blocks by terms, in noise standard deviations.
  [[nodiscard]] const arma::mat& strengths() const { return strengths_; }
  // The columns of `mode` on the model's scale, with a mean square of 1. Zero if none of the blocks
  // has that mode.
  [[nodiscard]] arma::mat compute_columns(Index mode) const;
  // The weights for those columns in block `blocks[index]`.
  [[nodiscard]] arma::rowvec compute_weights(Index index) const;

 private:
  struct ModeFactor {
    std::vector<BlockDimension> block_dimensions;  // `block` is an index into `blocks_`
    arma::vec whitening_scales;                    // each row's relative noise
    arma::mat columns;
    arma::uvec free;
  };

  [[nodiscard]] const arma::uvec& get_rows(BlockDimension dimension) const;
  [[nodiscard]] arma::mat unwhiten_columns(Index mode) const;
  arma::mat project_residuals(BlockDimension dimension);

  const Problem& problem_;
  std::vector<Index> blocks_;
  std::vector<Residuals> residuals_;
  std::map<Index, ModeFactor> factors_;
  arma::mat strengths_;
  arma::vec deviations_;
};

}  // namespace rankfold::gmmm

#endif
