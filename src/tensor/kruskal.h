#ifndef RANKFOLD_TENSOR_KRUSKAL_H
#define RANKFOLD_TENSOR_KRUSKAL_H

// The Kruskal model: a weighted sum of outer products, with a factor matrix for each mode.

#include <algorithm>
#include <functional>
#include <vector>

#include "tensor/products.h"

namespace rankfold {

using Factors = std::vector<arma::mat>;
using Dimensions = std::vector<Index>;

// For variational fits: adds the packed posterior covariances of a mode's rows, from `first` on.
using CovarianceReader = std::function<void(Index mode, Index first, Output packed)>;
// `covariances` has one matrix per mode, and must outlive the reader.
CovarianceReader create_covariance_reader(const Factors& covariances);

struct Kruskal {
  Factors factors;
  arma::vec weights = {};  // empty for all ones
  CovarianceReader add_covariance = nullptr;

  [[nodiscard]] Index rank() const { return factors.front().n_cols; }
  // Each row f of a mode, followed by its packed E[f f'] if `moments`.
  [[nodiscard]] arma::mat compute_features(Index mode, Index first, Index count,
                                           bool moments) const;
  // The multipliers of one mode's features for which the contraction gives z and E[z^2].
  [[nodiscard]] arma::rowvec compute_feature_weights(bool moments) const;
  // Each term's mean square over the cells, excluding its weight and `skipped_mode`.
  [[nodiscard]] arma::rowvec compute_mean_squares(Index skipped_mode) const;
};

// The half-open range of modes [first, last).
struct ModeRange {
  Index first = 0;
  Index last = 0;

  [[nodiscard]] Index size() const { return last - first; }
  [[nodiscard]] bool contains(Index mode) const { return first <= mode && mode < last; }
  // The set difference; `other` must not lie strictly inside this range.
  [[nodiscard]] ModeRange without(ModeRange other) const {
    if (other.first > first) return {first, std::min(last, other.first)};
    return {std::clamp(other.last, first, last), last};
  }
};

Index count_cells(const Dimensions& dimensions, ModeRange modes);
// The split mode that makes the matricized tensor closest to square.
Index find_balanced_split(const Dimensions& dimensions);

// The Khatri-Rao product of the first scales.n_elem columns, the first mode's index fastest.
void compute_khatri_rao(const Factors& factors, ModeRange modes, const arma::rowvec& scales,
                        arma::mat& out);

// The packed f f' of each row f.
arma::mat compute_packed_products(const arma::mat& factor);
// The multiplicity of each packed entry in E[z^2]: 1 on the diagonal, and 2 off it.
arma::rowvec get_packed_multiplicities(Index rank);
// Given two modes' `features` with moments, returns factors whose product is each cell's variance.
Factors compute_variance_factors(const Factors& features, Index rank);

arma::rowvec pack_symmetric(const arma::mat& symmetric);
arma::mat unpack_symmetric(const arma::rowvec& packed, Index order);
arma::rowvec compute_column_norms(const arma::mat& x);
// Scales the nonzero columns to unit norm, and returns the original norms.
arma::rowvec normalize_columns(arma::mat& x);
Factors compute_gram_matrices(const Factors& factors);
// The elementwise product of all matrices except that of `skipped_mode`, which may be out of range.
arma::mat compute_hadamard_except(const Factors& matrices, Index skipped_mode);
arma::vec flatten_factors(const Factors& factors, const std::vector<Index>& modes);
arma::vec flatten_factors(const Factors& factors);
void unflatten_factors(const arma::vec& values, Factors& factors, const std::vector<Index>& modes);
void unflatten_factors(const arma::vec& values, Factors& factors);

// Writes every cell of the model, in column-major order.
void fill_tensor(const Kruskal& model, double* out);
// Evaluates the model at `positions`, which is 1-based with one column per mode.
void evaluate_cells(const Kruskal& model, Panel<const int> positions, double* out);

}  // namespace rankfold

#endif
