// Bindings of RPMTF's default model. `R/rpmtf_mixture.R` describes the lists.

#include "bindings.h"
#include "models/rpmtf/default_fit.h"
#include "models/rpmtf/foreground.h"
#include "solvers/conditional_mean.h"
#include "solvers/scatter.h"

using namespace rankfold;
using namespace rankfold::rpmtf;

namespace {

ProtectedSexp wrap_factor_posterior(const FactorPosterior& posterior) {
  return ProtectedSexp::create_list({{"means", posterior.means()},
                                     {"posterior_covariance", posterior.mean_covariance()},
                                     {"prior_mean", arma::vec(posterior.prior.mean.t())},
                                     {"prior_covariance", posterior.prior.covariance},
                                     {"odds", posterior.relative_odds},
                                     {"observed", posterior.observed_counts}});
}

FactorPosterior as_factor_posterior(SexpView list, Role role) {
  FactorPosterior posterior{
      role, {list["prior_mean"].as_vector().t(), list["prior_covariance"].as_matrix()}};
  posterior.set_point_estimates(list["means"].as_matrix());
  posterior.precisions.ones(posterior.row_count());
  posterior.relative_odds = list["odds"].as_vector();
  return posterior;
}

ProtectedSexp wrap_mixture_fit(const MixtureFit& fit) {
  const Parameters& parameters = fit.parameters;
  // Stored as doubles, since a cell index may exceed the range of R's integers.
  const arma::vec outliers = arma::conv_to<arma::vec>::from(fit.outlier_summary.flagged_cells) + 1;
  return ProtectedSexp::create_list({{"records", wrap_factor_posterior(parameters.records)},
                                     {"variables", wrap_factor_posterior(parameters.variables)},
                                     {"centres", fit.standardization.centres},
                                     {"scales", fit.standardization.scales},
                                     {"precisions", parameters.variables.precisions},
                                     {"inverse_shape", 1 / parameters.noise.prior.shape},
                                     {"variance", parameters.noise.prior.variance},
                                     {"outlier_odds", parameters.outlier_odds},
                                     {"outlier_scale", parameters.outlier_scale},
                                     {"outliers", outliers},
                                     {"record_losses", fit.outlier_summary.record_losses},
                                     {"score_transform", fit.low_rank.score_transform},
                                     {"loading_transform", fit.low_rank.loading_transform},
                                     {"bound", fit.elbo}});
}

ProtectedSexp wrap_initial_fit_method(InitialFitMethod method) {
  switch (method) {
    case InitialFitMethod::subsampled:
      return "subsampled";
    case InitialFitMethod::piecewise_constant:
      return "piecewise_constant";
    case InitialFitMethod::given_scores:
      return "given_scores";
    case InitialFitMethod::warm_start:
      return "warm_start";
    case InitialFitMethod::full:
      break;
  }
  return "full";
}

StoredMixture as_stored_mixture(SexpView list) {
  Parameters parameters;
  parameters.records = as_factor_posterior(list["records"], Role::records);
  parameters.variables = as_factor_posterior(list["variables"], Role::variables);
  parameters.variables.precisions = list["precisions"].as_vector();
  const double inverse_shape = list["inverse_shape"].as_double();
  parameters.noise.prior = {inverse_shape > 0 ? 1 / inverse_shape : HUGE_VAL,
                            list["variance"].as_double()};
  parameters.outlier_odds = list["outlier_odds"].as_double();
  parameters.outlier_scale = list["outlier_scale"].as_double();
  return {{list["centres"].as_vector(), list["scales"].as_vector()},
          std::move(parameters),
          list["variables"]["posterior_covariance"].as_matrix()};
}

}  // namespace

// [[Rcpp::export(rng = false)]]
double core_compute_row_evidence(SexpView cells, SexpView control) {
  const CallScope call(control);
  return compute_row_record_evidence(dynamic_cast<const DenseCells&>(*view_cells(cells)));
}

