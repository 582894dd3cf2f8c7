#include "bindings.h"
#include "models/rpmtf/admm.h"
#include "models/rpmtf/fit.h"
#include "models/rpmtf/robust_scale.h"

using namespace rankfold;

namespace {

LaplaceOptions as_laplace_options(SexpView list) {
  LaplaceOptions options;
  options.method =
      as_enum<LaplaceMethod>(list["method"].as_string(), {{"auto", LaplaceMethod::automatic},
                                                          {"em", LaplaceMethod::em},
                                                          {"vb", LaplaceMethod::variational}});
  if (!list["width"].is_null()) options.width = list["width"].as_double();
  const arma::vec ridges = list["ridges"].as_vector();
  options.ridge_u = ridges[0];
  options.ridge_s = ridges[1];
  options.ridge_v = ridges[2];
  options.centre = list["centre"].as_double();
  options.range = list["range"].as_double();
  options.observed_count = list["observed"].as_double();
  options.stopping = as_stopping(list);
  return options;
}

}  // namespace

// [[Rcpp::export(rng = false)]]
SEXP core_decompose_by_admm(SexpView cells, SexpView settings, SexpView control) {
  const CallScope call(control);
  AdmmOptions options;
  if (!settings["rank"].is_null()) options.max_rank = settings["rank"].as_count();
  options.penalty_weight = settings["strength"].as_double();
  options.centre = settings["centre"].as_double();
  options.range = settings["range"].as_double();
  options.observed_count = settings["observed"].as_double();
  options.seed = settings["seed"].as_count();
  const SingularTriplets svd =
      decompose_by_admm(dynamic_cast<const DenseCells&>(*view_cells(cells)), options);
  return ProtectedSexp::create_list(
      {{"left", svd.left}, {"values", svd.values}, {"right", svd.right}});
}

// Each cell's absolute residual, divided by the larger of its row's and its column's robust scale.
// [[Rcpp::export(rng = false)]]
SEXP core_compute_scaled_residuals(SexpView cells, SexpView factors, double floor,
                                   SexpView control) {
  const ProtectedSexp values = ProtectedSexp::allocate_vector(REALSXP, cells["values"].size());
  const CallScope call(control);
  compute_scaled_residuals(dynamic_cast<const DenseCells&>(*view_cells(cells)),
                           factors.as_matrices(), floor, REAL(values));
  return values;
}

// `start` holds U, S and V.
// [[Rcpp::export(rng = false)]]
SEXP core_fit_laplace_model(SexpView cells, SexpView start, SexpView options, SexpView control) {
  const CallScope call(control);
  const Factors factors = start.as_matrices();
  const LaplaceResult result =
      fit_laplace_model(dynamic_cast<const DenseCells&>(*view_cells(cells)),
                        {factors[0], factors[1], factors[2]}, as_laplace_options(options));
  return ProtectedSexp::create_list({{"u", result.factors.u},
                                     {"s", result.factors.s},
                                     {"v", result.factors.v},
                                     {"trace", result.trace},
                                     {"status", wrap_status(result.status)},
                                     {"width", result.width},
                                     {"variance", result.variance}});
}

// [[Rcpp::export(rng = false)]]
SEXP core_estimate_robust_scale(SexpView x) {
  const RobustScale result = estimate_robust_scale(x.as_matrix());
  return ProtectedSexp::create_list(
      {{"centre", result.centre}, {"range", result.range}, {"robust_scale", result.scale}});
}
