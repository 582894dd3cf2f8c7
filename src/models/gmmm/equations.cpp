#include "models/gmmm/equations.h"

#include <algorithm>

#include "support/threads.h"

namespace rankfold::gmmm {
namespace {

arma::vec compute_column_dots(Input a, Input b) {
  arma::vec sums(a.columns, arma::fill::zeros);
  for (Index column = 0; column < a.columns; ++column) {
    get_kernels().multiply_transposed(a.column_range(column, 1), b.column_range(column, 1),
                                      {&sums[column], 1, 1, 1});
  }
  return sums;
}

// The factors, each row times its scale in the noise.
Factors apply_noise_scales(Factors factors, const Noise& noise) {
  for (Index mode = 0; mode < noise.modes.size(); ++mode)
    factors[mode].each_col() %= noise.scales(mode);
  return factors;
}

void scale_rows(arma::mat& rows, const arma::vec& scales) {
  if (scales.is_empty()) return;
  parallel_for(rows.n_cols, 8 * static_cast<double>(rows.n_elem),
               [&](Index column) { rows.col(column) %= scales; });
}

// For each level, the sum of its squared values times their noise scales in the other dimensions.
// With homoscedastic noise only the total matters, so it is divided equally.
arma::vec sum_level_squares(const Block& block, const Noise& noise, Index position) {
  if (block.squared != nullptr) {
    Workspace workspace;
    return block.squared->compute_mttkrp(noise.create_pass(Sums::none).scales, position, workspace);
  }
  const Index levels = block.rows[position].n_elem;
  double level_sum = block.sum_of_squares / static_cast<double>(levels);
  for (Index mode = 0; mode < noise.modes.size(); ++mode)
    level_sum *= mode == position ? 1 : noise.scales(mode)[0];
  return arma::vec(levels, arma::fill::value(level_sum));
}

// The right-hand sides of a pooled or masked block, and the part of its squared residuals that
// depends on the data: the residuals from the posterior means or, for a contracted block, those
// without the squared fitted values.
NormalEquations compute_pooled_sums(const Block& block, const Noise& noise, const Kruskal& model,
                                    Index position, LossTotals totals, Workspace& workspace) {
  NormalEquations equations{position, {}, {}, {}};
  RowSystems& systems = equations.systems;
  if (!block.contracted) {
    Pass pass = noise.create_pass(Sums::right_side,
                                  block.coverage.empty() ? Response::working : Response::residual);
    pass.needs_residual_sums = true;
    systems = block.data->visit({model.factors, model.weights}, pass, position, workspace);
    equations.squared_residuals = systems.residual_sums();
    return equations;
  }
  systems.rank = model.rank();
  systems.sums = noise.modes.empty()
                     ? block.data->compute_mttkrp(model.factors, position, workspace)
                     : block.data->compute_mttkrp(apply_noise_scales(model.factors, noise),
                                                  position, workspace);
  if (totals == LossTotals::requested) {
    equations.squared_residuals =
        sum_level_squares(block, noise, position) -
        2 * compute_product(systems.sums % model.factors[position], model.weights);
    scale_rows(equations.squared_residuals, noise.scales(position));
    systems.total.loss = arma::accu(equations.squared_residuals) / 2;
  }
  scale_rows(systems.sums, noise.scales(position));
  return equations;
}

NormalEquations build_pooled_equations(const Block& block, const Noise& noise,
                                       const BlockView& view, Index position, LossTotals totals,
                                       Workspace& workspace) {
  const Kruskal& model = view.model();
  NormalEquations equations = compute_pooled_sums(block, noise, model, position, totals, workspace);
  arma::mat gram(model.rank(), model.rank(), arma::fill::ones);
  arma::mat gram_of_means = gram;
  for (Index other = 0; other < block.order(); ++other) {
    if (other == position) continue;
    const arma::mat squares = view.sum_outer_products(other);
    gram_of_means %= squares;
    gram %= squares + view.sum_covariances(other);
  }
  equations.shared_gram = pack_symmetric(gram);
  equations.gram_of_means = gram_of_means;
  const arma::mat& factor = model.factors[position];
  if (!block.coverage.empty() && model.rank() > 0) {
    // The gradient is exact, so the pooled curvature affects the iterates but not the optimum.
    arma::mat fitted_terms = compute_product(factor, gram_of_means.each_col() % model.weights);
    scale_rows(fitted_terms, view.get_scales(position));
    equations.systems.sums.head_cols(model.rank()) += fitted_terms;
  }
  if (totals == LossTotals::skipped) return equations;
  const arma::mat weight_products = compute_product(model.weights, model.weights.t());
  const arma::mat remaining_gram =
      weight_products % (block.contracted ? gram : arma::mat(gram - gram_of_means));
  arma::vec remaining_squares = view.compute_traces(position, weight_products % gram) +
                                compute_quadratic_forms(factor, remaining_gram);
  scale_rows(remaining_squares, view.get_scales(position));
  equations.squared_residuals += remaining_squares;
  equations.systems.total.loss =
      std::max(equations.systems.total.loss + arma::accu(remaining_squares) / 2, 0.0);
  return equations;
}

// For each level of `position`, the sum over its observed cells of the other modes' packed
// products, times the cells' precisions.
arma::mat contract_mask(const Block& block, const Noise& noise, const Kruskal& model,
                        Index position) {
  Factors moments(block.order());
  for (Index other = 0; other < block.order(); ++other) {
    if (other == position) continue;
    moments[other] = model.compute_features(other, 0, block.rows[other].n_elem, true)
                         .tail_cols(get_packed_size(model.rank()));
    scale_rows(moments[other], noise.scales(other));
  }
  Workspace workspace;
  arma::mat grams = block.mask->compute_mttkrp(moments, position, workspace);
  if (grams.n_rows == 1) grams = arma::repmat(grams, block.rows[position].n_elem, 1);
  scale_rows(grams, noise.scales(position));
  return grams;
}

// Only the right-hand sides need the cells. The Gram matrices and the variances follow from the
// mask.
NormalEquations build_masked_equations(const Block& block, const Noise& noise, const Kruskal& model,
                                       Index position, LossTotals totals, Workspace& workspace) {
  NormalEquations equations = compute_pooled_sums(block, noise, model, position, totals, workspace);
  RowSystems& systems = equations.systems;
  const arma::mat grams = contract_mask(block, noise, model, position);
  systems.sums.insert_cols(model.rank(), grams);
  if (totals == LossTotals::skipped || !model.add_covariance) return equations;
  const arma::mat& factor = model.factors[position];
  const arma::mat terms =
      grams % model.compute_features(position, 0, factor.n_rows, true).tail_cols(grams.n_cols) -
      contract_mask(block, noise, {model.factors}, position) % compute_packed_products(factor);
  const arma::vec variances = arma::clamp(
      compute_product(terms, model.compute_feature_weights(true).tail(grams.n_cols).t()), 0,
      arma::datum::inf);
  equations.squared_residuals += variances;
  systems.total.loss += arma::accu(variances) / 2;
  return equations;
}

Factors compute_pooled_information(const Block& block, Factors scales) {
  for (Index mode = 0; mode < block.coverage.size(); ++mode) scales[mode] %= block.coverage[mode];
  Factors sums = scales;
  for (Index position = 0; position < block.order(); ++position) {
    for (Index other = 0; other < block.order(); ++other) {
      if (other != position) sums[position] *= arma::accu(scales[other]);
    }
  }
  return sums;
}

}  // namespace

NormalEquations build_block_equations(const Problem& problem, const State& state,
                                      BlockDimension dimension, LossTotals totals,
                                      Workspace& workspace) {
  const Block& block = problem.blocks[dimension.block];
  const Noise& noise = state.blocks[dimension.block].noise;
  const BlockView view(problem, state, dimension.block);
  const bool estimates_noise = noise.has_precisions(dimension.position);
  if (estimates_noise) totals = LossTotals::requested;
  if (state.is_pooled(block))
    return build_pooled_equations(block, noise, view, dimension.position, totals, workspace);
  if (block.mask != nullptr && !view.weights().is_empty())
    return build_masked_equations(block, noise, view.model(), dimension.position, totals,
                                  workspace);
  Pass pass = noise.create_pass(Sums::normal);
  pass.needs_residual_sums = estimates_noise;
  RowSystems systems = block.data->visit(view.model(), pass, dimension.position, workspace);
  arma::vec squared_residuals = estimates_noise ? systems.residual_sums() : arma::vec();
  return {dimension.position, std::move(systems), {}, std::move(squared_residuals)};
}

void update_noise(NormalEquations& equations, Noise& noise, Refit refit) {
  if (!noise.has_precisions(equations.position)) return;
  const arma::vec ratios =
      noise.fit_precisions(equations.position, equations.squared_residuals, refit);
  if (arma::any(ratios != 1)) scale_rows(equations.systems.sums, ratios);
}

Quadratic build_weight_equations(const BlockView& view, const NormalEquations& equations) {
  const Kruskal& model = view.model();
  const Index rank = model.rank();
  if (rank == 0) return {};
  const arma::mat& factor = model.factors[equations.position];
  const arma::vec right_side =
      compute_column_dots(equations.systems.right_side(), as_input(factor));
  if (!equations.shared_gram.is_empty()) {
    return {unpack_symmetric(equations.shared_gram, rank) %
                (view.sum_outer_products(equations.position) +
                 view.sum_covariances(equations.position)),
            right_side};
  }
  constexpr Index kRowsPerTask = 256;
  arma::mat parts(get_packed_size(rank), divide_ceil(factor.n_rows, kRowsPerTask));
  parallel_ranges(
      factor.n_rows, kRowsPerTask, 20 * static_cast<double>(factor.n_rows * parts.n_rows),
      [&](Index first, Index count) {
        const arma::mat features = model.compute_features(equations.position, first, count, true);
        parts.col(first / kRowsPerTask) =
            compute_column_dots(equations.gram().row_range(first, count),
                                as_input(features).column_range(rank, parts.n_rows));
      });
  return {unpack_symmetric(arma::sum(parts, 1).t(), rank), right_side};
}

// The variance of a Gaussian cell's link does not change its expected residual.
Residuals::Residuals(const Problem& problem, const State& state, Index block, Noise noise)
    : block_(problem.blocks[block]),
      view_(std::make_unique<BlockView>(problem, state, block)),
      model_(view_->model()),
      noise_(std::move(noise)) {
  if (noise_.is_gaussian() || block_.pooled) model_.add_covariance = nullptr;
}

void Residuals::cache() {
  if (block_.contracted || !block_.data->is_fully_stored()) return;
  cached_ = store_responses(*block_.data, model_,
                            noise_.create_pass(Sums::none, Response::residual), memory_);
  workspace_.is_single_precision = noise_.create_pass(Sums::none).is_single_precision();
}

arma::mat Residuals::contract(const Factors& factors, Index position) {
  if (cached_ != nullptr) return cached_->compute_mttkrp(factors, position, workspace_);
  if (!block_.contracted) {
    Pass pass = noise_.create_pass(Sums::right_side, Response::residual);
    pass.probe = &factors;
    RowSystems systems = block_.data->visit(model_, pass, position, workspace_);
    loss_ = systems.total.loss;
    return std::move(systems.sums);
  }
  const Factors weighted = apply_noise_scales(factors, noise_);
  arma::mat overlap = arma::repmat(model_.weights, 1, factors.front().n_cols);
  for (Index other = 0; other < block_.order(); ++other) {
    if (other != position) overlap %= compute_cross_product(model_.factors[other], weighted[other]);
  }
  const arma::mat data = block_.data->compute_mttkrp(weighted, position, workspace_);
  arma::mat residual = data - compute_product(model_.factors[position], overlap);
  if (&factors == &model_.factors) {
    const double explained = compute_inner_product(
        compute_column_dots(as_input(factors[position]), as_input(arma::mat(data + residual))),
        model_.weights);
    loss_ = (block_.sum_of_squares - explained) / 2;
  }
  scale_rows(residual, noise_.scales(position));
  return residual;
}

arma::vec Residuals::compute_squared_residuals(Index position) {
  if (block_.contracted)
    return compute_pooled_sums(block_, noise_, model_, position, LossTotals::requested, workspace_)
        .squared_residuals;
  Pass pass = noise_.create_pass(Sums::none);
  pass.needs_residual_sums = true;
  return block_.data->visit({model_.factors, model_.weights}, pass, position, workspace_)
      .residual_sums();
}

Factors Residuals::compute_information() {
  Factors ones;
  for (const Index length : block_.data->dimensions())
    ones.emplace_back(length, 1, arma::fill::ones);
  if (block_.pooled) return compute_pooled_information(block_, apply_noise_scales(ones, noise_));
  Pass pass = noise_.create_pass(Sums::none, Response::curvature);
  // The link variances are expensive, so the curvatures are computed once for all dimensions.
  Kruskal model = model_;
  if (block_.has_small_variances(model.rank())) model.add_covariance = nullptr;
  arma::vec memory;
  const std::unique_ptr<Cells> curvatures = model.add_covariance && block_.data->is_fully_stored()
                                                ? store_responses(*block_.data, model, pass, memory)
                                                : nullptr;
  pass.sums = Sums::right_side;
  pass.probe = &ones;
  Factors sums;
  for (Index position = 0; position < block_.order(); ++position) {
    Workspace workspace;
    sums.push_back(curvatures != nullptr
                       ? curvatures->compute_mttkrp(ones, position, workspace)
                       : block_.data->visit(model, pass, position, workspace).sums);
  }
  return sums;
}

Factors compute_row_information(const Problem& problem, const State& state, Index block) {
  const Block& block_spec = problem.blocks[block];
  Factors sums = Residuals(problem, state, block).compute_information();
  for (Index position = 0; position < block_spec.order(); ++position) {
    arma::vec rows(problem.modes[block_spec.modes[position]].size, arma::fill::zeros);
    rows(block_spec.rows[position]) = sums[position];
    sums[position] = rows;
  }
  return sums;
}

}  // namespace rankfold::gmmm
