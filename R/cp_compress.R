# CP's part in a compressed search (`compressed_search.R`).
#
# A model imputes the missing cells and winsorizes the outliers: at first a constant, and then the
# incumbent. A poor imputation hides small components, so the starts are screened again for as long
# as that finds a better fit. The compressed tensor weighs all cells alike, so the more the loss's
# weights vary, the more of the starts also run on the data itself.

is_compressible <- function(problem, settings) {
  identical(settings$init, "auto") &&
    settings$loss != "poisson" &&
    !is_sparse(problem$x) &&
    (is.null(problem$weights) || problem$options$method == "masked") &&
    length(problem$x) >
      max(cp_search_options$min_compressed_cell_count, 4 * prod(get_compressed_dim(problem)))
}

get_compressed_dim <- function(problem) {
  modes <- if (has_compressible_mask(problem)) {
    problem$mask$constant_modes
  } else {
    seq_along(dim(problem$x))
  }
  group_counts <- if (has_compressible_mask(problem)) problem$mask$pattern$dim[modes] else 1
  shrink_modes(dim(problem$x), modes, problem$options$rank, group_counts)
}

shrink_modes <- function(dimensions, modes, rank, group_counts = 1) {
  replace(dimensions, modes, pmin(dimensions[modes], group_counts * get_oversampled_rank(rank)))
}

needs_cp_imputation <- function(problem) {
  if (has_compressible_mask(problem)) {
    length(problem$mask$exceptions$indices) > 0
  } else {
    problem$options$method != "complete"
  }
}

search_compressed_cp <- function(solver, problem, starts, control) {
  problem$start_count <- length(starts)
  problem <- with_weight_roots(problem, control)
  is_absolute <- problem$options$method == "absolute"
  search <- run_compressed_search(
    solver,
    new_array_source(solver, problem, control),
    starts,
    control
  )
  if (!needs_cp_imputation(problem)) {
    return(search)
  }
  diagnosis <- search[["diagnosis"]] %||%
    diagnose_imputation(problem, get_incumbent(search), control)
  starts <- utils::head(number_starts(starts), diagnosis$direct_start_count)
  if (problem$complete && is_absolute) {
    # The compression has winsorized the outliers for the random starts already.
    starts <- filter_greedy_starts(starts)
  }
  if (length(starts) == 0) {
    return(search)
  }
  sweep_count <- cp_search_options$refinement_sweep_count
  search <- refine_cp_search(search, NULL, problem, sweep_count, control)
  incumbent <- get_incumbent(search)
  search$states <- starts
  if (!problem$complete || !is_absolute) {
    search <- search_cp_directly(
      search,
      solver,
      problem,
      create_winsorized_problem(problem, control),
      control
    )
  }
  refine_cp_search(search, incumbent, problem, sweep_count, control)
}

# Refines the survivors on the data, and keeps the better of the result and the `incumbent`.
refine_cp_search <- function(search, incumbent, problem, sweep_count, control) {
  solver <- get_named_solver("cp")
  search <- refine_search(search, solver, problem, sweep_count, control)
  state <- get_incumbent(search)
  # Objectives under an imputation are only estimates, and no part of the history.
  state[c("is_finished", "history")] <- list(state$status == "converged", state$trace)
  search$states <- select_survivors(
    c(if (!is.null(incumbent)) list(incumbent), list(state)),
    solver,
    1
  )
  search
}

# Restarts while the imputation has changed by enough to have hidden a component.
refine_compressed_cp_search <- function(search, incumbent, problem, control) {
  if (!needs_cp_imputation(problem)) {
    return(select_on_data(search, get_named_solver("cp"), problem, control))
  }
  options <- cp_search_options
  is_first <- is.null(incumbent)
  sweep_count <- if (is_first) options$imputation_sweep_count else options$refinement_sweep_count
  search <- refine_cp_search(search, incumbent, problem, sweep_count, control)
  best <- get_incumbent(search)
  if (problem$options$method == "absolute") {
    restarts <- is_first || (search$is_new_basin && best$objective < incumbent$objective)
  } else if (is_first) {
    search$diagnosis <- diagnose_imputation(problem, best, control)
    restarts <- search$diagnosis$direct_start_count < problem$start_count &&
      search$diagnosis$error >= estimate_noise_component(best, problem)
  } else {
    restarts <- incumbent$objective - best$objective > estimate_noise_component(incumbent, problem)
  }
  restarts <- restarts && search$cycle_count < options$max_compression_count
  replace(search, "next_step", if (restarts) "restart" else "stop")
}

