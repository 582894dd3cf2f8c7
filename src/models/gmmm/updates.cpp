#include "models/gmmm/updates.h"

#include <algorithm>
#include <cmath>

#include "models/gmmm/penalty.h"
#include "models/gmmm/prior.h"
#include "models/gmmm/smooth_mode.h"
#include "support/threads.h"

namespace rankfold::gmmm {
namespace {

// The trust region of a Newton step, as the root mean square change in the linear predictor.
constexpr double kTrustRadius = 1.5;

// See `damp_pooled_steps`.
constexpr double kPooledDamping = 1.5;

// If `is_uniform`, all rows take the same fraction of their steps, which keeps a column smooth.
void limit_steps(const arma::mat& previous, arma::mat& updated,
                 const arma::rowvec& link_sensitivity, double step, bool is_uniform = false) {
  if (step == 1 && link_sensitivity.is_zero()) return;
  updated -= previous;
  arma::vec step_norms = arma::sqrt(compute_product(arma::square(updated), link_sensitivity.t()));
  if (is_uniform) step_norms.fill(step_norms.max());
  updated.each_col() %=
      step * kTrustRadius / arma::clamp(step_norms, kTrustRadius, arma::datum::inf);
  updated += previous;
}

// The Gram matrix of n random cells exceeds the pooled one by a factor of up to (1 + sqrt(d /
// n))^2, for d effective degrees of freedom (Marchenko and Pastur). Steps that are divided by 1 + d
// / n converge fastest, and at d = n just barely. `errors` has each row's 1 / n.
void damp_pooled_steps(const Covariance& covariance, const arma::vec& errors,
                       const arma::mat& previous, arma::mat& means) {
  const arma::vec variances = covariance.compute_traces(
      arma::regspace<arma::uvec>(0, means.n_cols - 1), arma::eye(means.n_cols, means.n_cols));
  const arma::vec freedoms =
      arma::clamp(static_cast<double>(means.n_cols) -
                      arma::repmat(variances, errors.n_elem / variances.n_elem, 1),
                  0, arma::datum::inf);
  means -= previous;
  means.each_col() %= 1 / (1 + kPooledDamping * freedoms % errors);
  means += previous;
}

// Maps a block's levels to the rows of a mode.
struct RowMap {
  const arma::uvec& indices;
  bool has_identity_rows;