// [[Rcpp::export(rng = false)]]
SEXP core_fit_mixture(SexpView cells, SexpView settings, SexpView control) {
  const CallScope call(control);
  MixtureOptions options;
  options.record_mode = settings["mode"].as_index();
  if (!settings["rank"].is_null()) options.max_rank = settings["rank"].as_count();
  if (!settings["scores"].is_null()) options.scores = settings["scores"].as_matrix();
  if (!settings["previous"].is_null()) options.previous = as_stored_mixture(settings["previous"]);
  if (!settings["seed"].is_null()) options.seed = settings["seed"].as_count();
  options.stopping = as_stopping(settings);
  const MixtureFit fit = fit_mixture(dynamic_cast<const DenseCells&>(*view_cells(cells)), options);
  const Parameters& parameters = fit.parameters;
  const Factors variance =
      settings["variance"].as_bool()
          ? compute_variance_factors({parameters.records.moments, parameters.variables.moments},
                                     parameters.rank() + 1)
          : Factors{};
  return ProtectedSexp::create_list({{"mixture", wrap_mixture_fit(fit)},
                                     {"trace", fit.trace},
                                     {"status", wrap_status(fit.status)},
                                     {"method", wrap_initial_fit_method(fit.method)},
                                     {"variance", variance}});
}

// Fits the slices of `mode` in `cells` as new "records" or "variables", as `role` says.
// [[Rcpp::export(rng = false)]]
SEXP core_fit_new_slices(SexpView cells, SexpView mixture, int mode, SexpView role,
                         SexpView control) {
  const CallScope call(control);
  const Role new_role =
      as_enum<Role>(role.as_string(), {{"records", Role::records}, {"variables", Role::variables}});
  return wrap_mixture_fit(fit_new_slices(dynamic_cast<const DenseCells&>(*view_cells(cells)),
                                         new_role == Role::records ? mode - 1 : 2 - mode, new_role,
                                         as_stored_mixture(mixture)));
}

// The squared Mahalanobis distances of `points` under the minimum covariance determinant estimate
// from `bulk`. `blur` is the covariance of each point's measurement error.
// [[Rcpp::export(rng = false)]]
SEXP core_compute_robust_distances(SexpView points, SexpView bulk, SexpView blur,
                                   SexpView control) {
  const CallScope call(control);
  return ProtectedSexp(estimate_mcd_scatter(bulk.as_matrix(), blur.as_matrix())
                           .compute_squared_distances(points.as_matrix()));
}

// See `flag_foreground`. `shape` is a frame's height, width and channel count.
// [[Rcpp::export(rng = false)]]
SEXP core_flag_foreground(SexpView cells, SexpView shape, SexpView mixture, SexpView control) {
  const ProtectedSexp flags = ProtectedSexp::allocate_vector(LGLSXP, cells["values"].size());
  const CallScope call(control);
  const Dimensions lengths = as_dimensions(shape);
  flag_foreground(dynamic_cast<const DenseCells&>(*view_cells(cells)),
                  {lengths[0], lengths[1], lengths[2]}, as_stored_mixture(mixture), NA_LOGICAL,
                  LOGICAL(flags));
  return flags;
}

// [[Rcpp::export(rng = false)]]
SEXP core_impute_conditional_means(SexpView points, SexpView factor, SexpView control) {
  const CallScope call(control);
  arma::mat imputed = points.as_matrix();
  impute_conditional_means(imputed, factor.as_matrix());
  return ProtectedSexp(imputed);
}

// `x` times `y`, or its transpose times `y`. It takes the threads, and no BLAS.
// [[Rcpp::export(rng = false)]]
SEXP core_multiply(SexpView x, SexpView y, bool transposes, SexpView control) {
  const CallScope call(control);
  const arma::mat operand = y.as_matrix();
  arma::mat product(transposes ? x.columns() : x.rows(), operand.n_cols, arma::fill::none);
  contract({{x.doubles(), x.rows(), x.columns(), x.rows()}, nullptr},
           transposes ? Side::columns : Side::rows, as_input(operand), as_output(product));
  return ProtectedSexp(product);
}
