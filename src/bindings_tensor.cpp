#include "bindings.h"
#include "solvers/compression.h"
#include "solvers/subspace.h"
#include "tensor/broadcast.h"
#include "tensor/layout.h"
#include "tensor/stored_levels.h"
#include "tensor/top_k.h"

using namespace rankfold;

namespace {

std::optional<ImputationModel> as_imputation_model(SexpView list) {
  if (list.is_null()) return {};
  return ImputationModel{
      list["model"].as_matrices(),
      {Loss::imputed, list["weight"].as_double(), 1, list["width"].as_double()},
      list["weight_roots"].is_null() ? Factors{} : list["weight_roots"].as_matrices()};
}

}  // namespace

// [[Rcpp::export(rng = false)]]
SEXP core_get_kernel_paths() {
  std::vector<std::string> names;
  for (const Kernels* path : get_available_kernels()) names.emplace_back(path->name);
  return ProtectedSexp(names);
}

// Returns the name of the previously selected path.
// [[Rcpp::export(rng = false)]]
SEXP core_select_kernels(SexpView name) {
  const ProtectedSexp previous(get_kernels().name);
  if (!select_kernels(std::string(name.as_string()))) {
    throw std::invalid_argument("`name` is not a kernel path that this CPU supports");
  }
  return previous;
}

// [[Rcpp::export(rng = false)]]
SEXP core_summarize(SexpView cells, SexpView control) {
  const CallScope call(control);
  const DataSummary summary = view_cells(cells)->compute_summary();
  return ProtectedSexp::create_list({{"norm", summary.norm},
                                     {"largest", summary.max_magnitude},
                                     {"observed", summary.observed_count}});
}

// [[Rcpp::export(rng = false)]]
SEXP core_compute_slice_weights(SexpView cells, SexpView control) {
  const CallScope call(control);
  std::vector<ProtectedSexp> weights;
  for (const arma::vec& mode_weights :
       compute_slice_weights(*view_cells(cells), {0, cells["dim"].size()}))
    weights.emplace_back(mode_weights);
  return ProtectedSexp(weights);
}

// [[Rcpp::export(rng = false)]]
SEXP core_sum_observed_terms(SexpView cells, SexpView terms, SexpView control) {
  const CallScope call(control);
  const Factors factors = terms.as_matrices();
  Workspace workspace;
  const arma::mat rows = contract_weights(*view_cells(cells), factors, 0, workspace);
  return ProtectedSexp(arma::vec(arma::sum(rows % factors.front()).t()));
}

// The indices of the missing cells of a dense tensor.
// [[Rcpp::export(rng = false)]]
SEXP core_find_missing_cells(SexpView cells, SexpView control) {
  const CallScope call(control);
  const std::vector<Index> indices =
      dynamic_cast<const DenseCells&>(*view_cells(cells)).find_missing_cells();
  return ProtectedSexp(arma::vec(arma::conv_to<arma::vec>::from(indices) + 1));
}

// The `products` of dense cells and their weights, and the indices of the `exceptions` to
// `pattern`.
// [[Rcpp::export(rng = false)]]
SEXP core_split_weights(SexpView cells, SexpView pattern, SexpView control) {
  const ProtectedSexp products = ProtectedSexp::allocate_vector(REALSXP, cells["values"].size());
  const CallScope call(control);
  const std::vector<Index> exceptions =
      split_weights(dynamic_cast<const DenseCells&>(*view_cells(cells)), cells["weights"].doubles(),
                    {as_index_lists(pattern["levels"]), as_dimensions(pattern["dim"]),
                     pattern["values"].doubles()},
                    REAL(products));
  return ProtectedSexp::create_list(
      {{"products", products},
       {"exceptions", arma::vec(arma::conv_to<arma::vec>::from(exceptions) + 1)}});
}

// [[Rcpp::export(rng = false)]]
SEXP core_compute_mttkrp(SexpView cells, SexpView factors, int mode, SexpView control) {
  const CallScope call(control);
  Workspace workspace;
  return ProtectedSexp(
      view_cells(cells)->compute_mttkrp(factors.as_matrices(), mode - 1, workspace));
}

