#include "solvers/compression.h"

#include <memory>

#include "solvers/subspace.h"

namespace rankfold {
namespace {

// Contracts one side of a matrix with a block of vectors.
using Projection = std::function<arma::mat(Index side, const arma::mat& vectors)>;

Projection create_projection(const Cells& matrix) {
  return [&matrix](Index side, const arma::mat& vectors) {
    Factors factors(2);
    factors[side] = vectors;
    Workspace workspace;
    return matrix.compute_mttkrp(factors, 1 - side, workspace);
  };
}

// The factors of a matrix whose columns are the modes from `split` on.
Factors matricize_factors(const Factors& factors, Index split) {
  const arma::rowvec ones(factors.front().n_cols, arma::fill::ones);
  Factors sides(2);
  compute_khatri_rao(factors, {0, split}, ones, sides[0]);
  compute_khatri_rao(factors, {split, factors.size()}, ones, sides[1]);
  return sides;
}

Projection create_imputed_projection(const Cells& matrix, const ImputationModel& imputation,
                                     Index split) {
  Kruskal model{matricize_factors(imputation.model, split)};
  Pass pass{{imputation.rule}, Sums::right_side};
  // With weights, the pass contracts only the residuals.
  Factors whitened;
  if (!imputation.weight_roots.empty()) {
    pass.response = Response::residual;
    for (const arma::mat& roots : matricize_factors(imputation.weight_roots, split)) {
      whitened.emplace_back(model.factors[whitened.size()].each_col() % roots);
      pass.scales.emplace_back(1 / roots);
    }
  }
  return [&matrix, pass = std::move(pass), model = std::move(model), whitened = std::move(whitened),
          workspace = std::make_shared<Workspace>()](Index side, const arma::mat& vectors) {
    Factors probe(2, arma::mat(0, vectors.n_cols));
    probe[side] = vectors;
    Pass probed = pass;
    probed.probe = &probe;
    arma::mat sums = matrix.visit(model, probed, 1 - side, *workspace).sums;
    if (!whitened.empty())
      sums += compute_product(whitened[1 - side], compute_cross_product(whitened[side], vectors));
    return sums;
  };
}

arma::mat compute_side_vectors(const Projection& project, Index side, Index length, Index count) {
  return compute_leading_vectors(
      [&](const arma::mat& vectors) { return project(1 - side, project(side, vectors)); }, length,
      count);
}

}  // namespace

arma::mat compute_mode_vectors(const Cells& matrix, Index mode, Index count) {
  return compute_side_vectors(create_projection(matrix), mode, matrix.dimensions()[mode], count);
}

arma::mat project_matrix(const Cells& matrix, Index mode, const arma::mat& vectors,
                         const std::optional<ImputationModel>& imputation) {
  return (imputation ? create_imputed_projection(matrix, *imputation, 1)
                     : create_projection(matrix))(mode, vectors);
}

// Each step compresses the outermost mode and moves it to the other end, so every contraction is a
// matrix product.
CompressedTensor compress_tensor(const DenseCells& data, Factors bases, const Dimensions& sizes,
                                 const std::optional<ImputationModel>& imputation) {
  const Dimensions& dimensions = data.dimensions();
  const bool from_last = dimensions.back() > dimensions.front();
  const Index end = from_last ? 1 : 0;
  arma::mat core;
  auto cells = static_cast<Index>(data.size());
  for (Index step = 0; step < data.order(); ++step) {
    const Index mode = from_last ? data.order() - 1 - step : step;
    Dimensions shape(2, cells / dimensions[mode]);
    shape[end] = dimensions[mode];
    const std::unique_ptr<DenseCells> matrix =
        step == 0 ? data.reshape_view(shape) : std::make_unique<DenseCells>(shape, core.memptr());
    const Projection project =
        step == 0 && imputation
            ? create_imputed_projection(*matrix, *imputation, from_last ? mode : 1)
            : create_projection(*matrix);
    if (bases[mode].is_empty())
      bases[mode] = compute_side_vectors(project, end, dimensions[mode], sizes[mode]);
    core = project(end, bases[mode]);
    if (from_last) arma::inplace_trans(core);
    cells = core.n_elem;
  }
  return {std::move(bases), std::move(core)};
}

}  // namespace rankfold
