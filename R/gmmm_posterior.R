# The standard errors of a GMMM fit's cells, from its posterior.

# The positive nodes of seven-point Gauss-Hermite quadrature for a standard normal, and their
# weights. The rule is symmetric, and its central node is the mean.
gauss_hermite_nodes <- c(3.7504397177, 2.3667594107, 1.1544053947)
gauss_hermite_weights <- c(5.4826885597e-4, 3.0757123968e-2, 2.4012317861e-1)

# Returns the posterior root mean square deviation of the mean from its fitted value, at `positions`
# in block `name`.
compute_cell_standard_errors <- function(fit, name, positions, control) {
  variables <- index_category_cells(fit$blocks[[name]], positions)
  siblings <- lapply(variables, `[[`, "siblings")
  cells <- do.call(rbind, c(list(positions), siblings))
  link_sd <- sqrt(compute_link_variances(fit, name, cells, control))
  means <- compute_conditional_means(
    fit,
    name,
    cells,
    lapply(c(0, gauss_hermite_nodes, -gauss_hermite_nodes), `*`, link_sd)
  )
  errors <- if (all(fit$blocks[[name]]$family == "gaussian")) {
    # A difference of means would lose a small standard error to cancellation.
    compute_gaussian_errors(fit$blocks[[name]], cells, link_sd) + 0 * means[, 1]
  } else {
    sqrt(drop((means[, -1, drop = FALSE] - means[, 1])^2 %*% rep(gauss_hermite_weights, 2)))
  }
  groups <- rep(seq(0, length(variables)), vapply(c(list(positions), siblings), nrow, 1L))
  for (index in seq_along(variables)) {
    in_group <- groups == index
    variable <- variables[[index]]
    errors[variable$cells] <- propagate_category_errors(
      means[in_group, 1],
      errors[in_group],
      variable
    )
  }
  errors[groups == 0]
}

compute_gaussian_errors <- function(block, cells, link_sd) {
  levels <- match(cells[, block$features], block$rows[[block$features]])
  link_sd * select_level_values(block$scale, levels) * !levels %in% block$constants
}

# A marginal probability is linear in each conditional one. The `errors` of those are treated as
# independent.
propagate_category_errors <- function(conditional_means, errors, variable) {
  categories <- rep(seq_len(variable$category_count), each = length(variable$cells))
  probabilities <- get_category_probability(conditional_means, variable)
  squares <- lapply(seq_len(variable$category_count), function(category) {
    perturbed <- conditional_means + errors * (categories == category)
    (get_category_probability(perturbed, variable) - probabilities)^2
  })
  sqrt(Reduce(`+`, squares))
}

# Returns the posterior variance of the link at `positions`, in the core's units.
compute_link_variances <- function(fit, name, positions, control) {
  if (!is.null(fit$lambda)) {
    abort(
      "argument", "`se = TRUE` requires the posterior of a fit with `lambda = NULL`, but ",
      "`object$lambda` is ", format_list(signif(fit$lambda, 3)), "."
    )
  }
  data <- get_gmmm_data(fit, "object")
  blocks <- Map(function(block, x) replace(block, "x", list(x)), fit$blocks, data)
  resumed <- resume_gmmm_fit(fit, blocks, "object$data$", control)
  block <- fit$blocks[[name]]
  mode_sizes <- vapply(fit$factors[block$modes], nrow, 1L)
  # Extends the effects' known columns to all levels of each mode, including other blocks' levels.
  block$rows[-block$features] <- lapply(mode_sizes[-block$features], seq_len)
  known_columns <- lapply(resumed$problem$blocks[[name]]$effects, function(effect) {
    lapply(effect$known, `[`, 0)
  })
  effects <- build_estimated_effects(block, mode_sizes, fit$covariates)
  known_columns[seq_along(effects)] <- lapply(effects, `[[`, "known")
  cells <- list(
    block = match(name, names(fit$blocks)),
    known = known_columns,
    positions = positions
  )
  with_core_errors(
    core_compute_link_variances(
      with_smooth_shapes(resumed$problem, fit), resumed$start, cells, control
    ),
    "object"
  )
}