// One pass over the cells. `covariances` is empty, or has packed rows for each mode.
// [[Rcpp::export(rng = false)]]
SEXP core_visit(SexpView cells, SexpView factors, SexpView covariances, SexpView request, int mode,
                SexpView control) {
  const CallScope call(control);
  Kruskal model{factors.as_matrices()};
  const Factors packed = covariances.as_matrices();
  if (!packed.empty()) model.add_covariance = create_covariance_reader(packed);
  Pass pass;
  pass.rules = as_rules(request["rules"]);
  pass.sums = as_enum<Sums>(
      request["sums"].as_string(),
      {{"none", Sums::none}, {"right_side", Sums::right_side}, {"normal", Sums::normal}});
  pass.scales = request["scales"].as_matrices();
  pass.needs_residual_sums = !pass.scales.empty();
  Workspace workspace;
  const RowSystems systems = view_cells(cells)->visit(model, pass, mode - 1, workspace);
  return ProtectedSexp::create_list({{"sums", systems.sums}, {"loss", systems.total.loss}});
}

// [[Rcpp::export(rng = false)]]
SEXP core_expand_kruskal(SexpView factors, SexpView weights, SexpView control) {
  const Kruskal model{factors.as_matrices(), weights.as_vector()};
  Index size = 1;
  for (const arma::mat& factor : model.factors) size *= factor.n_rows;
  const ProtectedSexp values = ProtectedSexp::allocate_vector(REALSXP, size);
  const CallScope call(control);
  if (size > 0) fill_tensor(model, REAL(values));
  return values;
}

// [[Rcpp::export(rng = false)]]
SEXP core_evaluate_kruskal(SexpView factors, SexpView weights, SexpView positions,
                           SexpView control) {
  const ProtectedSexp values = ProtectedSexp::allocate_vector(REALSXP, positions.rows());
  const CallScope call(control);
  evaluate_cells({factors.as_matrices(), weights.as_vector()}, view_positions(positions),
                 REAL(values));
  return values;
}

// [[Rcpp::export(rng = false)]]
SEXP core_compute_khatri_rao(SexpView matrices, int rows, SexpView control) {
  const Factors factors = matrices.as_matrices();
  const Index rank = factors.front().n_cols;
  const ProtectedSexp values = ProtectedSexp::allocate_matrix(REALSXP, rows, rank);
  const CallScope call(control);
  arma::mat view(REAL(values), rows, rank, false, true);
  compute_khatri_rao(factors, {0, factors.size()}, arma::ones<arma::rowvec>(rank), view);
  return values;
}

// [[Rcpp::export(rng = false)]]
SEXP core_transpose_stack(SexpView values, SexpView rows, SexpView columns, SexpView control) {
  const ProtectedSexp out = ProtectedSexp::allocate_vector(TYPEOF(values.object()), values.size());
  const CallScope call(control);
  const MatrixStack stack{rows.as_count(), columns.as_count(), values.size()};
  if (values.is_double()) {
    transpose_stack(values.doubles(), stack, REAL(out));
  } else {
    transpose_stack(values.integers(), stack, INTEGER(out));
  }
  return out;
}

// [[Rcpp::export(rng = false)]]
SEXP core_compute_positions(SexpView cells, SexpView dim) {
  const ProtectedSexp positions = ProtectedSexp::allocate_matrix(INTSXP, cells.size(), dim.size());
  const arma::vec numbers = cells.as_vector();
  compute_cell_positions(numbers.memptr(), as_dimensions(dim),
                         {INTEGER(positions), cells.size(), dim.size(), cells.size()});
  return positions;
}

// `values` is read as a column-major matrix with `rows` rows.
// [[Rcpp::export(rng = false)]]
SEXP core_find_top_k_in_rows(SexpView values, SexpView rows, SexpView count, SexpView control) {
  const Index height = rows.as_count();
  const ProtectedSexp columns = ProtectedSexp::allocate_matrix(INTSXP, count.as_count(), height);
  const CallScope call(control);
  find_top_k_in_rows({values.doubles(), height, values.size() / height, height},
                     {INTEGER(columns), count.as_count(), height, count.as_count()});
  return columns;
}

// Whether `positions` are within `dim`, distinct, and in column-major order.
// [[Rcpp::export(rng = false)]]
bool core_is_in_array_order(SexpView positions, SexpView dim) {
  return is_in_array_order(view_positions(positions), as_dimensions(dim));
}

