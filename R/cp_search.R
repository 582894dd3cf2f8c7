# CP's multi-start search. A large tensor is searched in compressed form (`cp_compress.R`).

cp_search_options <- list(
  # Successive halving: half of the starts survive the first round, and three the second.
  rounds = list(
    list(max_iter = 40, tol = 1e-5, survivor_fraction = 0.5),
    list(max_iter = 200, tol = 1e-8, survivor_count = 3)
  ),
  selection_round = list(max_iter = 40, tol = 1e-6),
  # Constraints and missing cells add local minima, and up to this many starts. Those end as
  # the cells times the rank go from half of `min_large_work` to all of it.
  min_start_count = 8,
  max_start_count = 20,
  min_large_work = 1e6,
  # Imputation replaces per-row Gram matrices from this convergence rate on. They cost more from
  # `min_high_rank`, where a lower rate suffices.
  min_imputation_rate = c(low_rank = 0.85, high_rank = 0.6),
  min_high_rank = 5,
  # Below this fraction of nonzero counts, sparse storage is faster.
  min_dense_count_fraction = 0.15,
  # Smaller tensors are searched directly.
  min_compressed_cell_count = 2e4,
  max_compression_count = 10,
  # Sweeps of the data before a model first imputes, and before it is compared with another.
  imputation_sweep_count = 3,
  refinement_sweep_count = 200,
  # At this coefficient of variation between slices' weights, all starts also run on the data.
  max_weight_variation = 0.35,
  # Greedy starts differ little from each other, so only one in this many is greedy. Smoothed ones
  # differ in their knots, and their power iteration finds the signs of an oscillating curve.
  starts_per_greedy_start = c(unsmoothed = 10, smoothed = 2),
  # The starts of a smooth mode cycle through these multiples of `knots_per_visit`. Too few knots
  # miss an oscillation, and too many absorb the subjects' scores.
  knot_count_multiples = c(1, 2, 0.5, 4),
  # A component spent on one gross outlier can lower the absolute loss by more than a true one. That
  # shows in the median residual, which among valid states differs by less than this factor.
  max_width_ratio = 1.2,
  # Below this objective, fits are exact and tie.
  exact_objective = 1e-22
)

search_cp <- function(problem, settings, seed, control) {
  if (is.list(settings$init)) {
    settings$init <- whiten_factors(settings$init, problem[["noise_scales"]])
  }
  layout <- choose_mode_layout(problem)
  # A compressed search makes too few sweeps of the data to amortize a permutation of it.
  if (layout[1] == 1 || is_compressible(problem, settings)) {
    return(run_cp_search(problem, settings, seed, control))
  }
  if (is.list(settings$init)) {
    settings$init <- settings$init[layout]
  }
  result <- run_cp_search(permute_problem_modes(problem, layout), settings, seed, control)
  result$factors[layout] <- result$factors
  result
}

run_cp_search <- function(problem, settings, seed, control) {
  solver <- get_named_solver("cp")
  compresses <- is_compressible(problem, settings)
  if (settings$loss == "poisson") {
    problem$counts <- create_poisson_cells(problem)
  } else if (settings$loss == "absolute") {
    problem <- create_absolute_loss_problem(problem, control)
    problem$options$allows_pooling <- compresses && settings$accelerate
  }
  search <- if (compresses) {
    search_compressed_cp(
      solver,
      problem,
      create_cp_starts(problem, settings, seed, control),
      control
    )
  } else {
    winsorized <- create_winsorized_problem(problem, control)
    search <- new_search(create_cp_starts(winsorized, settings, seed, control))
    search_cp_directly(search, solver, problem, winsorized, control)
  }
  c(finish_search(search, solver, problem, control), scale = problem$scale)
}

# Leaves one state. Under the absolute loss, the starts first fit `winsorized` data by least
# squares.
search_cp_directly <- function(search, solver, problem, winsorized, control) {
  starts <- search$states
  if (problem$options$method != "absolute") {
    search <- halve_search(search, solver, problem, solver$rounds, control)
  } else if (length(starts) > 1 || starts[[1]]$kind != "given") {
    search <- run_rounds(search, solver, winsorized, solver$rounds, control)
    # Winsorizing distorts a large component by more than the size of a small one.
    search$states <- c(search$states, filter_greedy_starts(starts))
  }
  halve_search(search, solver, problem, list(solver$selection_round), control)
}

advance_cp_states <- function(states, problem, control) {
  cells <- get_problem_cells(problem)
  options <- problem$options
  if (!any(options$smooth)) {
    return(core_fit_cp(cells, states, options, control))
  }
  multiples <- vapply(states, function(state) state[["knot_count_multiple"]] %||% 1, 1)
  spacings <- options$knot_spacings
  for (multiple in unique(multiples)) {
    options$knot_spacings <- ifelse(spacings > 1, pmax(spacings / multiple, 1), 1)
    results <- core_fit_cp(cells, states[multiples == multiple], options, control)
    states[multiples == multiple] <- lapply(results, add_reml_objective, problem)
  }
  states
}

# Each start selects its own roughness weights, and smaller ones always lower the penalized loss. So
# starts are compared by the restricted likelihood, with the noise scale profiled out, as a loss.
add_reml_objective <- function(result, problem) {
  loss <- (problem[["objective_offset"]] %||% 0) + result$trace[length(result$trace)]
  loss_power <- if (problem$options$method == "absolute") 2 else 1
  result$objective <- loss * exp(result$complexity / (loss_power * problem$options$observed))
  result
}

# Drops states that spend components on outliers and, among exact fits, those whose components
# cancel more than they must.
filter_cp_states <- function(states) {
  widths <- vapply(states, `[[`, 1, "width")
  states <- states[widths <= cp_search_options$max_width_ratio * min(widths)]
  exact <- states[get_objectives(states) < cp_search_options$exact_objective]
  if (length(exact) == 0) {
    return(states)
  }
  exact[which.min(vapply(exact, function(state) sum(compute_component_norms(state)), 1))]
}

compute_component_norms <- function(state) Reduce(`*`, lapply(state$factors, compute_column_norms))
