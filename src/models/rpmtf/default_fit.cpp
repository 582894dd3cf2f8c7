#include "models/rpmtf/default_fit.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "models/rpmtf/new_records.h"
#include "models/rpmtf/new_variables.h"
#include "models/rpmtf/search.h"
#include "solvers/subspace.h"

namespace rankfold::rpmtf {
namespace {

// The table has the longer mode first; if the lengths are equal, the records.
bool is_transposed(const DenseCells& data, Index record_mode) {
  const Dimensions& size = data.dimensions();
  return size[0] == size[1] ? record_mode == 1 : size[0] < size[1];
}

Table create_table(const DenseCells& data, Index record_mode,
                   const Standardization& standardization) {
  const bool transposed = is_transposed(data, record_mode);
  return {std::make_shared<arma::mat>(
              standardize_data(data, 1 - record_mode, standardization, transposed)),
          transposed ? 1 - record_mode : record_mode};
}

// Initializes the records with an orthogonal basis of the centred `scores`. The centres model the
// constant.
Mixture initialize_from_scores(const Table& table, const arma::vec& min_noise, arma::mat scores) {
  const Index count = scores.n_rows;
  Parameters start = create_rank_zero_parameters(table, min_noise);
  if (scores.n_cols > 0) {
    normalize_columns(scores);
    scores.each_row() -= arma::mean(scores);
    const SingularTriplets svd =
        compute_product_svd(scores, arma::eye(scores.n_cols, scores.n_cols));
    scores = svd.left.cols(arma::find(svd.values > 1e-7)) * std::sqrt(count);
  }
  start.records.initialize_from_means(arma::join_rows(scores, arma::ones(count)));
  // A standard normal prior: loadings up to one scale unit are plausible.
  start.variables.prior = {arma::zeros<arma::rowvec>(scores.n_cols + 1),
                           arma::eye(scores.n_cols + 1, scores.n_cols + 1)};
  Mixture model = score_variables(table, std::move(start), min_noise);
  model.fit_variables(true);
  return model;
}

// On different data, a previous fit's noise could flag every cell, so only its scores are usable.
bool is_same_standardization(const Standardization& previous,
                             const Standardization& standardization) {
  return arma::all(previous.centres == standardization.centres) &&
         arma::all(previous.scales == standardization.scales);
}

Mixture resume_mixture(const Table& table, const arma::vec& min_noise, StoredMixture stored) {
  stored.parameters.min_noise = min_noise;
  Mixture model(table, std::move(stored.parameters));
  model.update_weights();
  return model;
}

bool is_piecewise_constant(const Mixture& model, const SearchOptions& options) {
  const arma::vec floor_ratios = model.variables.precisions % arma::square(model.min_noise);
  return arma::median(floor_ratios) > 0.5 &&
         arma::accu(model.variables.outlier_counts) <
             options.max_piecewise_outlier_fraction * model.observed_count();
}

InitialFit compute_initial_fit(const Table& table, const Standardization& standardization,
                               const MixtureOptions& options, Index max_rank) {
  const SearchOptions& search = options.search;
  const auto fit_with_min_noise = [&](const arma::vec& min_noise, double initial_min_noise) {
    if (!options.scores)
      return search_on_subsamples(table, min_noise, {max_rank, options.seed, initial_min_noise},
                                  search);
    const bool can_resume =
        options.previous &&
        is_same_standardization(options.previous->standardization, standardization);
    InitialFit initial = can_resume
                             ? InitialFit{resume_mixture(table, min_noise, *options.previous),
                                          InitialFitMethod::warm_start}
                             : InitialFit{initialize_from_scores(table, min_noise, *options.scores),
                                          InitialFitMethod::given_scores};
    drop_excess_components(initial.model, max_rank, search);
    return initial;
  };
  if (!standardization.piecewise_min_noise.is_empty()) {
    InitialFit piecewise = fit_with_min_noise(
        arma::clamp(standardization.piecewise_min_noise, search.piecewise_search_min_noise, 1),
        search.piecewise_initial_min_noise);
    if (is_piecewise_constant(piecewise.model, search)) {
      piecewise.model.min_noise = standardization.piecewise_min_noise;
      if (!options.scores) piecewise.method = InitialFitMethod::piecewise_constant;
      return piecewise;
    }
  }
  return fit_with_min_noise(standardization.min_noise, 0);
}

// With the weights fixed, every step is coordinate ascent on the ELBO. No cell can become an
// outlier, so the noise needs no lower bound for quantization.
void refine_with_fixed_weights(Mixture& model, const StoppingRule& stopping, MixtureFit& fit) {
  const arma::vec precisions = model.variables.precisions;
  const arma::vec min_noise = model.min_noise;
  model.min_noise = fit.standardization.resolutions;
  Monitor monitor(stopping);
  while (monitor.is_running()) {
    if (monitor.sweep_count() > 0) model.fit_records(true);
    monitor.record_scaled_objective(model.fit_variables(true), model.observed_count());
  }
  fit.trace = monitor.trace();
  if (fit.status == Status::converged) fit.status = monitor.status();
  model.min_noise = min_noise;
  model.variables.precisions = precisions;
}

void fit_factor(Mixture& model, Role role) {
  if (role == Role::records) return model.fit_records(false);
  model.fit_variables(false);
}

void iterate_factor(Mixture& model, Role role, const StoppingRule& stopping) {
  for (Monitor monitor(stopping, Monitor::Role::inner); monitor.is_running();) {
    const double previous_elbo = model.elbo;
    fit_factor(model, role);
    model.update_weights();
    model.factor(role).fit_odds(model.outlier_odds);
    monitor.record_change(-model.elbo,
                          std::abs(model.elbo - previous_elbo) / (model.observed_count() + 1));
  }
}

// Records with many variables converge on a subsample of the variables, and then need one step on
// all of them.
Mixture fit_new_records(const Table& table, StoredMixture stored, const SearchOptions& options) {
  const Index count = table.slice_count(Role::variables);
  if (count <= 2 * options.scoring_variable_count) {
    Mixture model = score_records(table, std::move(stored.parameters), stored.loading_covariance);
    iterate_factor(model, Role::records, options.scoring_stopping);
    return model;
  }
  arma::uvec indices = arma::regspace<arma::uvec>(0, options.scoring_variable_count - 1);
  // Stratified sampling with golden-ratio offsets, which do not alias with any image width.
  indices.transform([&](Index index) {
    return static_cast<Index>((static_cast<double>(index) +
                               std::fmod(0.618033988749895 * static_cast<double>(index), 1)) *
                              static_cast<double>(count) /
                              static_cast<double>(options.scoring_variable_count));
  });
  FactorPosterior& variables = stored.parameters.variables;
  variables.observed_counts = variables.outlier_counts.zeros(count);
  FactorPosterior all_variables = std::exchange(variables, variables.select_rows(indices));
  Parameters subsample_fit =
      fit_new_records(table.select_slices(Role::variables, indices), std::move(stored), options);
  subsample_fit.variables = std::move(all_variables);
  Mixture model(table, std::move(subsample_fit));
  model.update_weights();
  model.fit_records(false);
  return model;
}

}  // namespace

MixtureFit fit_mixture(const DenseCells& data, const MixtureOptions& options) {
  MixtureFit fit{estimate_standardization(data, 1 - options.record_mode), {}, {}};
  const Table table = create_table(data, options.record_mode, fit.standardization);
  const Index max_rank = options.max_rank.value_or(table.values->n_cols);
  auto [model, method] = compute_initial_fit(table, fit.standardization, options, max_rank);
  fit.method = method;
  fit.status = model.iterate_to_convergence(options.stopping);
  if (restart_outlying_records(model, model.variables.mean_covariance()))
    fit.status = model.iterate_to_convergence(options.stopping);
  fit.outlier_summary = flag_outliers(model, is_transposed(data, options.record_mode));
  fit.elbo = model.elbo;
  refine_with_fixed_weights(model, options.stopping, fit);
  fit.low_rank = compute_low_rank_part(model, fit.standardization, max_rank);
  fit.parameters = std::move(model);
  return fit;
}

MixtureFit fit_new_slices(const DenseCells& data, Index record_mode, Role role,
                          StoredMixture stored, const SearchOptions& options) {
  Standardization standardization = role == Role::records
                                        ? stored.standardization
                                        : estimate_standardization(data, 1 - record_mode);
  const Table table = create_table(data, record_mode, standardization);
  Mixture model = role == Role::records ? fit_new_records(table, std::move(stored), options)
                                        : score_variables(table, std::move(stored.parameters),
                                                          standardization.min_noise);
  if (role == Role::variables) iterate_factor(model, role, options.scoring_stopping);
  OutlierSummary outlier_summary = flag_outliers(model, is_transposed(data, record_mode));
  fit_factor(model, role);
  return {std::move(standardization), std::move(model), std::move(outlier_summary)};
}

}  // namespace rankfold::rpmtf
