# CP's starts: seeds, singular vectors, or the user's factors.

# The initial norm of a component of which only the direction is known. The data has unit norm.
initial_component_norm <- 1e-3

create_cp_starts <- function(problem, settings, seed, control) {
  init <- settings$init
  has_unique_optimum <- length(problem$options$free) == 1 && is.null(settings$known) ||
    (is_rotation_invariant(problem) && problem$complete)
  is_multistart <- identical(init, "auto") && !has_unique_optimum
  seeds <- derive_seeds(
    seed,
    settings$starts %||% if (is_multistart) choose_cp_start_count(problem) else 1
  )
  # Damping leads most starts into one basin, which need not be the best, so only half use it.
  kinds <- rep_len(
    c("random", "damped")[if (draw_uniform_fractions(1, seed) < 0.5) 1:2 else 2:1],
    length(seeds)
  )
  has_smoothed_starts <- any(problem$options$knot_spacings > 1)
  period <- cp_search_options$starts_per_greedy_start[[1 + has_smoothed_starts]]
  if (is_multistart && settings$accelerate) {
    kinds[seq.int(1, length(seeds), period)] <- "greedy"
  }
  starts <- Map(list, kind = kinds, seed = seeds, USE.NAMES = FALSE)
  if (has_smoothed_starts) {
    multiples <- rep(cp_search_options$knot_count_multiples, each = period)
    starts <- Map(c, starts, knot_count_multiple = rep_len(multiples, length(starts)))
  }
  if (is.list(init) || identical(init, "svd")) {
    factors <- if (is.list(init)) init else compute_cp_svd_start(problem, control)
    starts[[1]] <- new_given_start(prepare_given_factors(factors, problem, seeds[1], control))
    starts[[1]]$kind <- if (is.list(init)) "given" else "svd"
  }
  starts
}

filter_greedy_starts <- function(starts) Filter(function(start) start$kind == "greedy", starts)

new_given_start <- function(factors) list(kind = "given", factors = factors)

choose_cp_start_count <- function(problem) {
  options <- cp_search_options
  work <- max(problem$observed, length(get_stored_values(problem$x))) * problem$options$rank
  affordable_fraction <- min(max(2 - 2 * work / options$min_large_work, 0), 1)
  missing_fraction <- 1 - problem$observed / prod(dim(problem$x))
  missingness <- missing_fraction / ridge_options$saturating_missing_fraction
  difficulty <- if (is_unconstrained(problem)) min(missingness, 1) else 1
  options$min_start_count +
    round(affordable_fraction * difficulty * (options$max_start_count - options$min_start_count))
}

# The user's `factors` on the scale of the core, whose data has unit norm. A single NULL factor is
# solved for; several are drawn at random.
prepare_given_factors <- function(factors, problem, seed, control) {
  options <- problem$options
  null_modes <- which(vapply(factors, is.null, NA))
  if (length(null_modes) == 1 && length(options$free) > 1 && !is_chunked(problem$x)) {
    model <- list(scale = 1, ridge = 0, nonneg = options$nonneg[null_modes])
    factors[[null_modes]] <- score_slices(problem$x, factors, null_modes, control, model)
  }
  is_random <- vapply(factors, is.null, NA)
  for (mode in seq_along(factors)) {
    if (is_random[mode]) {
      factors[[mode]] <- core_draw_uniform(
        dim(problem$x)[mode],
        options$rank,
        derive_seeds(seed, mode)[mode]
      )^2
    }
    factors[[mode]] <- replace_na_with_zero(factors[[mode]])
    factors[[mode]][find_unidentified_levels(mode, problem), ] <- 0
  }
  first_free_mode <- options$free[1]
  if (
    options$ridge > 0 && !options$accelerate && !any(is_random, lengths(options$fixed_columns) > 0)
  ) {
    # Under a ridge, textbook ALS depends on how the start distributes its scale among the modes.
    factors[[first_free_mode]] <- factors[[first_free_mode]] * problem$scale
    return(factors)
  }
  norms <- exp(
    Reduce(`+`, lapply(factors, function(factor) log(compute_column_norms(factor)))) +
      log(problem$scale)
  )
  # A start far larger than the data would impute extreme values.
  if (any(is_random) || max(norms) > 1e3) {
    norms <- rep(initial_component_norm, options$rank)
  }
  factors <- lapply(factors, normalize_columns)
  insert_fixed_columns(factors, pmax(norms, 1e-30), options)
}

# Puts the fixed columns last, each replacing the most congruent component, and distributes each
# component's norm equally among the modes in which it is free.
insert_fixed_columns <- function(factors, norms, options) {
  fixed_counts <- count_fixed_columns(options)
  if (any(fixed_counts > 0) && !identical(fixed_counts > 0, options$fixed)) {
    matches <- match_components(
      options$fixed_columns[fixed_counts > 0],
      factors[fixed_counts > 0]
    )$order
    permutation <- c(seq_along(norms)[-matches], matches)
    factors <- lapply(factors, function(factor) factor[, permutation, drop = FALSE])
    norms <- norms[permutation]
  }
  is_free <- outer(seq_along(norms), length(norms) - fixed_counts, `<=`)
  column_norms <- norms^(1 / rowSums(is_free))
  lapply(seq_along(factors), function(mode) {
    free_columns <- scale_columns(factors[[mode]], column_norms)[, is_free[, mode], drop = FALSE]
    cbind(free_columns, options$fixed_columns[[mode]])
  })
}

# The leading singular vectors of each unfolding. A mode shorter than the rank is padded with
# random columns.
compute_cp_svd_start <- function(problem, control) {
  x <- problem$x
  bases <- compute_leading_bases(problem, problem$options$rank, control)
  factors <- lapply(seq_along(bases), function(mode) {
    padding <- core_draw_uniform(dim(x)[mode], problem$options$rank, mode)
    basis <- bases[[mode]][, compute_column_norms(bases[[mode]]) > 0.5, drop = FALSE]
    factor <- cbind(basis, padding)[, seq_len(problem$options$rank), drop = FALSE]
    if (problem$options$nonneg[mode] || problem$options$unimodal[mode]) abs(factor) else factor
  })
  factors <- lapply(factors, normalize_columns)
  replace(factors, 1, list(factors[[1]] * initial_component_norm / problem$scale))
}
