#include "bindings.h"
#include "models/cp/fit.h"
#include "solvers/levenberg_marquardt.h"
#include "tensor/compressed.h"
#include "tensor/connected_components.h"

using namespace rankfold;

namespace {

CpOptions as_cp_options(SexpView list) {
  CpOptions options;
  options.rank = list["rank"].as_count();
  options.method = as_enum<CpMethod>(list["method"].as_string(), {{"complete", CpMethod::complete},
                                                                  {"masked", CpMethod::masked},
                                                                  {"imputed", CpMethod::imputed},
                                                                  {"weighted", CpMethod::weighted},
                                                                  {"absolute", CpMethod::absolute},
                                                                  {"poisson", CpMethod::poisson}});
  options.free_modes = arma::conv_to<std::vector<Index>>::from(list["free"].as_indices());
  options.modes = as_constraints(list);
  options.symmetric = arma::conv_to<std::vector<Index>>::from(
      arma::uvec(arma::find(list["symmetric"].as_vector())));
  options.ridge = list["ridge"].as_double();
  options.adaptive_ridge = {list["ridge_per_loss"].as_double()};
  options.accelerate = list["accelerate"].as_bool();
  options.allows_cell_pass = list["allows_cell_pass"].as_bool();
  options.max_relaxation = list["max_relaxation"].as_double();
  options.squares = list["squares"].as_double();
  options.observed_count = list["observed"].as_double();
  options.min_width = list["min_width"].as_double();
  options.anneal = list["anneal"].as_bool();
  options.allows_pooling = list["allows_pooling"].as_bool();
  options.stopping = as_stopping(list);
  return options;
}

CpStart as_cp_start(SexpView list) {
  if (!list["factors"].is_null()) return {StartKind::supplied, list["factors"].as_matrices()};
  const auto kind = as_enum<StartKind>(list["kind"].as_string(), {{"random", StartKind::random},
                                                                  {"damped", StartKind::damped},
                                                                  {"greedy", StartKind::greedy}});
  return {kind, {}, list["seed"].as_count()};
}

std::unique_ptr<Cells> view_optional_cells(SexpView cells) {
  return cells.is_null() ? nullptr : view_cells(cells);
}

ProtectedSexp wrap_results(const std::vector<CpResult>& results) {
  std::vector<ProtectedSexp> list;
  for (const CpResult& result : results) {
    const arma::vec diverging = arma::conv_to<arma::vec>::from(result.diverging) + 1;
    list.push_back(ProtectedSexp::create_list({{"factors", result.factors},
                                               {"trace", result.trace},
                                               {"loss", result.loss},
                                               {"complexity", result.complexity},
                                               {"ridge", result.ridge},
                                               {"width", result.width},
                                               {"status", wrap_status(result.status)},
                                               {"diverging", diverging}}));
  }
  return list;
}

}  // namespace

// A start has `factors`, or else a `kind` and a `seed`. A result is a valid start. Cells with
// `bases` are the core of a compressed tensor. CpMethod::masked needs cells with a `mask`,
// which are its weighted values unless it has `products`.
// [[Rcpp::export(rng = false)]]
SEXP core_fit_cp(SexpView cells, SexpView starts, SexpView options, SexpView control) {
  std::vector<CpStart> points;
  for (const SexpView start : starts.as_list()) points.push_back(as_cp_start(start));
  const CallScope call(control);
  CpOptions settings = as_cp_options(options);
  const SexpView mask = cells["mask"];
  std::unique_ptr<Cells> observed_mask = view_optional_cells(cells["exposed"]);
  const std::unique_ptr<Cells> missing_mask = view_optional_cells(cells["unexposed"]);
  const std::unique_ptr<Cells> stored = view_cells(cells);
  const std::unique_ptr<Cells> compressed =
      cells["bases"].is_null()
          ? nullptr
          : std::make_unique<CompressedCells>(*stored, cells["bases"].as_matrices());
  const Cells& data = compressed ? *compressed : *stored;
  std::unique_ptr<Cells> products;
  if (!mask.is_null()) {
    observed_mask = view_mask(mask);
    products = view_optional_cells(mask["products"]);
    settings.weighted_values = products ? products.get() : &data;
  }
  settings.observed_mask = observed_mask.get();
  settings.missing_mask = missing_mask.get();
  return wrap_results(fit_cp(data, points, settings));
}

// [[Rcpp::export(rng = false)]]
SEXP core_refit_cp(SexpView cells, SexpView factors, SexpView resamples, SexpView options,
                   SexpView control) {
  const Resamples resample_set{resamples["mode"].as_index(), resamples["counts"].as_matrix(),
                               resamples["squares"].as_vector()};
  const CallScope call(control);
  return wrap_results(
      refit_cp(*view_cells(cells), factors.as_matrices(), resample_set, as_cp_options(options)));
}

// [[Rcpp::export(rng = false)]]
SEXP core_find_connected_components(SexpView positions, SexpView dim) {
  const std::vector<Index> groups =
      find_connected_components(view_positions(positions), as_dimensions(dim));
  return ProtectedSexp(arma::conv_to<arma::vec>::from(groups));
}

// [[Rcpp::export(rng = false)]]
SEXP core_refine_by_marquardt(SexpView cells, SexpView start, double ridge, int max_steps,
                              SexpView control) {
  const CallScope call(control);
  Factors factors = start.as_matrices();
  const double squares =
      refine_by_levenberg_marquardt(*view_cells(cells), factors, ridge, max_steps);
  return ProtectedSexp::create_list({{"factors", factors}, {"error", std::sqrt(squares)}});
}
