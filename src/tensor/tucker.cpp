#include "tensor/tucker.h"

#include <algorithm>

#include "support/threads.h"
#include "tensor/layout.h"

namespace rankfold {
namespace {

// Sparse data is contracted with this many combinations of factor columns at a time.
constexpr Index kCombinationBatchSize = 128;
constexpr Index kCellBatchSize = 256;

// Contracts the first or the last mode of `data`. The contracted mode is last in the result.
Tensor contract_end(const DenseCells& data, const arma::mat& factor, bool first) {
  const auto remainder = static_cast<Index>(data.size()) / factor.n_rows;
  const Index end = first ? 0 : 1;
  Dimensions shape(2, remainder);
  shape[end] = factor.n_rows;
  Factors operands(2);
  operands[end] = factor;
  Workspace workspace;
  Tensor result{data.dimensions(),
                data.reshape_view(shape)->compute_mttkrp(operands, 1 - end, workspace)};
  if (first)
    std::rotate(result.dimensions.begin(), result.dimensions.begin() + 1, result.dimensions.end());
  result.dimensions.back() = factor.n_cols;
  return result;
}

}  // namespace

Tensor compute_mode_product(const Tensor& tensor, Index mode, const arma::mat& matrix) {
  const Index before = count_cells(tensor.dimensions, {0, mode});
  const Index after = count_cells(tensor.dimensions, {mode + 1, tensor.dimensions.size()});
  const Index size = matrix.n_rows;
  Tensor result{tensor.dimensions, arma::mat(before * matrix.n_cols, after, arma::fill::none)};
  result.dimensions[mode] = matrix.n_cols;
  if (before == 1) {
    const arma::mat transposed = matrix.t();
    contract({as_input(transposed), nullptr}, Side::rows,
             {tensor.values.memptr(), size, after, size}, as_output(result.values));
    return result;
  }
  parallel_for(after, static_cast<double>(tensor.values.n_elem * matrix.n_cols), [&](Index slab) {
    contract({{tensor.values.memptr() + slab * before * size, before, size, before}, nullptr},
             Side::rows, as_input(matrix),
             {result.values.colptr(slab), before, matrix.n_cols, before});
  });
  return result;
}

arma::mat unfold_tensor(const Tensor& tensor, Index mode) {
  const Index size = tensor.dimensions[mode];
  arma::mat unfolding(size, tensor.values.n_elem / size, arma::fill::none);
  transpose_stack(tensor.values.memptr(),
                  {count_cells(tensor.dimensions, {0, mode}), size, unfolding.n_elem},
                  unfolding.memptr());
  return unfolding;
}

Tensor fold_tensor(const arma::mat& unfolding, Dimensions dimensions, Index mode) {
  arma::mat values(unfolding.n_elem, 1, arma::fill::none);
  transpose_stack(unfolding.memptr(),
                  {unfolding.n_rows, count_cells(dimensions, {0, mode}), unfolding.n_elem},
                  values.memptr());
  return {std::move(dimensions), std::move(values)};
}

Tensor expand_tucker(const Tucker& model) {
  Tensor tensor = model.core;
  for (Index mode = 0; mode < model.factors.size(); ++mode)
    tensor = compute_mode_product(tensor, mode, model.factors[mode].t());
  return tensor;
}

// Contracts the core with the last mode's rows in one product, then with each other mode's.
void evaluate_cells(const Tucker& model, Panel<const int> positions, double* out) {
  const Index last = model.factors.size() - 1;
  const arma::mat core = unfold_tensor(model.core, last);
  const auto work = static_cast<double>(positions.rows * core.n_elem);
  parallel_ranges(positions.rows, kCellBatchSize, work, [&](Index first, Index count) {
    const auto gather_rows = [&](Index mode) {
      arma::uvec rows(count);
      std::copy_n(positions.column(mode) + first, count, rows.begin());
      return arma::mat(model.factors[mode].rows(rows - 1));
    };
    arma::mat partial = compute_product(gather_rows(last), core);
    for (Index mode = last; mode-- > 0;) {
      const arma::mat rows = gather_rows(mode);
      const Index width = partial.n_cols / rows.n_cols;
      arma::mat next(count, width, arma::fill::zeros);
      for (Index column = 0; column < partial.n_cols; ++column) {
        get_kernels().add_products(partial.colptr(column), rows.colptr(column / width), count,
                                   next.colptr(column % width));
      }
      partial = std::move(next);
    }
    std::copy(partial.begin(), partial.end(), out + first);
  });
}

arma::mat Projector::project(const Factors& factors, Index mode) {
  const auto* dense = dynamic_cast<const DenseCells*>(&data_);
  if (dense == nullptr) return project_sparse(factors, mode);
  const Index last = factors.size() - 1;
  if (mode == last) {
    Tensor contracted = contract_end(*dense, factors.front(), true);
    for (Index other = 1; other < last; ++other)
      contracted = compute_mode_product(contracted, other - 1, factors[other]);
    contracted.values = unfold_tensor(contracted, last);
    std::rotate(contracted.dimensions.begin(), contracted.dimensions.end() - 1,
                contracted.dimensions.end());
    return unfold_tensor(contracted, last);
  }
  if (!arma::approx_equal(cached_factor_, factors[last], "absdiff", 0)) {
    cached_factor_ = factors[last];
    cached_contraction_ = contract_end(*dense, cached_factor_, false);
  }
  Tensor contracted;
  const Tensor* partial = &cached_contraction_;
  for (Index other = last; other-- > 0;) {
    if (other == mode) continue;
    contracted = compute_mode_product(*partial, other, factors[other]);
    partial = &contracted;
  }
  return unfold_tensor(*partial, mode);
}

// Each combination of the other modes' columns is one component of an MTTKRP.
arma::mat Projector::project_sparse(const Factors& factors, Index mode) const {
  Index width = 1;
  for (Index other = 0; other < factors.size(); ++other)
    width *= other == mode ? 1 : factors[other].n_cols;
  arma::mat result(data_.dimensions()[mode], width);
  Workspace workspace;
  for (Index first = 0; first < width; first += kCombinationBatchSize) {
    const Index last = std::min(first + kCombinationBatchSize, width) - 1;
    arma::uvec remainder = arma::regspace<arma::uvec>(first, last);
    Factors combined(factors.size());
    for (Index other = 0; other < factors.size(); ++other) {
      if (other == mode) continue;
      const arma::uvec quotient = remainder / factors[other].n_cols;
      combined[other] = factors[other].cols(remainder - quotient * factors[other].n_cols);
      remainder = quotient;
    }
    result.cols(first, last) = data_.compute_mttkrp(combined, mode, workspace);
  }
  return result;
}

}  // namespace rankfold
