# PARAFAC2's multi-start search, on slices that are compressed to a few rows and columns.

parafac2_search_options <- list(
  rounds = list(
    list(max_iter = 12, tol = 1e-4, survivor_fraction = 1 / 2),
    list(max_iter = 30, tol = 1e-5, survivor_fraction = 1 / 4),
    list(max_iter = 300, tol = 1e-8, survivor_fraction = 1 / 8)
  ),
  selection_round = list(max_iter = 30, tol = 1e-6),
  # The compressed slices have this many more columns than there are components.
  oversampling = 8,
  # With few slices the model has many local minima, and its starts cost little. So the starts times
  # the slices are about this many, within a range.
  start_slice_product = 250,
  start_count_range = c(4, 28),
  # The starts after the first cycle through these kinds; see `Parafac2StartKind` in the core.
  start_kinds = c("whitened", "sign_search", "random", "sign_search"),
  # From this many slices on, the Procrustes rotations cost more than this many sweeps of CP.
  min_inner_sweep_slice_count = 11,
  inner_sweep_count = 3,
  # The matrix completion that first imputes missing cells. It samples enough rows for each column
  # to have about this many observed cells for each component.
  completion_settings = list(starts = 1L, max_iter = 100, tol = 1e-4),
  completion_cells_per_component = 400
)

search_parafac2 <- function(problem, settings, seed, control) {
  solver <- get_named_solver("parafac2")
  starts <- solver$create_starts(problem, settings, seed, control)
  if (length(starts) == 1 && starts[[1]]$kind == "given") {
    return(run_successive_halving(solver, problem, starts, list(), control))
  }
  search <- run_compressed_search(
    solver,
    new_array_source(solver, problem, control),
    starts,
    control
  )
  finish_search(search, solver, problem, control)
}

# `constraints` are in the core's order of modes.
with_parafac2_options <- function(problem, constraints, settings) {
  has_many_slices <- length(problem$values) >= parafac2_search_options$min_inner_sweep_slice_count
  problem$options <- c(constraints, settings[c("rank", "max_iter", "tol")], list(
    observed = problem$observed,
    ridge_per_loss = problem$ridge_per_loss,
    inner_sweep_count = if (has_many_slices) parafac2_search_options$inner_sweep_count else 1,
    is_final = FALSE
  ))
  problem
}

create_parafac2_starts <- function(problem, settings, seed, control) {
  options <- parafac2_search_options
  slice_count <- length(problem$values)
  is_auto <- identical(settings$init, "auto")
  range <- options$start_count_range
  default_count <- min(max(round(options$start_slice_product / slice_count), range[1]), range[2])
  seeds <- derive_seeds(seed, settings$starts %||% if (is_auto) default_count else 1)
  kinds <- options$start_kinds
  kinds <- if (settings$nonneg[3]) kinds[kinds != "sign_search"] else kinds
  starts <- Map(list, kind = c("svd", rep_len(kinds, length(seeds) - 1)), seed = seeds)
  starts[[1]] <- if (is_auto) {
    list(kind = "svd", seed = 1)
  } else {
    new_given_start(create_parafac2_factors(problem, settings, seeds[1]))
  }
  unname(starts)
}

# From `init`, which is "random" or the factors of an earlier fit.
create_parafac2_factors <- function(problem, settings, seed) {
  init <- settings$init
  rank <- settings$rank
  slice_count <- length(problem$values)
  if (identical(init, "random")) {
    columns <- normalize_columns(core_draw_uniform(ncol(problem$values[[1]]), rank, seed)^2)
    return(list(columns, diag(rank), matrix(1 / sqrt(slice_count * rank), slice_count, rank)))
  }
  amounts <- replace_na_with_zero(init[[3]])[problem$slice_indices, , drop = FALSE]
  # A start far larger than the data would impute nonsense.
  scale <- min(problem$scale, 1e3 / max(compute_column_norms(amounts)))
  list(replace_na_with_zero(init[[2]]), init[[1]], amounts * scale)
}