  // target[rows] += scale * values
  void add(double* target, const double* values, double scale) const {
    if (has_identity_rows) {
      get_kernels().multiply({values, indices.n_elem, 1, 0}, {&scale, 1, 1, 1},
                             {target, indices.n_elem, 1, 0}, Product::add);
      return;
    }
    for (Index level = 0; level < indices.n_elem; ++level)
      target[indices[level]] += scale * values[level];
  }
};

// The contribution of the `known` (fixed) columns, to be subtracted from the right-hand sides of
// the estimated ones.
arma::mat compute_known_terms(const BlockView& view, const NormalEquations& equations,
                              const arma::uvec& known) {
  const arma::mat& factor = view.model().factors[equations.position];
  arma::mat columns = factor.cols(known);
  columns.each_row() %= view.weights()(known).t();
  if (!equations.shared_gram.is_empty()) {
    const arma::vec scales = view.get_scales(equations.position);
    if (!scales.is_empty()) columns.each_col() %= scales;
    return compute_product(columns,
                           unpack_symmetric(equations.shared_gram, factor.n_cols).rows(known));
  }
  arma::mat known_terms(arma::size(factor), arma::fill::zeros);
  parallel_for(known_terms.n_cols, 8 * static_cast<double>(known_terms.n_cols * columns.n_elem),
               [&](Index a) {
                 for (Index b = 0; b < known.n_elem; ++b)
                   known_terms.col(a) += equations.systems.sums.col(known_terms.n_cols +
                                                                    get_packed_index(a, known[b])) %
                                         columns.col(b);
               });
  return known_terms;
}

}  // namespace

ModeSystem::ModeSystem(const Problem& problem, const State& state, Index mode,
                       const Options& options)
    : problem_(problem), columns_(problem, state, mode) {
  const Mode& mode_spec = problem.modes[mode];
  bool all_pooled = true;
  bool has_equal_scales = mode_spec.groups.size() == 1;
  for (const BlockDimension& dimension : mode_spec.block_dimensions) {
    const arma::vec scales =
        BlockView(problem, state, dimension.block).get_scales(dimension.position);
    all_pooled = all_pooled && state.is_pooled(problem.blocks[dimension.block]);
    has_equal_scales = has_equal_scales && (scales.is_empty() || scales.min() == scales.max());
  }
  const bool is_constrained = (state.constrained && mode_spec.penalty != Penalty::ridge) ||
                              state.is_shaped(mode_spec) || mode_spec.is_smooth();
  const bool uses_scaled_systems =
      all_pooled && !has_equal_scales && !is_constrained && state.is_variational() &&
      (!mode_spec.is_shared() ||
       mode_spec.groups.size() * options.min_mean_group_size <= mode_spec.size);
  if (!uses_scaled_systems)
    gram_.zeros(all_pooled && has_equal_scales ? 1 : mode_spec.size,
                get_packed_size(columns_.ids.size()));
  right_side_.zeros(mode_spec.size, columns_.ids.size());
  link_sensitivity_.zeros(columns_.ids.size());
}

void ModeSystem::add_gram(const BlockView& view, const Block& block,
                          const NormalEquations& equations, const arma::uvec& targets) {
  const arma::vec& weights = view.weights();
  const RowMap rows{block.rows[equations.position], block.has_identity_rows[equations.position]};
  arma::vec scales = view.get_scales(equations.position);
  if (scales.is_empty()) scales.ones(rows.indices.n_elem);
  const arma::uvec free = arma::find(targets != kNoColumn);
  if (gram_.n_rows == 0) {
    const arma::mat gram = unpack_symmetric(equations.shared_gram, weights.n_elem) %
                           compute_product(weights, weights.t());
    scaled_.push_back({targets(free), gram(free, free), arma::zeros(right_side_.n_rows)});
    scaled_.back().scales(rows.indices) = scales;
    return;
  }
  const Input gram = equations.gram();
  parallel_for(free.n_elem, 10 * static_cast<double>(gram_.n_rows * gram.columns),
               [&](Index index) {
                 const Index a = free[index];
                 for (const Index b : arma::uvec(free.head(index + 1))) {
                   double* target = gram_.colptr(get_packed_index(targets[a], targets[b]));
                   const double* source = gram.column(get_packed_index(a, b));
                   if (equations.shared_gram.is_empty()) {
                     rows.add(target, source, weights[a] * weights[b]);
                   } else if (gram_.n_rows > 1) {
                     rows.add(target, scales.memptr(), weights[a] * weights[b] * *source);
                   } else {
                     *target += weights[a] * weights[b] * *source * scales[0];
                   }
                 }
               });
}

void ModeSystem::add(const State& state, Index block, const NormalEquations& equations) {
  const BlockView view(problem_, state, block);
  const arma::vec& weights = view.weights();
  const Block& block_spec = problem_.blocks[block];
  const RowMap rows{block_spec.rows[equations.position],
                    block_spec.has_identity_rows[equations.position]};
  const arma::uvec targets = find_columns(columns_.ids, view.get_column_ids(equations.position));
  const arma::uvec known = arma::find(targets == kNoColumn);
  const arma::mat known_terms =
      known.is_empty() ? arma::mat() : compute_known_terms(view, equations, known);
  add_gram(view, block_spec, equations, targets);
  parallel_for(targets.n_elem, 10 * static_cast<double>(rows.indices.n_elem * targets.n_elem),
               [&](Index a) {
                 if (targets[a] == kNoColumn) return;
                 double* right_side = right_side_.colptr(targets[a]);
                 rows.add(right_side, equations.systems.right_side().column(a), weights[a]);
                 if (!known.is_empty()) rows.add(right_side, known_terms.colptr(a), -weights[a]);
               });
  if (state.is_pooled(block_spec))
    high_missing_.add(block_spec, state.blocks[block].noise, view, equations, targets);
  if (state.blocks[block].noise.is_gaussian()) return;
  const arma::rowvec squares = view.model().compute_mean_squares(equations.position);
  for (const Index a : arma::uvec(arma::find(targets != kNoColumn)))
    link_sensitivity_[targets[a]] =
        std::max(link_sensitivity_[targets[a]], weights[a] * weights[a] * squares[a]);
}

// Damps the covariance update by `step`. The log determinant is concave, so interpolating it gives
// a lower bound on that of the interpolated covariance.
void ModeSystem::blend_covariance(const State& state, Covariance& updated, double step) const {
  const Covariance* old = state.covariances[columns_.mode].get();
  if (step == 1 || old == nullptr || old->ids != updated.ids || updated.packed.is_empty() ||
      arma::size(old->packed) != arma::size(updated.packed)) {
    return;
  }
  updated.packed = step * updated.packed + (1 - step) * old->packed;
  updated.log_determinant = step * updated.log_determinant + (1 - step) * old->log_determinant;
  for (Index column = 0; column < old->smooth_priors.size(); ++column) {
    double& cost = updated.smooth_priors[column].covariance_cost;
    cost = step * cost + (1 - step) * old->smooth_priors[column].covariance_cost;
  }
}

Covariance ModeSystem::solve_per_row(const State& state, const RowPenalty& penalty,
                                     arma::mat& means) {
  if (state.correlations[columns_.mode] != nullptr) {
    gram_.each_row() +=
        pack_symmetric(columns_.get_prior_precision(state) - arma::eye(means.n_cols, means.n_cols));
  }
  // The inverses overwrite the Gram matrices, unless several tasks read the same one.
  arma::mat shared_inverse(1, gram_.n_cols);
  arma::mat& inverses = gram_.n_rows == 1 ? shared_inverse : gram_;
  const double log_determinant =
      solve_rows(as_input(gram_), as_input(right_side_), penalty, means,
                 state.is_variational() ? as_output(inverses) : Output{});
  const auto repeats = static_cast<double>(inverses.n_rows == 1 ? means.n_rows : 1);
  return {columns_.ids, std::move(inverses), {}, {}, repeats * log_determinant};
}

Covariance ModeSystem::solve_scaled(const State& state, arma::mat& means) {
  const Index mode = columns_.mode;
  const ScaledSystems systems{
      columns_.ids, std::move(scaled_),
      state.correlations[mode] == nullptr ? arma::mat() : columns_.get_prior_precision(state)};
  return systems.solve(right_side_, problem_.modes[mode].groups, state.covariances[mode].get(),
                       means);
}

arma::mat ModeSystem::solve_high_missing_rows(const State& state, RowPenalty penalty,
                                              const arma::mat& previous) const {
  const arma::uvec& rows = high_missing_.rows();
  if (rows.is_empty()) return {};
  arma::mat gram = gram_.n_rows > 1    ? arma::mat(gram_.rows(rows))
                   : gram_.n_rows == 1 ? arma::repmat(gram_, rows.n_elem, 1)
                                       : build_packed_grams(scaled_, rows, previous.n_cols);
  gram.each_row() += pack_symmetric(columns_.get_prior_precision(state) -
                                    arma::eye(previous.n_cols, previous.n_cols));
  arma::mat means = previous.rows(rows);
  arma::mat right_side = right_side_.rows(rows);
  high_missing_.correct_equations(means, gram, right_side);
  if (penalty.lasso.n_rows > 1) penalty.lasso = arma::mat(penalty.lasso.rows(rows));
  solve_rows(as_input(gram), as_input(right_side), penalty, means);
  return means;
}

// Solves for the components under the shape constraint, then for the unconstrained effects.
arma::mat ModeSystem::solve_shaped(const RowPenalty& penalty, arma::mat means) const {
  const Index rank = columns_.components.n_elem;
  const RowQuadratics rows{as_input(gram_), as_input(right_side_), penalty.ridge};
  solve_columns(rows, problem_.modes[columns_.mode].shape, 0, rank, means);
  solve_columns(rows, {}, rank, means.n_cols - rank, means);
  return means;
}

Covariance ModeSystem::solve_smooth(const State& state, bool selects_priors,
                                    arma::mat& means) const {
  const ModeConstraint& shape = problem_.modes[columns_.mode].shape;
  const RowQuadratics rows{as_input(gram_), as_input(right_side_), arma::zeros(means.n_cols)};
  Covariance covariance =
      solve_smooth_columns(rows, shape,
                           selects_priors ? select_smooth_priors(rows, *shape.roughness, means)
                                          : state.covariances[columns_.mode]->smooth_priors,
                           means);
  covariance.ids = columns_.ids;
  return covariance;
}

// For each row, its cells in pooled sparse blocks over the square of all its cells. Empty if the
// mode has no such block.
arma::vec ModeSystem::estimate_pooling_errors(const State& state) const {
  const Mode& mode = problem_.modes[columns_.mode];
  const auto is_approximate = [&](const BlockDimension& dimension) {
    const Block& block = problem_.blocks[dimension.block];
    return state.is_pooled(block) && block.is_pooled_sparse();
  };
  if (std::none_of(mode.block_dimensions.begin(), mode.block_dimensions.end(), is_approximate))
    return {};
  arma::mat counts(mode.size, 2, arma::fill::zeros);
  for (const BlockDimension& dimension : mode.block_dimensions) {
    const arma::uvec columns{is_approximate(dimension) ? Index{0} : Index{1}};
    counts(problem_.blocks[dimension.block].rows[dimension.position], columns) +=
        state.blocks[dimension.block].noise.modes[dimension.position].observed_counts;
  }
  return counts.col(0) / (arma::square(arma::sum(counts, 1)) + 1e-300);
}

Covariance ModeSystem::solve_independent_rows(const State& state, const RowPenalty& penalty,
                                              arma::mat& means) {
  const bool shaped = state.is_shaped(problem_.modes[columns_.mode]);
  const arma::mat shaped_means = shaped ? solve_shaped(penalty, means) : arma::mat();
  const arma::mat high_missing_means = solve_high_missing_rows(state, penalty, means);
  const arma::vec errors = estimate_pooling_errors(state);
  const arma::mat previous = errors.is_empty() ? arma::mat() : means;
  Covariance covariance =
      gram_.n_rows == 0 ? solve_scaled(state, means) : solve_per_row(state, penalty, means);
  if (!errors.is_empty()) damp_pooled_steps(covariance, errors, previous, means);
  if (!high_missing_means.is_empty()) means.rows(high_missing_.rows()) = high_missing_means;
  if (shaped) means = shaped_means;
  return covariance;
}

void ModeSystem::solve(State& state, double step, Refit refit, bool is_first_sweep) {
  if (columns_.ids.empty()) {
    state.covariances[columns_.mode] = nullptr;
    return;
  }
  const Mode& mode = problem_.modes[columns_.mode];
  const arma::mat previous = columns_.read(state);
  arma::mat means = previous;
  const RowPenalty penalty = build_mode_penalty(problem_, state, columns_);
  // If no step of the first sweep had a finite objective, the priors are still to be selected.
  const Covariance* old = state.covariances[columns_.mode].get();
  const bool selects_priors = is_first_sweep || old == nullptr || old->ids != columns_.ids;
  Covariance covariance = mode.is_smooth() ? solve_smooth(state, selects_priors, means)
                                           : solve_independent_rows(state, penalty, means);
  limit_steps(previous, means, link_sensitivity_, step, mode.is_smooth());
  means.head_cols(penalty.nonnegative).clamp(0, arma::datum::inf);
  if (state.is_variational()) {
    blend_covariance(state, covariance, step);
    covariance.sum = covariance.compute_weighted_sum(
        arma::regspace<arma::uvec>(0, means.n_cols - 1), arma::ones(means.n_rows));
    if (refit == Refit::levels_and_prior)
      update_prior(problem_, columns_, state, means, covariance);
    state.covariances[columns_.mode] = std::make_shared<Covariance>(std::move(covariance));
  }
  columns_.write(means, state);
  if (state.is_shaped(mode) && (step < 1 || !link_sensitivity_.is_zero()))
    project_onto_shape(problem_, state, columns_.mode);
}

void project_onto_shape(const Problem& problem, State& state, Index mode) {
  const arma::uvec components = ModeColumns(problem, state, mode).components;
  if (components.is_empty()) return;
  arma::mat columns = state.means[mode].cols(components);
  project_onto_constraint(problem.modes[mode].shape, columns);
  state.means[mode].cols(components) = columns;
}

void update_weights(const Problem& problem, State& state, Index block,
                    const NormalEquations& equations, double step) {
  const Block& block_spec = problem.blocks[block];
  const BlockView view(problem, state, block);
  const arma::mat previous = view.weights().t();
  if (previous.is_empty()) return;
  Quadratic quadratic = build_weight_equations(view, equations);
  // The penalized likelihood fixes the effects' scales, and the weights of a block without
  // auxiliary modes.
  const Index rank = view.components().n_elem;
  for (Index fixed = 0; fixed < previous.n_elem; ++fixed) {
    const bool free = fixed < rank ? state.is_variational() || !block_spec.auxiliary.is_empty()
                      : state.is_variational() ? !block_spec.effects[fixed - rank].fixed_weight
                                               : block_spec.effects[fixed - rank].is_intercept();
    if (free) continue;
    quadratic.right_side -= previous[fixed] * quadratic.gram.col(fixed);
    quadratic.gram.col(fixed).zeros();
    quadratic.gram.row(fixed).zeros();
  }
  arma::mat weights = previous;
  solve_rows(as_input(pack_symmetric(quadratic.gram)),
             as_input(arma::mat(quadratic.right_side.t())),
             build_weight_step_penalty(block_spec, state, previous.t()), weights);
  const arma::rowvec link_sensitivity = state.blocks[block].noise.is_gaussian()
                                            ? arma::zeros<arma::rowvec>(previous.n_elem)
                                            : view.model().compute_mean_squares(block_spec.order());
  limit_steps(previous, weights, link_sensitivity, step);
  // A zero weight marks an inactive component, and only pruning may deactivate one.
  if (state.is_variational()) weights.head_cols(rank).replace(0, 1e-100);
  set_block_weights(state, block, view.components(), weights.t());
}

}  // namespace rankfold::gmmm
