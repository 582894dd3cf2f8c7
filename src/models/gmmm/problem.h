#ifndef RANKFOLD_MODELS_GMMM_PROBLEM_H
#define RANKFOLD_MODELS_GMMM_PROBLEM_H

// Linked data: blocks, and the modes that they share.

#include <algorithm>
#include <memory>
#include <numeric>
#include <vector>

#include "solvers/constraints.h"
#include "tensor/cells.h"

namespace rankfold::gmmm {

enum class Penalty { ridge, lasso, nonnegative };

// A stable identifier of a mode's column. The blocks' effects are numbered first, then components.
using ColumnId = Index;
constexpr Index kNoColumn = ~Index{0};

// A term of a block's linear predictor other than a component: a main effect, a covariate effect,
// an intercept or an offset. It is a weight times one column per dimension, at most one of which is
// estimated.
struct Effect {
  ColumnId id = 0;
  Index position = kNoColumn;  // the dimension whose column is estimated
  Factors known;               // the fixed column of each dimension; empty for all ones
  bool fixed_weight = false;

  [[nodiscard]] bool is_intercept() const { return position == kNoColumn && !fixed_weight; }
};

// The levels of a pooled block's dimension that have many missing cells, and their data.
struct HighMissingLevels {
  arma::uvec levels;
  std::unique_ptr<Cells> data;
};

struct Block {
  std::unique_ptr<Cells> data;
  std::vector<Index> modes;             // the mode of each dimension
  std::vector<arma::uvec> rows;         // for each dimension, the mode's row of each level
  std::vector<bool> has_identity_rows;  // per dimension, whether `rows` is 0, 1, 2, ...
  std::vector<Effect> effects;          // the intercept, if there is one, is last
  // Whether its rows' normal equations share one Gram matrix: the block is Gaussian with few or no
  // missing cells, or is large and sparse with Gaussian, ordinal or binomial values.
  bool pooled = false;
  // A rank-one approximation of the observation mask, with a vector per dimension. It replaces the
  // mask in variances and curvatures, which do not need the data. Empty if no cell is missing.
  std::vector<arma::vec> coverage;
  std::vector<HighMissingLevels> high_missing;  // per dimension; empty if no cell is missing
  // The observation mask of a Gaussian block, if it is constant along a mode but for a few cells.
  std::unique_ptr<Cells> mask;
  // Whether MTTKRP replaces the pass over cells, which requires a complete block without outlier
  // detection. The loss then comes from `sum_of_squares` or, if the noise varies by level, from the
  // squared values in `squared`.
  bool contracted = false;
  double sum_of_squares = 0;  // of the values after scaling
  std::unique_ptr<Cells> squared;
  double observed_count = 0;
  double effect_scale = 1;  // the magnitude of a typical effect, on the link scale
  // Penalized likelihood only.
  double conjugate = 0;     // the sum of F*(x), which makes the loss a divergence
  double effect_ridge = 0;  // the lambda of the effects
  arma::vec auxiliary;      // the lambda of each auxiliary mode

  [[nodiscard]] Index order() const { return modes.size(); }
  [[nodiscard]] bool is_pooled_sparse() const {
    return pooled && !coverage.empty() && data->stored_count() < data->size();
  }
  [[nodiscard]] bool has_high_missing_levels(Index position) const {
    return !high_missing.empty() && !high_missing[position].levels.is_empty();
  }
  // The maximum number of active components. Beyond the block's rank as a matrix they are not
  // identifiable. The lower limit is for very narrow blocks, such as a single response.
  [[nodiscard]] Index max_rank() const {
    const Dimensions& sizes = data->dimensions();
    const auto longest = static_cast<double>(*std::max_element(sizes.begin(), sizes.end()));
    return static_cast<Index>(std::clamp(data->size() / longest, 10.0, 1e6));
  }
  // Whether the links' posterior variances are too small to affect sizes and weights. Their mean is
  // about the noise's times the parameters per cell.
  [[nodiscard]] bool has_small_variances(Index term_count) const {
    constexpr double kMaxParametersPerCell = 0.02;
    const Dimensions& sizes = data->dimensions();
    return static_cast<double>(term_count * std::accumulate(sizes.begin(), sizes.end(), Index{0})) <
           kMaxParametersPerCell * observed_count;
  }
  [[nodiscard]] bool has_intercept() const {
    return !effects.empty() && effects.back().is_intercept();
  }
  // The index in `effects` of the main effect of dimension `position`, or kNoColumn.
  [[nodiscard]] Index find_main_effect(Index position) const {
    const auto found = std::find_if(effects.begin(), effects.end(), [&](const Effect& effect) {
      return effect.position == position && std::all_of(effect.known.begin(), effect.known.end(),
                                                        std::mem_fn(&arma::mat::is_empty));
    });
    return found == effects.end() ? kNoColumn : static_cast<Index>(found - effects.begin());
  }
};

// A dimension of a block.
struct BlockDimension {
  Index block = 0;
  Index position = 0;
};

struct Mode {
  Index size = 0;
  double lambda = 1;
  Penalty penalty = Penalty::ridge;
  std::vector<BlockDimension> block_dimensions;
  ModeConstraint shape = {};            // couples the rows
  std::vector<arma::uvec> groups = {};  // its rows, grouped by the blocks that have them

  [[nodiscard]] bool is_shared() const { return block_dimensions.size() > 1; }
  [[nodiscard]] bool is_smooth() const { return shape.roughness.has_value(); }
  [[nodiscard]] bool has_hard_shape() const { return shape.unimodal || shape.orthogonal; }
};

struct Problem {
  // Fills in each mode's `block_dimensions` and `groups`.
  Problem(std::vector<Block> input_blocks, std::vector<Mode> input_modes);

  std::vector<Block> blocks;
  std::vector<Mode> modes;

  // The position of the dimension of `block` whose mode has the most blocks; 0 if none is shared.
  [[nodiscard]] Index find_hub_position(Index block) const {
    const std::vector<Index>& block_modes = blocks[block].modes;
    const auto has_fewer_blocks = [&](Index a, Index b) {
      return modes[a].block_dimensions.size() < modes[b].block_dimensions.size();
    };
    return std::max_element(block_modes.begin(), block_modes.end(), has_fewer_blocks) -
           block_modes.begin();
  }
  // The degrees of freedom of a candidate's column in that dimension.
  [[nodiscard]] double count_start_parameters(BlockDimension dimension) const {
    const Block& block = blocks[dimension.block];
    const Mode& mode = modes[block.modes[dimension.position]];
    return static_cast<double>(block.rows[dimension.position].n_elem) /
           (mode.is_smooth() ? mode.shape.roughness->knot_spacing() : 1);
  }
  [[nodiscard]] double observed_count() const {
    double cell_count = 0;
    for (const Block& block : blocks) cell_count += block.observed_count;
    return cell_count;
  }
};

// Partitions the column indices of `pattern` into groups of equal columns.
std::vector<arma::uvec> group_equal_columns(const arma::umat& pattern);

}  // namespace rankfold::gmmm

#endif
