#ifndef RANKFOLD_MODELS_GMMM_STATE_H
#define RANKFOLD_MODELS_GMMM_STATE_H

// The parameters of a joint factorization, and their views by block and by mode.
//
// Effects are terms of a block's Kruskal model, like components, so the kernels and the solvers
// need no special case for them.

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "models/gmmm/correlation.h"
#include "solvers/noise.h"

namespace rankfold::gmmm {

struct BlockState {
  Factors effects;  // each effect's estimated column, over the mode's rows; or empty
  arma::vec effect_weights;
  Noise noise;
  bool independent = false;     // no component is shared or correlated with another block's
  double weight_threshold = 0;  // the log evidence that each weight needs beyond its penalty
};

enum class Criterion {
  evidence,              // the evidence lower bound (ELBO), with normal priors
  penalized_likelihood,  // the penalized divergence of the GMMM paper's equation 8
};

struct State {
  Criterion criterion = Criterion::evidence;
  bool constrained = false;  // whether the modes' lasso and sign penalties apply yet
  Factors means;             // for each mode, a column for every component
  arma::mat weights;         // blocks by components; exactly 0 where unused
  std::vector<ColumnId> ids;
  ColumnId next_id = 0;
  std::vector<BlockState> blocks;
  // Null until computed. Shared, because trial states are copies and covariances can be large.
  std::vector<std::shared_ptr<const Covariance>> covariances;
  std::vector<std::shared_ptr<const Correlation>> correlations;  // null for the identity
  // If empty, the evidence selects the data fraction of `correlations`, with their Occam factors.
  std::optional<double> data_fraction = kFinalDataFraction;
  Factors thresholds;  // evidence only: a lasso mode's penalty on each entry, or empty

  bool shaped = false;  // whether the modes' unimodality and orthogonality apply yet

  [[nodiscard]] bool is_shaped(const Mode& mode) const { return shaped && mode.has_hard_shape(); }
  [[nodiscard]] bool is_variational() const { return criterion == Criterion::evidence; }
  // The penalized likelihood is minimized exactly, so it pools complete blocks only.
  [[nodiscard]] bool is_pooled(const Block& block) const {
    return block.pooled && (is_variational() || block.coverage.empty());
  }
  [[nodiscard]] bool is_lasso(const Mode& mode) const {
    return constrained && mode.penalty == Penalty::lasso;
  }
  [[nodiscard]] Index rank() const { return weights.n_cols; }
  [[nodiscard]] Index active_weight_count() const { return arma::accu(weights != 0); }
  // Armadillo would point a view of an empty row at a null element, so this copies it.
  [[nodiscard]] arma::vec get_block_weights(Index block) const {
    return weights.is_empty() ? arma::vec() : arma::vec(weights.row(block).t());
  }
  [[nodiscard]] std::vector<ColumnId> get_ids(const arma::uvec& components) const {
    return arma::conv_to<std::vector<ColumnId>>::from(arma::uvec(arma::uvec(ids)(components)));
  }
  [[nodiscard]] arma::uvec find_active_components(Index block) const {
    return arma::find(get_block_weights(block));
  }
};

// For each component, the number of blocks of `mode` with a nonzero weight.
arma::uvec count_active_blocks(const Problem& problem, const State& state, Index mode);
void append_components(State& state, const Factors& columns, const arma::mat& weights);
// Removes the components that no block uses, and zeroes the columns that no block reads.
void remove_unused_components(const Problem& problem, State& state);

// A mode's parameters: its active components, then its blocks' effects.
struct ModeColumns {
  struct BlockEffect {
    Index block;
    Index effect;
  };

  ModeColumns(const Problem& problem, const State& state, Index mode);

  [[nodiscard]] arma::mat read(const State& state) const;
  void write(const arma::mat& values, State& state) const;
  // The precision of the rows' prior.
  [[nodiscard]] arma::mat get_prior_precision(const State& state) const;

  Index mode;
  arma::uvec components;
  std::vector<BlockEffect> effects;
  std::vector<ColumnId> ids;
};

// A block's Kruskal model: its active components, then its effects. Valid until the state changes.
class BlockView {
 public:
  BlockView(const Problem& problem, const State& state, Index block);

  // Copies the block's rows out of its modes at the first call.
  [[nodiscard]] const Kruskal& model() const;
  [[nodiscard]] const arma::vec& weights() const { return model_.weights; }
  [[nodiscard]] const arma::uvec& components() const { return components_; }
  // For each of the block's columns, its id in a dimension's mode; kNoColumn if it is fixed.
  [[nodiscard]] std::vector<ColumnId> get_column_ids(Index position) const;
  // The sums of E[f] E[f]' and of Cov[f] over the levels of dimension `position`, weighted by
  // `get_scales(position)`.
  [[nodiscard]] arma::mat sum_outer_products(Index position) const;
  [[nodiscard]] arma::mat sum_covariances(Index position) const;
  // For each level, the inner product of its covariance with a symmetric matrix.
  [[nodiscard]] arma::vec compute_traces(Index position, const arma::mat& matrix) const;
  // The noise's scales times the block's coverage; empty if the noise has none.
  [[nodiscard]] arma::vec get_scales(Index position) const;

 private:
  [[nodiscard]] arma::mat build_factor(Index position) const;
  [[nodiscard]] const Covariance* covariance(Index position) const {
    return state_.covariances[block_.modes[position]].get();
  }

  const Block& block_;
  const State& state_;
  Index index_;
  arma::uvec components_;
  mutable Kruskal model_;
};

void set_block_weights(State& state, Index block, const arma::uvec& components,
                       const arma::vec& weights);

// The active means, weights and effects, as one vector.
arma::vec flatten_state(const Problem& problem, const State& state);
void unflatten_state(const Problem& problem, const arma::vec& values, State& state);

}  // namespace rankfold::gmmm

#endif
