#include "models/gmmm/moves.h"

namespace rankfold::gmmm {
namespace {

constexpr double kMinMergeCosine = 0.8;

// Whether components `a` and `b` have disjoint blocks, and are nearly collinear in every mode that
// both have.
bool are_collinear(const State& state, const Factors& grams, Index a, Index b) {
  if (arma::any(state.weights.col(a) != 0 && state.weights.col(b) != 0)) return false;
  bool have_common_mode = false;
  for (const arma::mat& gram : grams) {
    if (gram.is_empty() || gram(a, a) == 0 || gram(b, b) == 0) continue;
    if (gram(a, b) * gram(a, b) < kMinMergeCosine * kMinMergeCosine * gram(a, a) * gram(b, b))
      return false;
    have_common_mode = true;
  }
  return have_common_mode;
}

void merge_pair(const Problem& problem, State& state, const Factors& grams, Index a, Index b) {
  for (Index mode = 0; mode < problem.modes.size(); ++mode) {
    if (state.means[mode].col(a).is_zero()) {
      state.means[mode].col(a) = state.means[mode].col(b);
      continue;
    }
    for (const BlockDimension& dimension : problem.modes[mode].block_dimensions) {
      if (state.weights(dimension.block, b) != 0)
        state.weights(dimension.block, b) *= grams[mode](a, b) / grams[mode](a, a);
    }
  }
  state.weights.col(a) += state.weights.col(b);
  state.weights.col(b).zeros();
}

}  // namespace

bool merge_collinear_components(const Problem& problem, State& state) {
  Factors grams(problem.modes.size());
  for (Index mode = 0; mode < grams.size(); ++mode) {
    if (problem.modes[mode].is_shared())
      grams[mode] = compute_cross_product(state.means[mode], state.means[mode]);
  }
  const Index rank = state.rank();
  std::vector<bool> merged(rank, false);
  for (Index a = 0; a < rank; ++a) {
    for (Index b = a + 1; b < rank; ++b) {
      if (merged[a] || merged[b] || !are_collinear(state, grams, a, b)) continue;
      merge_pair(problem, state, grams, a, b);
      merged[a] = merged[b] = true;
    }
  }
  remove_unused_components(problem, state);
  return state.rank() < rank;
}

}  // namespace rankfold::gmmm
