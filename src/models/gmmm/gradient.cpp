#include "models/gmmm/gradient.h"

#include <algorithm>

#include "models/gmmm/equations.h"
#include "models/gmmm/penalty.h"

namespace rankfold::gmmm {
namespace {

// The auxiliary entries of minimum penalty whose product is the weight: a row per auxiliary mode.
arma::mat split_weights(const arma::rowvec& weights, const arma::vec& lambdas) {
  if (lambdas.is_empty() || weights.is_empty()) return {};
  arma::mat entries(lambdas.n_elem, weights.n_elem);
  const double exponent = 1 / static_cast<double>(lambdas.n_elem);
  entries.each_row() = arma::pow(arma::abs(weights), exponent);
  if (lambdas.min() > 0)
    entries.each_col() %= arma::sqrt(compute_geometric_mean(lambdas) / lambdas);
  entries.row(0) %= arma::sign(weights);
  return entries;
}

Factors make_zeros_like(Factors parts) {
  for (arma::mat& part : parts) part.zeros();
  return parts;
}

}  // namespace

SmoothObjective::SmoothObjective(const Problem& problem, State state)
    : problem_(problem), state_(std::move(state)) {
  for (Index mode = 0; mode < problem.modes.size(); ++mode) {
    parts_.push_back(columns_.emplace_back(problem, state_, mode).read(state_));
  }
  for (Index block = 0; block < problem.blocks.size(); ++block) {
    const Block& block_spec = problem.blocks[block];
    components_.push_back(state_.find_active_components(block));
    parts_.push_back(split_weights(state_.get_block_weights(block)(components_.back()).t(),
                                   block_spec.auxiliary));
    parts_.push_back(block_spec.has_intercept()
                         ? arma::vec{state_.blocks[block].effect_weights.back()}
                         : arma::vec());
  }
}

void SmoothObjective::load_point(const arma::vec& point) {
  unflatten_factors(point, parts_);
  for (const ModeColumns& columns : columns_) columns.write(parts_[columns.mode], state_);
  for (Index block = 0; block < problem_.blocks.size(); ++block) {
    const arma::mat& auxiliary = parts_[auxiliary_part_index(block)];
    for (Index column = 0; column < auxiliary.n_cols; ++column) {
      const double weight = arma::prod(auxiliary.col(column));
      state_.weights(block, components_[block][column]) = weight == 0 ? 1e-300 : weight;
    }
    const arma::mat& intercept = parts_[auxiliary_part_index(block) + 1];
    if (!intercept.is_empty()) state_.blocks[block].effect_weights.back() = intercept[0];
  }
}

double SmoothObjective::add_penalties(Factors& gradient) const {
  for (const ModeColumns& columns : columns_) {
    gradient[columns.mode] =
        parts_[columns.mode].each_row() % build_mode_penalty(problem_, state_, columns).ridge.t();
  }
  for (Index block = 0; block < problem_.blocks.size(); ++block) {
    if (parts_[auxiliary_part_index(block)].is_empty()) continue;
    gradient[auxiliary_part_index(block)] =
        parts_[auxiliary_part_index(block)].each_col() % problem_.blocks[block].auxiliary;
  }
  return compute_inner_product(flatten_factors(gradient), point()) / 2;
}

void SmoothObjective::scatter_add(const BlockView& view, BlockDimension dimension,
                                  const arma::mat& values, Factors& parts) const {
  const Block& block = problem_.blocks[dimension.block];
  const Index mode = block.modes[dimension.position];
  const std::vector<ColumnId>& mode_ids = columns_[mode].ids;
  const std::vector<ColumnId> ids = view.get_column_ids(dimension.position);
  for (Index column = 0; column < ids.size(); ++column) {
    if (ids[column] == kNoColumn) continue;
    const auto target = static_cast<Index>(
        std::find(mode_ids.begin(), mode_ids.end(), ids[column]) - mode_ids.begin());
    parts[mode](block.rows[dimension.position], arma::uvec{target}) += values.col(column);
  }
}

arma::mat SmoothObjective::compute_weight_derivatives(Index block) const {
  const arma::mat& auxiliary = parts_[auxiliary_part_index(block)];
  arma::mat derivatives(arma::size(auxiliary), arma::fill::ones);
  for (Index row = 0; row < auxiliary.n_rows; ++row) {
    for (Index other = 0; other < auxiliary.n_rows; ++other) {
      if (other != row) derivatives.row(row) %= auxiliary.row(other);
    }
  }
  return derivatives;
}

double SmoothObjective::add_block(Index block, Factors& gradient) const {
  const Block& block_spec = problem_.blocks[block];
  const BlockView view(problem_, state_, block);
  Residuals residuals(problem_, state_, block);
  const Kruskal& model = residuals.model();
  arma::rowvec by_weight;
  for (Index position = 0; position < block_spec.order(); ++position) {
    const arma::mat factor_gradient = -residuals.contract(model.factors, position);
    scatter_add(view, {block, position}, factor_gradient.each_row() % model.weights.t(), gradient);
    if (position == 0) by_weight = arma::sum(factor_gradient % model.factors[0]);
  }
  arma::mat& auxiliary = gradient[auxiliary_part_index(block)];
  if (!auxiliary.is_empty())
    auxiliary += compute_weight_derivatives(block).each_row() % by_weight.head(auxiliary.n_cols);
  if (block_spec.has_intercept()) gradient[auxiliary_part_index(block) + 1][0] = by_weight.back();
  return residuals.loss() + block_spec.conjugate;
}

double SmoothObjective::evaluate(const arma::vec& point, arma::vec& gradient) {
  load_point(point);
  Factors parts = make_zeros_like(parts_);
  double objective = add_penalties(parts);
  for (Index block = 0; block < problem_.blocks.size(); ++block)
    objective += add_block(block, parts);
  gradient = flatten_factors(parts);
  return objective;
}

arma::vec SmoothObjective::estimate_hessian_diagonal() const {
  Factors parts = make_zeros_like(parts_);
  for (const ModeColumns& columns : columns_)
    parts[columns.mode].each_row() += build_mode_penalty(problem_, state_, columns).ridge.t();
  for (Index block = 0; block < problem_.blocks.size(); ++block) {
    const Block& block_spec = problem_.blocks[block];
    const BlockView view(problem_, state_, block);
    const Kruskal& model = view.model();
    Residuals residuals(problem_, state_, block);
    const Factors curvatures = residuals.compute_information();
    double information = 0;
    for (Index position = 0; position < block_spec.order(); ++position) {
      const arma::vec levels = curvatures[position];
      const arma::rowvec squares =
          model.compute_mean_squares(position) % arma::square(model.weights.t());
      scatter_add(view, {block, position}, compute_product(levels, squares), parts);
      information = arma::accu(levels);
    }
    parts[auxiliary_part_index(block) + 1].fill(information);
    arma::mat& auxiliary = parts[auxiliary_part_index(block)];
    if (auxiliary.is_empty()) continue;
    const arma::rowvec by_weight = information * model.compute_mean_squares(block_spec.order());
    auxiliary = arma::square(compute_weight_derivatives(block));
    auxiliary.each_row() %= by_weight.head(auxiliary.n_cols);
    auxiliary.each_col() += block_spec.auxiliary;
  }
  return flatten_factors(parts);
}

// Diagonal preconditioning, without which both L-BFGS and CG converge slowly.
void minimize_by_gradient(const Problem& problem, State& state, Descent method, Monitor& monitor) {
  SmoothObjective objective(problem, state);
  arma::vec scales = 1 / arma::sqrt(objective.estimate_hessian_diagonal());
  scales(arma::find_nonfinite(scales)).ones();
  const Objective scaled = [&](const arma::vec& point, arma::vec& gradient) {
    const double value = objective.evaluate(point % scales, gradient);
    gradient %= scales;
    return value;
  };
  arma::vec gradient;
  scaled(minimize_objective(scaled, objective.point() / scales, method, monitor), gradient);
  state = objective.state();
}

}  // namespace rankfold::gmmm
