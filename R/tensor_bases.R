# The truncated HOSVD: the leading singular vectors of a tensor's unfoldings, which initialize fits.

# Oversampling speeds up the convergence of subspace iteration.
basis_oversampling_count <- 4

# `problem` has the tensor `x`, its `scale`, and whether it is `complete`. Each basis has `ranks`
# columns plus the oversampling, up to the length of its mode.
compute_leading_bases <- function(problem, ranks, control) {
  x <- problem$x
  if (!is_sparse(x)) {
    return(compute_oversampled_hosvd(problem, ranks, control)$bases)
  }
  column_counts <- count_basis_columns(x, ranks)
  lapply(seq_along(column_counts), function(mode) {
    core_compute_leading_vectors(
      unfold_sparse_tensor(x, mode, problem$scale),
      column_counts[mode],
      control
    )
  })
}

count_basis_columns <- function(x, ranks) pmin(dim(x), ranks + basis_oversampling_count)

# The truncated HOSVD of a dense tensor: its `bases` and `core`.
compute_oversampled_hosvd <- function(problem, ranks, control) {
  imputation <- if (!problem$complete) create_constant_imputation(problem)
  compress_tensor(
    problem$x,
    problem$scale,
    count_basis_columns(problem$x, ranks),
    control,
    imputation
  )
}

# A constant imputation of `centre`, by default the mean of a sample of the cells.
create_constant_imputation <- function(
  problem,
  centre = mean(sample_stored_values(problem$x), na.rm = TRUE)
) {
  model <- create_constant_factors(dim(problem$x))
  model[[1]] <- model[[1]] * replace_na_with_zero(centre) * problem$scale
  list(model = model, weight = 1, width = 0)
}

# The HOSVD of `x * scale` at `ranks`. An `imputation` imputes missing cells and winsorizes
# outliers, as in `core_compress()`.
compress_tensor <- function(x, scale, ranks, control, imputation = NULL, weights = NULL) {
  cells <- c(as_cells(x, scale, weights), list(imputation = imputation))
  core_compress(cells, rep(list(matrix(0, 0, 0)), length(ranks)), ranks, control)
}

# The unfolding of a sparse tensor, without its empty columns.
unfold_sparse_tensor <- function(x, mode, scale) {
  permutation <- order_positions(x$positions[, c(mode, seq_along(dim(x))[-mode]), drop = FALSE])
  columns <- cumsum(core_flag_run_starts(x$positions[permutation, -mode, drop = FALSE]))
  positions <- cbind(x$positions[permutation, mode], columns)
  dimensions <- c(dim(x)[mode], max(columns, 1))
  as_cells(
    new_sparse_tensor(
      positions,
      replace_na_with_zero(x$values[permutation]),
      dimensions,
      NULL,
      "zero"
    ),
    scale
  )
}
