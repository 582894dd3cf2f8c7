# Poisson CP: the core's input, and the deviance.

check_poisson_settings <- function(settings, x) {
  for (name in setdiff(constraint_names, "nonneg")) {
    if (any(settings[[name]])) {
      abort("argument", "`", name, "` cannot be combined with `loss = \"poisson\"`.")
    }
  }
  if (isTRUE(settings$ridge > 1)) {
    abort_argument("ridge", "at most 1 for `loss = \"poisson\"`", settings$ridge)
  }
  if (any(unlist(settings$known) < 0, na.rm = TRUE)) {
    minimum <- min(unlist(settings$known), na.rm = TRUE)
    abort_argument("known", "non-negative for `loss = \"poisson\"`", minimum)
  }
  replace(settings, "nonneg", list(rep(TRUE, length(dim(x)))))
}

check_counts <- function(x, arg) {
  values <- get_stored_values(x)
  invalid_indices <- which(
    if (is.double(values)) values < 0 | values != trunc(values) else values < 0
  )
  if (length(invalid_indices) > 0) {
    abort_cell(x, invalid_indices[1], arg, "counts must be whole numbers of at least 0")
  }
}

# The counts, with a mask of the observed (`exposed`) cells or, for a tensor with absent zeros, of
# the missing (`unexposed`) ones.
create_poisson_cells <- function(problem) {
  x <- problem$x
  values <- get_stored_values(x)
  weights <- problem$weights
  masks <- if (!is.null(weights)) {
    list(exposed = set_stored_values(x, weights))
  } else if (has_absent_zeros(x) && !problem$complete) {
    missing_positions <- x$positions[is.na(values), , drop = FALSE]
    ones <- rep(1, nrow(missing_positions))
    list(unexposed = new_sparse_tensor(missing_positions, ones, dim(x), NULL, "zero"))
  } else if (!problem$complete) {
    list(exposed = set_stored_values(x, 1 - is.na(values)))
  }
  nonzero_indices <- which(values > 0)
  if (is_sparse(x) && length(nonzero_indices) == length(values)) {
    x$absent <- "missing"
  } else if (
    is_sparse(x) ||
      length(nonzero_indices) < cp_search_options$min_dense_count_fraction * length(values)
  ) {
    x <- new_sparse_tensor(
      get_stored_positions(x, nonzero_indices),
      values[nonzero_indices],
      dim(x),
      NULL,
      "missing"
    )
    weights <- weights[nonzero_indices]
  }
  c(as_cells(x, problem$scale, weights), lapply(masks, as_cells))
}

# Each missing cell counts as a zero of this weight, which bounds the rates there. The weight is
# small relative to the number of parameters per observed cell, so its bias is small.
compute_poisson_ridge <- function(problem, rank) {
  if (problem$complete || problem$observed == 0) {
    return(0)
  }
  level_counts <- count_observed_levels(problem)
  observed_fraction <- problem$observed / prod(level_counts)
  0.1 * observed_fraction * min(rank * sum(level_counts) / problem$observed, 1)
}

compute_poisson_deviances <- function(counts, rates) {
  2 * (ifelse(counts > 0, counts * log(counts / rates), 0) - counts + rates)
}

# The deviance of the observed cells: the objective without the ridge term of the missing cells.
compute_cp_deviance <- function(result, problem, control) {
  objective <- result$trace[length(result$trace)]
  if (result$ridge > 0) {
    cells <- get_problem_cells(problem)
    total_rate <- sum(Reduce(`*`, lapply(result$factors, colSums)))
    masked_rate <- core_compute_mttkrp(
      cells$exposed %||% cells$unexposed %||% cells,
      result$factors,
      1,
      control
    )
    masked_rate <- sum(masked_rate * result$factors[[1]])
    missing_rate <- if (!is.null(cells$exposed)) {
      total_rate - masked_rate
    } else if (!is.null(cells$unexposed)) {
      masked_rate
    }
    objective <- objective - 2 * result$ridge * sum(missing_rate)
  }
  max(objective, 0) / result$scale
}
