#include "models/cp/als.h"

#include <cmath>
#include <utility>

#include "solvers/constraints.h"

namespace rankfold {
namespace {

constexpr double kRelativeRoundingError = 4e-16;
// Half the scale of Laplace noise, divided by its median absolute value.
constexpr double kHalfScalePerMedian = 0.72;
constexpr double kCollapseLossFraction = 0.99;

}  // namespace

CpAlsSolver::CpAlsSolver(const Cells& data, const CpOptions& options)
    : data_(data),
      weighted_values_(options.weighted_values != nullptr ? *options.weighted_values : data),
      options_(options),
      method_(options.method),
      modes_(options.modes) {
  const std::vector<Index>& free_modes = options.free_modes;
  const bool pairs_sweeps = has_gram_loss() && data.is_cyclic_faster(options.rank) &&
                            data.stored_count() >= options_.schedule.min_cells_for_paired_sweeps &&
                            std::is_sorted(free_modes.begin(), free_modes.end());
  workspace_.is_cyclic = free_modes.size() == data.order() && (!options.accelerate || pairs_sweeps);
}

void CpAlsSolver::set_initial_factors(Factors factors) {
  set_factors(std::move(factors));
  accelerator_ = {};
  point_.reset();
  signs_.clear();
  if (method_ == CpMethod::absolute && !smoothing_) initialize_huber_width();
}

void CpAlsSolver::pool_curvatures() {
  is_pooled_ = options_.allows_pooling && method_ == CpMethod::absolute;
}

void CpAlsSolver::run_damped_sweeps() {
  double parameters = 0;
  for (const arma::mat& factor : model_.factors) parameters += static_cast<double>(factor.n_elem);
  const double undersampling = std::min(
      options_.schedule.min_cells_per_parameter * parameters / options_.observed_count, 1.0);
  const double slow_sweep_count =
      method_ == CpMethod::complete ? 0 : options_.schedule.max_slow_sweep_count * undersampling;
  for (auto round = static_cast<Index>(slow_sweep_count); round > 0; --round) {
    run_sweep(options_.schedule.damping_decay *
              std::pow(options_.schedule.slow_damping_decay, -static_cast<double>(round)));
  }
  for (Index round = 1; round <= options_.schedule.damped_sweep_count; ++round) {
    run_sweep(std::pow(options_.schedule.damping_decay, static_cast<double>(round)));
  }
  balance_norms();
}

bool CpAlsSolver::is_collapsing() {
  if (!options_.adaptive_ridge.is_active() || smoothing_) return false;
  evaluate_objective();
  return loss_ > kCollapseLossFraction * options_.squares;
}

void CpAlsSolver::select_smoothing_strengths(const StoppingRule& stopping) {
  const Index selection_count =
      std::min(divide_ceil(stopping.max_sweeps, kWeightSelectionStopping.max_sweeps),
               kMaxWeightSelectionCount);
  for (Index selection = 0; selection < selection_count; ++selection) {
    Monitor monitor(kWeightSelectionStopping, Monitor::Role::inner);
    while (selection > 0 && monitor.is_running()) record_sweep(monitor, run_accelerated_sweep());
    evaluate_objective();
    modes_.set_selection_variance(estimate_noise_squares(loss_) / options_.observed_count);
    run_sweep();
    modes_.set_selection_variance({});
    accelerator_ = {};
  }
}

CpResult CpAlsSolver::run(const StoppingRule& stopping) {
  if (!options_.symmetric.empty()) symmetrize_factors();
  if (modes_.has_smooth_mode()) select_smoothing_strengths(stopping);
  Monitor monitor(stopping);
  DegeneracyDetector detector;
  while (monitor.is_running()) {
    if (is_pooled_ && monitor.sweep_count() == options_.schedule.pooled_sweep_count) {
      is_pooled_ = false;
      set_initial_factors(model_.factors);
    }
    if (monitor.sweep_count() == options_.schedule.sweeps_before_single_precision)
      run_single_precision_sweeps(monitor, detector, stopping);
    if (!options_.accelerate) run_sweep();
    record_sweep(monitor, options_.accelerate ? run_accelerated_sweep() : evaluate_after_sweep());
    detector.record_inner_products(compute_hadamard_except(grams_, data_.order()));
    if (stopping.tolerance > 0 && detector.should_stop(monitor)) break;
  }
  return {model_.factors,
          monitor.trace(),
          compute_ridge(loss_),
          smoothing_ ? smoothing_->width : 0,
          monitor.status(),
          detector.find_diverging_components(monitor),
          loss_,
          modes_.get_complexity()};
}

arma::mat CpAlsSolver::contract_residuals(const Factors& terms, Index mode) {
  if (method_ == CpMethod::masked) {
    return weighted_values_.compute_mttkrp(terms, mode, workspace_) -
           contract_masked_model(terms, mode);
  }
  if (method_ == CpMethod::complete) {
    Factors inner_products;
    for (Index other = 0; other < terms.size(); ++other) {
      inner_products.push_back(compute_cross_product(model_.factors[other], terms[other]));
    }
    return data_.compute_mttkrp(terms, mode, workspace_) -
           compute_product(model_.factors[mode], compute_hadamard_except(inner_products, mode));
  }
  Pass next = create_pass();
  next.sums = Sums::right_side;
  next.response = Response::residual;
  next.probe = &terms;
  // Modes that share a pass may reuse it, since the model and the contracted terms are unchanged.
  next.reuse_weights = mode > 0;
  return data_.visit(model_, next, mode, workspace_).sums * get_shared_curvature();
}

double CpAlsSolver::compute_directional_curvature(const Factors& term) {
  if (method_ == CpMethod::complete) return 1;
  Factors squares = term;
  for (arma::mat& factor : squares) factor = arma::square(factor);
  if (method_ == CpMethod::masked) {
    const arma::mat sums = options_.observed_mask->compute_mttkrp(squares, 0, mask_workspace_);
    return sums.n_rows == 1 ? sums[0] * arma::accu(squares.front())
                            : compute_inner_product(sums, squares.front());
  }
  Pass next = is_imputing() ? Pass{{{Loss::imputed}}} : create_pass();
  next.sums = Sums::right_side;
  next.response = Response::curvature;
  next.probe = &squares;
  return compute_inner_product(data_.visit(model_, next, 0, workspace_).sums, squares.front());
}

void CpAlsSolver::set_factors(Factors factors) {
  model_.factors = std::move(factors);
  grams_ = compute_gram_matrices(model_.factors);
  first_mode_state_ = FirstModeState::stale;
}

void CpAlsSolver::initialize_huber_width() {
  HuberSmoothing smoothing{std::max(1e3 / std::sqrt(options_.observed_count), options_.min_width),
                           options_.min_width};
  smoothing.initialize_width(options_.observed_count, [&](double width) {
    const CellRule rule{is_pooled_ ? Loss::imputed : Loss::absolute, 1, 1, width};
    return data_.visit(model_, {{rule}, Sums::none}, 0, workspace_).total;
  });
  smoothing.anneal = options_.anneal;
  smoothing_ = smoothing;
}

Pass CpAlsSolver::create_pass() const {
  Pass pass;
  if (is_imputing()) {
    pass.rules.front() = {Loss::imputed, get_relaxation_factor(), 1,
                          is_pooled_ ? smoothing_->width : 0};
    pass.sums = Sums::right_side;
  } else if (smoothing_) {
    pass.rules.front() = {Loss::absolute, get_absolute_precision(), 1, smoothing_->width};
  }
  return pass;
}

double CpAlsSolver::get_absolute_precision() const {
  return 0.5 / std::sqrt(options_.observed_count);
}

// Imputation majorizes every cell's curvature by the maximum. Missing cells have zero curvature, as
// does the half of the cells outside the Huber width, so the residuals are over-relaxed to
// compensate.
double CpAlsSolver::get_relaxation_factor() const {
  return std::min(is_pooled_ ? 2 : data_.size() / options_.observed_count, options_.max_relaxation);
}

// The curvature of every cell, if the rows share their Gram matrix.
double CpAlsSolver::get_shared_curvature() const {
  if (!is_imputing()) return 1;
  return (is_pooled_ ? get_absolute_precision() / smoothing_->width : 1) / get_relaxation_factor();
}

// The noise's sum of squares, or its robust equivalent under the absolute loss.
double CpAlsSolver::estimate_noise_squares(double loss) const {
  return smoothing_ ? kHalfScalePerMedian * smoothing_->width * std::sqrt(options_.observed_count)
                    : loss;
}

double CpAlsSolver::compute_ridge(double loss) const {
  return options_.ridge + options_.adaptive_ridge.compute_strength(estimate_noise_squares(loss));
}

double CpAlsSolver::compute_objective(double loss) const {
  double squares = 0;
  for (const Index mode : options_.free_modes) {
    const arma::vec columns = grams_[mode].diag();
    squares += arma::accu(columns.head(options_.modes[mode].count_free_columns(model_.rank())));
  }
  if (smoothing_ || !options_.adaptive_ridge.is_active())
    return loss + compute_ridge(loss) * squares;
  return options_.adaptive_ridge.compute_objective(loss, squares);
}

// The magnitude of the terms that sum to the squared error.
double CpAlsSolver::compute_term_magnitude() const {
  // Weights that are high where the data is large raise all terms.
  return (method_ == CpMethod::masked ? std::max(options_.squares, 1.0) : 1) *
         (1 + arma::trace(compute_hadamard_except(grams_, data_.order())));
}

double CpAlsSolver::compute_gram_loss(const RowSystems& systems, Index mode) const {
  const double model_squares = method_ == CpMethod::masked
                                   ? compute_masked_model_squares(mode)
                                   : arma::accu(compute_hadamard_except(grams_, data_.order()));
  return std::max(options_.squares - 2 * compute_inner_product(systems.sums, model_.factors[mode]) +
                      model_squares,
                  0.0) +
         modes_.compute_penalty(model_.factors, grams_);
}

// Switches to explicit residuals if `loss` is within the cancellation error of the Gram matrices.
// Returns whether it switched.
bool CpAlsSolver::switch_to_residuals(double loss) {
  if (!has_gram_loss() || !options_.allows_cell_pass || workspace_.is_single_precision ||
      loss > kCancellationThreshold * compute_term_magnitude())
    return false;
  method_ = method_ == CpMethod::masked ? CpMethod::weighted : CpMethod::imputed;
  return true;
}

void CpAlsSolver::compute_normal_equations(Index mode) {
  if (has_gram_loss()) {
    systems_ = {
        weighted_values_.compute_mttkrp(model_.factors, mode, workspace_), model_.rank(), {}};
    if (method_ == CpMethod::masked) masked_grams_ = compute_masked_grams(mode);
    return;
  }
  Pass next = create_pass();
  next.reuse_weights = mode != options_.free_modes.front() && signs_.empty();
  const double previous_loss = systems_.total.loss;
  systems_ = data_.visit(model_, next, mode, workspace_);
  if (is_imputing()) systems_.sums *= get_shared_curvature();
  if (is_pooled_) systems_.total.loss *= get_absolute_precision();
  // A cached pass returns the loss from before the last solve.
  if (next.reuse_weights && systems_.total.loss == previous_loss) return;
  loss_ = 2 * systems_.total.loss + modes_.compute_penalty(model_.factors, grams_);
  bound_ = compute_objective(loss_);
}

// The pass that evaluates the objective is reused as the first pass of the next sweep.
double CpAlsSolver::evaluate_objective() {
  const Index mode = options_.free_modes.front();
  compute_normal_equations(mode);
  first_mode_state_ = FirstModeState::evaluated;
  if (has_gram_loss()) loss_ = compute_gram_loss(systems_, mode);
  return switch_to_residuals(loss_) ? evaluate_objective() : compute_objective(loss_);
}

// The result views `systems_` and `shared_gram`.
RowQuadratics CpAlsSolver::create_quadratics(Index mode, double damping,
                                             arma::rowvec& shared_gram) const {
  shared_gram = get_shared_curvature() * pack_symmetric(compute_hadamard_except(grams_, mode));
  const Input gram = method_ == CpMethod::masked                      ? as_input(masked_grams_)
                     : method_ == CpMethod::complete || is_imputing() ? as_input(shared_gram)
                                                                      : systems_.gram();
  arma::vec ridge(model_.rank(),
                  arma::fill::value(damping > 0 ? options_.ridge : compute_ridge(loss_)));
  for (Index column = 0; damping > 0 && column < model_.rank(); ++column) {
    ridge[column] +=
        damping * arma::mean(arma::vec(gram.column(get_packed_index(column, column)), gram.rows));
  }
  return {gram, systems_.right_side(), ridge};
}

void CpAlsSolver::solve_mode(Index mode, double damping) {
  arma::rowvec shared_gram;
  modes_.solve(create_quadratics(mode, damping, shared_gram), model_.factors, grams_, mode);
}

// Updates each free mode in order, and the symmetric modes last.
void CpAlsSolver::run_sweep(double damping) {
  const std::vector<Index>& symmetric_modes = options_.symmetric;
  for (const Index mode : options_.free_modes) {
    const FirstModeState state = std::exchange(first_mode_state_, FirstModeState::stale);
    if (!signs_.empty() && std::count(symmetric_modes.begin(), symmetric_modes.end(), mode) > 0)
      continue;
    if (state == FirstModeState::stale) compute_normal_equations(mode);
    if (state != FirstModeState::solved) solve_mode(mode, damping);
  }
  if (smoothing_) smoothing_->update_width(systems_.total, options_.observed_count);
  if (!signs_.empty()) return solve_symmetric_modes();
  if (has_gram_loss()) loss_ = compute_gram_loss(systems_, options_.free_modes.back());
}

// Equalizes each component's norm across the modes where it is free. That scaling minimises the
// ridge penalty, and removes scale drift from the accelerator's history.
void CpAlsSolver::balance_norms() {
  const Index rank = model_.rank();
  arma::vec logarithms(rank, arma::fill::zeros);
  arma::vec modes(rank, arma::fill::zeros);
  for (const Index mode : options_.free_modes) {
    const Index free_count = options_.modes[mode].count_free_columns(rank);
    logarithms.head(free_count) += arma::log(arma::vec(grams_[mode].diag()).head(free_count));
    modes.head(free_count) += 1;
  }
  for (const Index mode : options_.free_modes) {
    arma::vec scales(rank, arma::fill::ones);
    for (Index column = 0; column < options_.modes[mode].count_free_columns(rank); ++column) {
      const double square = std::exp(logarithms[column] / modes[column]);
      if (square > 0) scales[column] = std::sqrt(square) / std::sqrt(grams_[mode](column, column));
    }
    model_.factors[mode].each_row() %= scales.t();
    grams_[mode].each_row() %= scales.t();
    grams_[mode].each_col() %= scales;
  }
}

double CpAlsSolver::evaluate_after_sweep() {
  const bool is_loss_current = has_gram_loss() && !switch_to_residuals(loss_);
  return is_loss_current ? compute_objective(loss_) : evaluate_objective();
}

// Variable projection: if the first mode's solution is independent of its previous value, the other
// modes are the whole state. The first is the longest, so this removes most of the accelerator's
// work.
bool CpAlsSolver::is_first_mode_eliminated() const {
  return has_gram_loss() && options_.free_modes.size() > 1 && signs_.empty() &&
         !options_.modes[options_.free_modes.front()].has_coupled_rows();
}

// Sets `modes` to `values` and returns the objective, after solving the first mode if
// `eliminates_first`.
double CpAlsSolver::evaluate_with(const std::vector<Index>& modes, const arma::vec& values,
                                  bool eliminates_first) {
  unflatten_factors(values, model_.factors, modes);
  for (const Index mode : modes) {
    arma::mat& factor = model_.factors[mode];
    project_onto_constraint(options_.modes[mode], factor);
    grams_[mode] = compute_cross_product(factor, factor);
  }
  first_mode_state_ = FirstModeState::stale;
  if (!signs_.empty()) set_symmetric_factor(model_.factors[options_.symmetric.front()]);
  if (!eliminates_first) return evaluate_objective();
  const Index first = options_.free_modes.front();
  compute_normal_equations(first);
  solve_mode(first, 0);
  first_mode_state_ = FirstModeState::solved;
  if (has_gram_loss()) loss_ = compute_gram_loss(systems_, first);
  return evaluate_after_sweep();
}

double CpAlsSolver::run_accelerated_sweep() {
  const bool eliminates_first = is_first_mode_eliminated();
  const std::vector<Index> accelerated_modes(
      options_.free_modes.begin() + (eliminates_first ? 1 : 0), options_.free_modes.end());
  if (eliminates_first && workspace_.is_cyclic && point_.is_empty()) {
    point_ = flatten_factors(model_.factors, accelerated_modes);
    run_sweep();
    return evaluate_after_sweep();
  }
  const arma::vec point = point_.is_empty() ? flatten_factors(model_.factors, accelerated_modes)
                                            : std::exchange(point_, {});
  run_sweep();
  balance_norms();
  const arma::vec image = flatten_factors(model_.factors, accelerated_modes);
  const std::optional<arma::vec> proposal = accelerator_.propose_point(point, image);
  if (!proposal) return evaluate_after_sweep();
  // With one free mode, `bound_` would accept a proposal that reverses the whole sweep.
  const double bound = has_gram_loss()                  ? compute_objective(loss_)
                       : options_.free_modes.size() > 1 ? bound_
                                                        : evaluate_objective();
  const double tolerance = estimate_rounding_error(bound);
  const double image_loss = loss_;
  const double objective = evaluate_with(accelerated_modes, *proposal, eliminates_first);
  if (objective <= bound + tolerance) return objective;
  accelerator_.reject_proposal();
  // The adaptive ridge of the first mode's solve follows the loss.
  loss_ = image_loss;
  return evaluate_with(accelerated_modes, image, eliminates_first);
}

// The rounding error of `objective`.
double CpAlsSolver::estimate_rounding_error(double objective) const {
  if (workspace_.is_single_precision) return estimate_single_rounding_error();
  if (has_gram_loss()) return kRelativeRoundingError * compute_term_magnitude();
  return smoothing_ ? 0 : kRelativeRoundingError * std::sqrt(objective) + 1e-27;
}

void CpAlsSolver::record_sweep(Monitor& monitor, double objective) const {
  if (smoothing_) {
    monitor.record_scaled_objective(objective,
                                    smoothing_->width * std::sqrt(options_.observed_count));
  } else {
    monitor.record_objective(objective, estimate_rounding_error(objective));
  }
}

}  // namespace rankfold