// For each level of `mode` of a sparse tensor, the sum of its cells' `values`, or else their count.
// [[Rcpp::export(rng = false)]]
SEXP core_sum_stored_by_level(SexpView tensor, SexpView values, int mode) {
  return ProtectedSexp(sum_stored_by_level({view_positions(tensor["positions"]), values.doubles()},
                                           mode - 1, as_dimensions(tensor["dim"])[mode - 1]));
}

// The `positions` and `values` of a sparse tensor's cells at `levels` of `mode`, which may repeat.
// A level of 0 has no cells.
// [[Rcpp::export(rng = false)]]
SEXP core_take_stored_levels(SexpView tensor, int mode, SexpView levels) {
  const StoredCells cells{view_positions(tensor["positions"]), tensor["values"].doubles()};
  const arma::vec counts =
      sum_stored_by_level({cells.positions}, mode - 1, as_dimensions(tensor["dim"])[mode - 1]);
  std::vector<std::vector<int>> targets(counts.n_elem + 1);
  Index count = 0;
  int target = 0;
  for (const double level : levels.as_vector()) {
    targets[static_cast<Index>(level)].push_back(++target);
    if (level > 0) count += static_cast<Index>(counts[static_cast<Index>(level) - 1]);
  }
  const Index order = cells.positions.columns;
  const ProtectedSexp positions = ProtectedSexp::allocate_matrix(INTSXP, count, order);
  const ProtectedSexp values = ProtectedSexp::allocate_vector(REALSXP, count);
  copy_stored_levels(cells, mode - 1, targets, {INTEGER(positions), count, order, count},
                     REAL(values));
  return ProtectedSexp::create_list({{"positions", positions}, {"values", values}});
}

// For sorted cells, whether each differs from the one before it.
// [[Rcpp::export(rng = false)]]
SEXP core_flag_run_starts(SexpView positions) {
  const Panel<const int> cells = view_positions(positions);
  const ProtectedSexp first = ProtectedSexp::allocate_vector(LGLSXP, cells.rows);
  int* flags = LOGICAL(first);
  for (Index cell = 0; cell < cells.rows; ++cell)
    flags[cell] = is_after_previous(cells, cell) ? 1 : 0;
  return first;
}

// Here and in `core_compress`, `cells["imputation"]` is an optional `ImputationModel`.
// [[Rcpp::export(rng = false)]]
SEXP core_project(SexpView cells, SexpView vectors, int mode, SexpView control) {
  const CallScope call(control);
  return ProtectedSexp(project_matrix(*view_cells(cells), mode - 1, vectors.as_matrix(),
                                      as_imputation_model(cells["imputation"])));
}

// [[Rcpp::export(rng = false)]]
SEXP core_compress(SexpView cells, SexpView bases, SexpView sizes, SexpView control) {
  const CallScope call(control);
  const CompressedTensor result =
      compress_tensor(dynamic_cast<const DenseCells&>(*view_cells(cells)), bases.as_matrices(),
                      as_dimensions(sizes), as_imputation_model(cells["imputation"]));
  return ProtectedSexp::create_list(
      {{"bases", result.bases}, {"core", arma::vec(arma::vectorise(result.core))}});
}

// [[Rcpp::export(rng = false)]]
SEXP core_compute_leading_vectors(SexpView cells, int count, SexpView control) {
  const CallScope call(control);
  return ProtectedSexp(compute_mode_vectors(*view_cells(cells), 0, count));
}

// [[Rcpp::export(rng = false)]]
SEXP core_compute_product_svd(SexpView a, SexpView b, SexpView control) {
  const CallScope call(control);
  const SingularTriplets parts = compute_product_svd(a.as_matrix(), b.as_matrix());
  return ProtectedSexp::create_list(
      {{"left", parts.left}, {"values", parts.values}, {"right", parts.right}});
}

// Uniform draws on [-1, 1) that depend only on `seed`, not on the process.
// [[Rcpp::export(rng = false)]]
SEXP core_draw_uniform(int rows, int columns, int seed) {
  return ProtectedSexp(Random(seed).draw_uniform(rows, columns));
}

// The seeds of the substreams 1 to `count`.
// [[Rcpp::export(rng = false)]]
SEXP core_derive_seeds(int seed, int count) {
  const ProtectedSexp seeds = ProtectedSexp::allocate_vector(INTSXP, count);
  for (int index = 0; index < count; ++index)
    INTEGER(seeds)[index] = static_cast<int>(derive_seed(seed, index + 1));
  return seeds;
}