# A bound on the squared `error` of the first imputation, and how many starts must run on the data.
diagnose_imputation <- function(problem, state, control) {
  model <- create_imputation(problem, NULL)$model
  if (has_compressible_mask(problem)) {
    error <- estimate_exception_error(problem, model, state, control)
    return(list(error = error, direct_start_count = 0))
  }
  weights <- if (is.null(problem$weights)) {
    summarize_mask_weights(problem, state, control)
  } else {
    summarize_relative_weights(problem, state$factors, control)
  }
  fraction <- weights$effective_fraction
  variation <- estimate_weight_variation(problem, state, weights)
  list(
    error = model[[1]][1]^2 * length(problem$x) * (1 - fraction) +
      sum(compute_component_norms(state)^2 * weights$imputed_fractions),
    direct_start_count = round(problem$start_count * min(variation, 1))
  )
}

# The `slice_weights`, the `effective_fraction` of the cells and, for each component, the fraction
# that is imputed and its `excess` over that of all cells. Under the absolute loss, a slice's weight
# also depends on its noise.
summarize_mask_weights <- function(problem, state, control) {
  missing_fractions <- if (!problem$complete) {
    compute_missing_fractions(problem, lapply(state$factors, normalize_columns), control)
  }
  modes <- if (state$width > 0) seq_along(state$factors)
  observed_fraction <- problem$observed / length(problem$x)
  list(
    slice_weights = c(problem$slices, lapply(modes, estimate_slice_noise, problem, state, control)),
    effective_fraction = observed_fraction,
    imputed_fractions = missing_fractions,
    excess = if (!isTRUE(problem$is_missing_at_random)) missing_fractions - (1 - observed_fraction)
  )
}

# How unevenly the loss weighs the cells, where 1 is too much for a compressed tensor. Low `weights`
# may cluster in some slices or components, and a small effective fraction is uneven by chance.
estimate_weight_variation <- function(problem, state, weights) {
  variation <- vapply(weights$slice_weights, FUN.VALUE = 1, function(values) {
    values <- values[values > 0]
    replace_na_with_zero(sqrt(mean((values / mean(values) - 1)^2)))
  })
  # A component that is only noise may lie anywhere.
  noise_fractions <- estimate_noise_component(state, problem) / compute_component_norms(state)^2
  excess <- pmax(1 - noise_fractions, 0, na.rm = TRUE) * weights$excess
  max(variation, excess, 0) / cp_search_options$max_weight_variation +
    (max_sparse_fraction / weights$effective_fraction)^4
}

estimate_slice_noise <- function(mode, problem, state, control) {
  rules <- new_cell_rules("robust", width = winsorizing_mad_count * state$width)
  sums <- sum_slice_squared_residuals(
    get_problem_cells(problem),
    state$factors,
    mode,
    control,
    rules
  )
  sqrt(sums / pmax(problem$slices[[mode]] %||% 1, 1))
}

# The sum of squares of the largest component that the residuals would hold, were they white noise.
estimate_noise_component <- function(state, problem) {
  state$loss / problem$observed * sum(sqrt(dim(problem$x)))^2
}

# The `model` that imputes, the `weight` and the winsorizing `width` of its residuals, and its
# `loss`. Without an `incumbent` the model is a constant.
create_imputation <- function(problem, incumbent) {
  if (!needs_cp_imputation(problem)) {
    return(NULL)
  }
  if (is.null(incumbent)) {
    winsorization <- problem$winsorization
    imputation <- if (is.null(winsorization)) {
      create_constant_imputation(problem)
    } else {
      create_constant_imputation(problem, winsorization$centre)
    }
    imputation$width <- (winsorization$width %||% 0) * problem$scale
  } else {
    width <- incumbent$width
    loss <- if (width == 0) incumbent$loss else width^2 * problem$observed
    imputation <- list(
      model = incumbent$factors,
      width = winsorizing_mad_count * width,
      loss = loss
    )
  }
  imputation$weight_roots <- problem[["weight_roots"]]
  replace(imputation, "weight", compute_residual_weight(problem))
}

# The observed cells make up for the missing ones, as is right on average.
compute_residual_weight <- function(problem) {
  if (problem$complete || !is.null(problem$weights)) {
    1
  } else {
    prod(count_observed_levels(problem)) / problem$observed
  }
}

