# Compression under weights that have no constant mode. Their rank-1 approximation whitens the data,
# and the model stands in for each cell as far as its weight falls short of that.

# Adds `weight_roots`: for each mode, the square roots of its factor in that approximation, by one
# round of iterative proportional fitting. They are 1 where whitening would change a constraint.
with_weight_roots <- function(problem, control) {
  if (
    is.null(problem$weights) ||
      has_compressible_mask(problem) ||
      !is.null(problem[["weight_roots"]])
  ) {
    return(problem)
  }
  dimensions <- dim(problem$x)
  inverses <- create_constant_factors(dimensions)
  for (mode in find_weight_modes(problem)) {
    sums <- core_compute_mttkrp(view_weights(problem), inverses, mode, control)
    inverses[[mode]] <- 1 / replace(sums / prod(dimensions[-mode]), sums < 1e-100, 1)
  }
  replace(problem, "weight_roots", list(lapply(inverses, `^`, -0.5)))
}

view_weights <- function(problem) replace(as_cells(problem$x), "values", list(problem$weights))

find_weight_modes <- function(problem) {
  setdiff(find_whitenable_modes(problem$options), which(count_fixed_columns(problem$options) > 0))
}

# As `summarize_mask_weights()`, for the weights relative to their rank-1 approximation.
summarize_relative_weights <- function(problem, factors, control) {
  roots <- problem$weight_roots
  inverses <- lapply(roots, `^`, -2)
  contract_weights <- function(mode, factors) {
    core_compute_mttkrp(view_weights(problem), factors, mode, control)
  }
  squares <- lapply(factors, `^`, 2)
  expected_sums <- drop(Reduce(`*`, Map(crossprod, lapply(roots, `^`, 2), squares)))
  indices <- sample_indices(length(problem$x), mask_options$sample_count)
  relative <- problem$weights[indices] *
    core_evaluate_kruskal(inverses, 1, get_stored_positions(problem$x, indices), control)
  fraction <- (mean(relative)^2 + 1e-300) / (mean(relative^2) + 1e-300)
  excess <- 1 - colSums(contract_weights(1, squares) * squares[[1]]) / pmax(expected_sums, 1e-300)
  list(
    slice_weights = lapply(
      setdiff(seq_along(roots), find_weight_modes(problem)),
      contract_weights,
      inverses
    ),
    effective_fraction = fraction,
    imputed_fractions = pmax(excess, 1 - fraction),
    excess = excess
  )
}
