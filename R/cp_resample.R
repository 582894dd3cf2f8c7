# CP's part in resampling (`resampling.R`).

# Its fits share one HOSVD, so none may have a higher rank than the specification's settings.
create_cp_fitter <- function(specification, control) {
  data <- prepare_cp_cells(specification$x, specification$settings, control)
  data$is_missing_at_random <- specification[["is_missing_at_random"]]
  largest <- add_cp_options(data, specification$settings)
  if (is_compressible(largest, specification$settings) && specification$loss == "squares") {
    largest <- with_weight_roots(largest, control)
    data$weight_roots <- largest[["weight_roots"]]
    data$hosvd <- compute_cp_hosvd(largest, create_imputation(largest, NULL), control)
  }
  function(changes, seed, effort) {
    settings <- get_part_settings(specification, changes, effort)
    problem <- add_cp_options(data, settings)
    if (effort == "minimal" && !is.null(problem$hosvd) && !needs_cp_imputation(problem)) {
      return(fit_compressed_cp(problem, settings, seed, control))
    }
    fit_cp(problem, settings, seed, control)
  }
}

specify_cp_refits <- function(fit, mode, control) {
  settings <- fit$settings
  if (
    isTRUE(settings$symmetric[mode]) || !is.null(settings$known[[mode]]) || mode %in% settings$fixed
  ) {
    return(NULL)
  }
  specification <- specify_array_resampling(fit, mode, control)
  specification$settings$init <- unname(absorb_weights(fit))
  # A part may have fewer slices than components, and new slices are not orthogonal either.
  specification$settings$orthogonal[mode] <- FALSE
  specification
}

# The `weights` and `factors` of the best start on the compressed tensor, without refinement.
fit_compressed_cp <- function(problem, settings, seed, control) {
  starts <- number_starts(create_cp_starts(problem, settings, seed, control))
  compressed <- compress_cp_problem(problem, NULL, control)
  search <- screen_starts(new_search(list()), get_named_solver("cp"), compressed, starts, control)
  factors <- unwhiten_factors(get_incumbent(search)$factors, problem[["noise_scales"]])
  if (is_rotation_invariant(problem)) {
    factors <- convert_factors_to_svd(factors, control)
  }
  normalize_kruskal(factors, signed = rep(TRUE, length(factors)))
}

# The core reads a resample as the data with a count for each sample, so nothing is copied.
prepare_cp_bootstrap <- function(specification, fit, control) {
  x <- specification$x
  mode <- specification$mode
  settings <- get_bootstrap_settings(specification, min(fit$observed, length(get_stored_values(x))))
  if (!is.null(settings$known[[mode]]) || mode %in% settings$fixed) {
    abort(
      "argument", "`mode` must be a mode that was fitted, but `fit` holds columns of ",
      get_mode_title(x, mode), " as they were given."
    )
  }
  problem <- create_cp_problem(x, settings, control)
  problem$scale <- fit$scale
  start <- prepare_given_factors(absorb_weights(whiten_cp_fit(fit)), problem, 0, control)
  problem$options <- fix_noise_options(problem$options, fit$ridge, fit$smoothing * fit$scale)
  problem$options$accelerate <- TRUE
  if (problem$options$method == "masked") {
    problem$options$method <- "weighted"
  }
  squares <- sum_by_level(problem$x, (get_stored_values(problem$x) * fit$scale)^2, mode, control)
  c(
    specification[c("model", "mode", "samples")],
    list(problem = problem, start = start, squares = squares)
  )
}

fit_cp_resamples <- function(resamples, specification, control) {
  problem <- specification$problem
  counts <- do.call(cbind, lapply(resamples, tabulate, length(specification$squares)))
  results <- if (problem$options$method == "poisson") {
    apply(counts, 2, fit_count_resample, specification, control, simplify = FALSE)
  } else {
    drawn <- c(specification[c("mode", "squares")], list(counts = counts))
    core_refit_cp(get_problem_cells(problem), specification$start, drawn, problem$options, control)
  }
  has_rotation <- is_rotation_invariant(problem)
  lapply(results, function(result) {
    factors <- unwhiten_factors(result$factors, problem[["noise_scales"]])
    (if (has_rotation) convert_factors_to_svd(factors, control) else factors)[-specification$mode]
  })
}

# Several copies of a sample's counts have the likelihood of their sum.
fit_count_resample <- function(counts, specification, control) {
  problem <- specification$problem
  x <- problem$x
  problem$x <- set_stored_values(
    x,
    get_stored_values(x) * broadcast_to_cells(counts, x, specification$mode)
  )
  start <- specification$start
  start[[specification$mode]] <- start[[specification$mode]] * counts
  advance_cp_states(list(new_given_start(start)), problem, control)[[1]]
}