compress_cp_problem <- function(problem, incumbent, control) {
  sketch <- problem[["sketch"]]
  if (!is.null(sketch)) {
    sizes <- pmin(get_compressed_dim(problem), dim(sketch$core))
    hosvd <- compress_tensor(sketch$core, 1, sizes, control)
    hosvd$bases[[length(sizes)]] <- sketch$basis %*% hosvd$bases[[length(sizes)]]
    return(new_compressed_cp_problem(problem, hosvd, sketch$weight, incumbent$loss))
  }
  imputation <- create_imputation(problem, incumbent)
  hosvd <- if (is.null(incumbent) && !is.null(problem[["hosvd"]])) {
    truncate_hosvd(problem$hosvd, get_compressed_dim(problem))
  } else {
    compute_cp_hosvd(problem, imputation, control)
  }
  weight <- imputation[["weight"]] %||% 1
  compressed <- new_compressed_cp_problem(problem, hosvd, weight, imputation$loss)
  if (!is.null(imputation$weight_roots)) {
    compressed$scales <- lapply(imputation$weight_roots, function(roots) 1 / drop(roots))
  }
  compressed
}

compute_cp_hosvd <- function(problem, imputation, control) {
  if (has_compressible_mask(problem)) {
    return(compress_constant_modes(problem, imputation$model, control))
  }
  compress_tensor(
    problem$x,
    problem$scale,
    get_compressed_dim(problem),
    control,
    imputation,
    problem$weights
  )
}

# A mode without a basis is whole, and stays so.
truncate_hosvd <- function(hosvd, sizes) {
  has_basis <- lengths(hosvd$bases) > 0
  levels <- lapply(unname(sizes), seq_len)
  core <- array(hosvd$core, dim(hosvd$core) %||% get_factor_ranks(hosvd$bases))
  levels[!has_basis] <- list(TRUE)
  hosvd$core <- do.call(`[`, c(list(core), levels))
  hosvd$bases[has_basis] <- Map(
    function(basis, columns) basis[, columns, drop = FALSE],
    hosvd$bases[has_basis],
    levels[has_basis]
  )
  hosvd
}

# The problem on the `core` of an `hosvd`, which has a mode whole where its basis is NULL. The other
# modes are solved in the coordinates of their bases, unless they have a constraint. `weight` and
# `loss` are those of the imputation.
new_compressed_cp_problem <- function(problem, hosvd, weight, loss, stage = "compressed") {
  is_whole_mode <- lengths(hosvd$bases) == 0
  sizes <- replace(dim(problem$x), !is_whole_mode, get_factor_ranks(hosvd$bases[!is_whole_mode]))
  is_projected <- !is_whole_mode & !flag_constrained_modes(problem$options)
  cells <- as_cells(array(hosvd$core, sizes))
  if (!all(is_projected | is_whole_mode)) {
    cells$bases <- replace(hosvd$bases, is_projected | is_whole_mode, list(matrix(0, 0, 0)))
  }
  options <- problem$options
  options$fixed_columns[is_projected] <- lapply(sizes[is_projected], matrix, data = 0, ncol = 0)
  bases <- replace(hosvd$bases, !is_projected, list(NULL))
  compressed <- list(cells = cells, options = options, stage = stage, bases = bases)
  if (has_compressible_mask(problem)) {
    # The loss is that of the data, within the span of the bases.
    pattern <- sort_cell_modes(project_pattern(problem$mask$pattern, bases))
    compressed$cells <- c(sort_cell_modes(cells), list(mask = list(pattern = pattern)))
    compressed$options[c("squares", "allows_cell_pass")] <- list(hosvd$squares, FALSE)
    return(compressed)
  }
  core_squares <- sum(hosvd$core^2)
  truncation_loss <- weight *
    (loss %||% max((problem[["mask"]]$squares %||% 1) - core_squares / weight, 0))
  # Sweeps of the core alone are so cheap that they go on until its own loss has converged.
  offset <- if (all(is_projected)) truncation_loss else 0
  compressed$objective_offset <- offset
  compressed$options <- apply_changes(options, list(
    method = "complete",
    allows_cell_pass = is.null(cells$bases),
    squares = core_squares + truncation_loss - offset,
    ridge = weight * options$ridge + options$ridge_per_loss * truncation_loss,
    ridge_per_loss = 0
  ))
  compressed
}