compress_parafac2_problem <- function(problem, incumbent, control) {
  rank <- problem$options$rank
  if (!problem$complete) {
    problem <- complete_slices(problem, control)
  }
  column_count <- min(rank + parafac2_search_options$oversampling, ncol(problem$values[[1]]))
  compressed <- core_compress_slices(problem, column_count, control)
  problem$options$leading_vectors <- compressed$basis
  # A compressed slice needs a row for each component.
  if (column_count < rank) {
    return(problem)
  }
  c(compressed, problem[c("complete", "options")], scale = 1, stage = "compressed")
}

# Imputes by a low-rank matrix of the slices' rows, of which PARAFAC2 is a special case. Its exact
# row solves have none of the local minima that imputation by a poor PARAFAC2 model has.
complete_slices <- function(problem, control) {
  loadings <- fit_completion_loadings(problem, control)
  is_incomplete <- vapply(problem$values, anyNA, TRUE)
  incomplete <- replace(problem, "values", list(problem$values[is_incomplete]))
  completed <- core_complete_slices(incomplete, loadings, control)
  imputed_squares <- unlist(Map(completed, incomplete$values, f = function(new, old) {
    sum(new[is.na(old)]^2)
  }))
  problem$values[is_incomplete] <- lapply(completed, `/`, problem$scale)
  problem$scale <- problem$scale / sqrt(1 + sum(imputed_squares))
  problem$options$ridge_per_loss <- 0
  replace(problem, c("complete", "stage"), list(TRUE, "completed"))
}

# The column loadings, scaled for slices whose scores are orthonormal.
fit_completion_loadings <- function(problem, control) {
  options <- parafac2_search_options
  rank <- problem$options$rank
  row_counts <- vapply(problem$values, nrow, 1L)
  observed_fraction <- problem$observed / (sum(row_counts) * ncol(problem$values[[1]]))
  sample_count <- ceiling(options$completion_cells_per_component * rank / observed_fraction)
  stacked <- take_stacked_rows(problem$values, sample_indices(sum(row_counts), sample_count))
  changes <- c(options$completion_settings, rank = rank)
  settings <- check_cp_settings(stacked, apply_changes(get_default_arguments(cp_als), changes))
  # Otherwise a component can fit one dominant column, and diverge where that is missing.
  scales <- sqrt(colMeans((stacked * problem$scale)^2, na.rm = TRUE))
  settings$noise_scales <- list(rep(1, nrow(stacked)), ifelse((scales > 0) %in% TRUE, scales, 1))
  fit <- fit_cp(create_cp_problem(stacked, settings, control), settings, 1L, control)
  norms <- fit$weights * problem$scale * sqrt(mean(row_counts) / nrow(stacked))
  scale_columns(replace_na_with_zero(fit$factors[[2]]), norms)
}

# The `rows` of `do.call(rbind, slices)`, in ascending order.
take_stacked_rows <- function(slices, rows) {
  offsets <- cumsum(c(0, vapply(slices, nrow, 1L)))
  is_selected <- replace(logical(max(offsets)), rows, TRUE)
  do.call(rbind, Map(slices, utils::head(offsets, -1), f = function(slice, offset) {
    slice[is_selected[offset + seq_len(nrow(slice))], , drop = FALSE]
  }))
}

# Signs that differ between slices can always fit some noise. So the states are compared under a
# prior on their signs, and any with a lower loss than the best is dropped.
filter_parafac2_states <- function(states) {
  objectives <- get_objectives(states)
  best_index <- which.min(objectives * exp(vapply(states, `[[`, 1, "sign_penalty")))
  states[objectives >= objectives[best_index]]
}

# Minus twice the log prior odds of the signs of `scores` against equal signs. Half of the prior is
# on those, and the rest is beta-binomial in each component but the largest.
compute_sign_penalty <- function(scores) {
  flip_counts <- colSums(scores * scores[, which.max(colSums(scores^2))] < 0)
  log_odds <- (ncol(scores) - 1) * log(nrow(scores) + 1) + sum(lchoose(nrow(scores), flip_counts))
  if (any(flip_counts > 0)) 2 * log_odds else 0
}

advance_parafac2_states <- function(states, problem, control) {
  lapply(core_fit_parafac2(problem, states, problem$options, control), function(state) {
    c(state, sign_penalty = compute_sign_penalty(state$factors[[3]]) / problem$options$observed)
  })
}
