#ifndef RANKFOLD_MODELS_GMMM_EQUATIONS_H
#define RANKFOLD_MODELS_GMMM_EQUATIONS_H

// The normal equations and the residuals of one block.

#include "models/gmmm/state.h"

namespace rankfold::gmmm {

// The quadratic x' gram x / 2 - right_side' x.
struct Quadratic {
  arma::mat gram;
  arma::vec right_side;
};

// A block's loss as a quadratic in the rows of one dimension: exact for Gaussian cells, and the
// second-order expansion for the others.
struct NormalEquations {
  Index position = 0;
  RowSystems systems;
  // If the block is pooled, every row's Gram matrix is this times the row's scale.
  arma::rowvec shared_gram;
  arma::vec squared_residuals;   // per level; set with LossTotals::requested
  arma::mat gram_of_means = {};  // `shared_gram` without the posterior covariances

  [[nodiscard]] Input gram() const {
    return shared_gram.is_empty() ? systems.gram() : as_input(shared_gram);
  }
};

enum class LossTotals { requested, skipped };
NormalEquations build_block_equations(const Problem& problem, const State& state,
                                      BlockDimension dimension, LossTotals totals,
                                      Workspace& workspace);
// Re-estimates the noise precisions of the levels of `equations`, and rescales it to match.
void update_noise(NormalEquations& equations, Noise& noise, Refit refit);
// The same loss as a quadratic in the block's weights. Only the mode of `equations` may have
// changed since they were built.
Quadratic build_weight_equations(const BlockView& view, const NormalEquations& equations);

// The negative gradient of the loss in each cell, for contraction with factors along one dimension.
// Valid until the state changes.
class Residuals {
 public:
  Residuals(const Problem& problem, const State& state, Index block, Noise noise);
  Residuals(const Problem& problem, const State& state, Index block)
      : Residuals(problem, state, block, state.blocks[block].noise) {}

  [[nodiscard]] const Kruskal& model() const { return model_; }
  // Stores the residuals, so that repeated contractions are faster. It takes a block's worth of
  // memory.
  void cache();
  arma::mat contract(const Factors& factors, Index position);
  // The sum of the cells' curvatures for each level of each dimension.
  Factors compute_information();
  // For each level, a statistic of its squared residuals, which does not depend on their signs.
  arma::vec compute_squared_residuals(Index position);
  // The loss. Valid after `contract` with `model().factors`.
  [[nodiscard]] double loss() const { return loss_; }

 private:
  const Block& block_;
  std::unique_ptr<BlockView> view_;
  Kruskal model_;
  Noise noise_;
  Workspace workspace_;
  arma::vec memory_;
  std::unique_ptr<Cells> cached_;
  double loss_ = 0;
};

// The sum of a block's curvatures for each row of each of its modes.
Factors compute_row_information(const Problem& problem, const State& state, Index block);

}  // namespace rankfold::gmmm

#endif
