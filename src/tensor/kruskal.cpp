#include "tensor/kruskal.h"

#include <algorithm>
#include <numeric>

#include "support/threads.h"

namespace rankfold {
namespace {

std::vector<Index> list_all_modes(const Factors& factors) {
  std::vector<Index> modes(factors.size());
  std::iota(modes.begin(), modes.end(), 0);
  return modes;
}

void fill_packed_products(Input rows, Output packed) {
  parallel_for(rows.columns, 8 * static_cast<double>(packed.rows * packed.columns), [&](Index a) {
    for (Index b = 0; b <= a; ++b) {
      double* target = packed.column(get_packed_index(a, b));
      std::fill_n(target, rows.rows, 0.0);
      get_kernels().add_products(rows.column(a), rows.column(b), rows.rows, target);
    }
  });
}

}  // namespace

CovarianceReader create_covariance_reader(const Factors& covariances) {
  return [&covariances](Index mode, Index first, Output packed) {
    for (Index entry = 0; entry < packed.columns; ++entry) {
      double* target = packed.column(entry);
      std::transform(target, target + packed.rows, covariances[mode].colptr(entry) + first, target,
                     std::plus<>());
    }
  };
}

arma::mat compute_packed_products(const arma::mat& factor) {
  arma::mat out(factor.n_rows, get_packed_size(factor.n_cols), arma::fill::none);
  fill_packed_products(as_input(factor), as_output(out));
  return out;
}

arma::mat Kruskal::compute_features(Index mode, Index first, Index count, bool moments) const {
  const Index width = rank();
  arma::mat out(count, width + (moments ? get_packed_size(width) : 0), arma::fill::none);
  const Input rows = as_input(factors[mode]).row_range(first, count);
  const Output packed = as_output(out).column_range(width, out.n_cols - width);
  for (Index column = 0; column < width; ++column)
    std::copy_n(rows.column(column), count, out.colptr(column));
  if (moments) fill_packed_products(rows, packed);
  if (moments && add_covariance) add_covariance(mode, first, packed);
  return out;
}

arma::rowvec Kruskal::compute_feature_weights(bool moments) const {
  const arma::vec component_weights =
      weights.is_empty() ? arma::vec(rank(), arma::fill::ones) : weights;
  if (!moments) return component_weights.t();
  return arma::join_rows(component_weights.t(),
                         pack_symmetric(component_weights * component_weights.t()) %
                             get_packed_multiplicities(rank()));
}

arma::rowvec get_packed_multiplicities(Index rank) {
  return pack_symmetric(2 - arma::eye(rank, rank));
}

// Var(a'b) = <Cov a, E[b b']> + <E[a] E[a]', Cov b>.
Factors compute_variance_factors(const Factors& features, Index rank) {
  const Index pairs = get_packed_size(rank);
  const auto compute_mean_products = [&](const arma::mat& mode_features) -> arma::mat {
    return compute_packed_products(mode_features.head_cols(rank));
  };
  const arma::mat left = compute_mean_products(features[0]);
  const arma::mat second = features[1].tail_cols(pairs);
  arma::mat right = arma::join_rows(second, second - compute_mean_products(features[1]));
  right.each_row() %= arma::repmat(get_packed_multiplicities(rank), 1, 2);
  return {arma::join_rows(features[0].tail_cols(pairs) - left, left), right};
}

arma::rowvec Kruskal::compute_mean_squares(Index skipped_mode) const {
  arma::rowvec squares(rank(), arma::fill::ones);
  for (Index mode = 0; mode < factors.size(); ++mode) {
    if (mode == skipped_mode) continue;
    squares %= arma::square(compute_column_norms(factors[mode])) /
               static_cast<double>(factors[mode].n_rows);
  }
  return squares;
}

Index count_cells(const Dimensions& dimensions, ModeRange modes) {
  Index count = 1;
  for (Index mode = modes.first; mode < modes.last; ++mode) count *= dimensions[mode];
  return count;
}

Index find_balanced_split(const Dimensions& dimensions) {
  const auto get_longer_side = [&](Index split) {
    return std::max(count_cells(dimensions, {0, split}),
                    count_cells(dimensions, {split, dimensions.size()}));
  };
  Index best = 1;
  for (Index split = 2; split < dimensions.size(); ++split) {
    if (get_longer_side(split) < get_longer_side(best)) best = split;
  }
  return best;
}

void compute_khatri_rao(const Factors& factors, ModeRange modes, const arma::rowvec& scales,
                        arma::mat& out) {
  Index rows = 1;
  for (Index mode = modes.first; mode < modes.last; ++mode) rows *= factors[mode].n_rows;
  out.set_size(rows, scales.n_elem);
  if (rows == 0) return;
  parallel_for(out.n_cols, 8 * static_cast<double>(out.n_elem), [&](Index column) {
    double* target = out.colptr(column);
    target[0] = scales[column];
    Index filled = 1;
    for (Index mode = modes.first; mode < modes.last; ++mode) {
      const arma::vec prefix_product(target, filled);
      const Input next = as_input(factors[mode]).column_range(column, 1);
      if (filled == 1) {
        get_kernels().multiply(next, as_input(prefix_product), {target, next.rows, 1, 0},
                               Product::assign_transposed);
      } else {
        get_kernels().multiply(as_input(prefix_product), next, {target, filled, next.rows, filled},
                               Product::assign_transposed);
      }
      filled *= next.rows;
    }
  });
}

arma::rowvec pack_symmetric(const arma::mat& symmetric) {
  arma::rowvec packed(get_packed_size(symmetric.n_rows), arma::fill::none);
  for (Index a = 0; a < symmetric.n_rows; ++a) {
    std::copy_n(symmetric.colptr(a), a + 1, packed.memptr() + get_packed_size(a));
  }
  return packed;
}

arma::mat unpack_symmetric(const arma::rowvec& packed, Index order) {
  arma::mat symmetric(order, order, arma::fill::none);
  for (Index a = 0; a < order; ++a) {
    for (Index b = 0; b < order; ++b) symmetric.at(b, a) = packed[get_packed_index(a, b)];
  }
  return symmetric;
}

arma::rowvec compute_column_norms(const arma::mat& x) {
  arma::rowvec squares(x.n_cols, arma::fill::zeros);
  for (Index index = 0; index < x.n_cols; ++index) {
    const Input column = as_input(x).column_range(index, 1);
    get_kernels().multiply_transposed(column, column, {&squares[index], 1, 1, 1});
  }
  return arma::sqrt(squares);
}

arma::rowvec normalize_columns(arma::mat& x) {
  arma::rowvec norms = compute_column_norms(x);
  for (Index column = 0; column < x.n_cols; ++column) {
    if (norms[column] > 0) x.col(column) *= 1 / norms[column];
  }
  return norms;
}

Factors compute_gram_matrices(const Factors& factors) {
  Factors grams;
  for (const arma::mat& factor : factors) grams.push_back(compute_cross_product(factor, factor));
  return grams;
}

arma::mat compute_hadamard_except(const Factors& matrices, Index skipped_mode) {
  arma::mat out(arma::size(matrices.front()), arma::fill::ones);
  for (Index index = 0; index < matrices.size(); ++index) {
    if (index != skipped_mode) out %= matrices[index];
  }
  return out;
}

arma::vec flatten_factors(const Factors& factors, const std::vector<Index>& modes) {
  Index size = 0;
  for (const Index mode : modes) size += factors[mode].n_elem;
  arma::vec values(size, arma::fill::none);
  double* next = values.memptr();
  for (const Index mode : modes) next = std::copy(factors[mode].begin(), factors[mode].end(), next);
  return values;
}

arma::vec flatten_factors(const Factors& factors) {
  return flatten_factors(factors, list_all_modes(factors));
}

void unflatten_factors(const arma::vec& values, Factors& factors, const std::vector<Index>& modes) {
  const double* next = values.memptr();
  for (const Index mode : modes) {
    std::copy_n(next, factors[mode].n_elem, factors[mode].memptr());
    next += factors[mode].n_elem;
  }
}

void unflatten_factors(const arma::vec& values, Factors& factors) {
  unflatten_factors(values, factors, list_all_modes(factors));
}

void fill_tensor(const Kruskal& model, double* out) {
  Dimensions dimensions;
  for (const arma::mat& factor : model.factors) dimensions.push_back(factor.n_rows);
  const Index split = find_balanced_split(dimensions);
  arma::mat left;
  arma::mat right;
  compute_khatri_rao(model.factors, {0, split}, model.compute_feature_weights(false), left);
  compute_khatri_rao(model.factors, {split, dimensions.size()},
                     arma::ones<arma::rowvec>(model.rank()), right);
  compute_outer_products(left, right, {out, left.n_rows, right.n_rows, left.n_rows});
}

void evaluate_cells(const Kruskal& model, Panel<const int> positions, double* out) {
  Factors by_row;
  for (const arma::mat& factor : model.factors) by_row.emplace_back(factor.t());
  const arma::vec weights = model.compute_feature_weights(false).t();
  const double work = 8 * static_cast<double>(positions.rows * positions.columns * model.rank());
  parallel_ranges(positions.rows, 1 << 14, work, [&](Index first, Index count) {
    arma::vec terms;
    for (Index cell = first; cell < first + count; ++cell) {
      terms = weights;
      for (Index mode = 0; mode < by_row.size(); ++mode) {
        const double* row = by_row[mode].colptr(positions.column(mode)[cell] - 1);
        std::transform(terms.begin(), terms.end(), row, terms.begin(), std::multiplies<>());
      }
      out[cell] = arma::accu(terms);
    }
  });
}

}  // namespace rankfold
