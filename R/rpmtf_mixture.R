# The default model, which a fit holds as `mixture`. Its cells are standardized by variable:
# * `centres` and `scales` are the locations and scales, and `precisions` the standardized noise,
#   with the `inverse_shape` and the `variance` of its prior;
# * `records` and `variables` each have a `prior_mean`, a `prior_covariance` and a typical posterior
#   covariance (`posterior_covariance`), and for each level its posterior `means`, its outlier
#   `odds` relative to the common odds, and the cells `observed`;
# * `outlier_odds` and `outlier_scale` describe the outliers, `outliers` are the flagged cells, and
#   `record_losses` each record's distance from the model;
# * `score_transform` and `loading_transform` map the two modes' means to the factors of the
#   low-rank part.

default_mixture_stopping <- list(max_iter = 200, tol = 2e-3)

# The state with the highest evidence over the starts. `mode` holds the records.
search_mixture <- function(x, mode, settings, control) {
  options <- c(settings[c("max_iter", "tol")], list(
    method = "mixture",
    rank = get_max_rpmtf_rank(settings),
    variance = identical(settings$method, "vb")
  ))
  problem <- list(cells = as_frame_cells(x), mode = mode, options = options)
  # Lazy evaluation draws the seed only if there is a random start.
  run_multistart(get_named_solver("rpmtf"), problem, settings, draw_seed(), control)
}

create_mixture_starts <- function(problem, settings, seed, control) {
  init <- settings$init
  random_count <- (settings$starts %||% 1) - 1
  seeds <- if (random_count > 0) derive_seeds(seed, random_count)
  mode <- problem$mode
  first_start <- list(
    kind = if (is.list(init)) "given" else "greedy",
    mode = mode,
    previous = if (identical(attr(init, "records"), record_orientations[mode])) {
      attr(init, "mixture")
    },
    scores = if (is.list(init)) compute_start_scores(init, mode)
  )
  c(
    list(first_start),
    lapply(seeds, function(seed) list(kind = "random", mode = mode, seed = seed))
  )
}

advance_mixture_states <- function(states, problem, control) {
  lapply(states, function(state) {
    result <- core_fit_mixture(problem$cells, c(problem$options, state), control)
    mixture <- result$mixture
    # The bound is that of standardized cells, so it needs the Jacobian to be compared.
    objective <- sum(mixture$variables$observed * log(mixture$scales)) - mixture$bound
    c(result, objective = objective)
  })
}

# The best state, with the `fields` of the fit and the `log_jacobian` of its transform.
fit_transformed_mixture <- function(
  x,
  mode,
  settings,
  control,
  transform = choose_transform(x, mode, settings$transform, control)
) {
  transformed <- apply_transform(x, transform, mode)
  best <- search_mixture(transformed$x, mode, settings, control)
  mixture <- flag_nonpositive_cells(rotate_to_principal_components(best$mixture), transformed, mode)
  if (identical(settings$method, "vb")) {
    units <- rep(mixture$scales, each = if (mode == 1) nrow(mixture$records$means) else 1)
    best$deviations <- list(variance = orient_pair(best$variance, mode), units = units)
  }
  c(best, transformed["log_jacobian"], build_mixture_result(mixture, x, mode, transform))
}

# The input of `build_rpmtf_fields()`.
build_mixture_result <- function(mixture, x, mode, transform) {
  noise <- stats::setNames(compute_mixture_noise(mixture), get_frame_labels(x)[[3 - mode]])
  fields <- list(noise = noise, mixture = mixture)
  if (has_log_variables(transform)) {
    is_unused <- find_unused_cells(x, mixture$outliers, mode)
    fields$log_offsets <- compute_log_offsets(mixture, transform, is_unused)
  }
  c(
    list(fields = fields, mode = mode, transform = transform),
    compute_mixture_tri_factors(mixture, mode)
  )
}

compute_mixture_noise <- function(mixture) {
  replace(mixture$scales / sqrt(mixture$precisions), mixture$variables$observed == 0, NA)
}

# The mixture of a fit to the same rows and columns, in the order of their new `labels`.
align_mixture <- function(fit, labels) {
  indices <- Map(
    function(factor, new_labels) order_by_name(rownames(factor), new_labels, nrow(factor)),
    fit[c("u", "v")],
    labels
  )
  indices <- stats::setNames(orient_pair(indices, get_record_mode(fit)), c("records", "variables"))
  mixture <- fit$mixture
  for (role in names(indices)) {
    mixture[[role]]$means <- mixture[[role]]$means[indices[[role]], , drop = FALSE]
    mixture[[role]]$odds <- mixture[[role]]$odds[indices[[role]]]
  }
  variable_fields <- c("centres", "scales", "precisions")
  replace(mixture, variable_fields, lapply(mixture[variable_fields], `[`, indices$variables))
}

# The records' factor, without the components that are not in use.
compute_start_scores <- function(init, mode) {
  s <- init$s / max(abs(init$s), 1e-300)
  if (mode == 1) init$u %*% s else init$v %*% t(s)
}

# The records' and the variables' factors of the low-rank part. `fitted` has the levels, which may
# be new to `mixture`.
compute_mixture_factors <- function(fitted, mixture = fitted) {
  loadings <- fitted$variables$means * fitted$scales
  loadings[, ncol(loadings)] <- loadings[, ncol(loadings)] + fitted$centres
  list(fitted$records$means %*% mixture$score_transform, loadings %*% mixture$loading_transform)
}

# U, S and V, for data divided by `unit`.
compute_mixture_tri_factors <- function(mixture, mode) {
  factors <- compute_mixture_factors(mixture)
  unit <- if (any(factors[[2]] != 0)) max(abs(factors[[2]])) / sqrt(nrow(factors[[1]])) else 1
  factors[[2]] <- factors[[2]] / unit
  singular_values <- sqrt(diag(crossprod(factors[[2]])))
  factors[[2]] <- scale_columns(factors[[2]], ifelse(singular_values > 0, 1 / singular_values, 0))
  vectors <- orient_pair(factors, mode)
  vectors <- lapply(vectors, scale_columns, get_column_signs(vectors[[1]]))
  c(balance_tri_factors(vectors[[1]], singular_values, vectors[[2]]), unit = unit)
}

# A fit's mixture. The Laplace model has none, so one is fitted from it.
get_or_fit_mixture <- function(fit, arg, control) {
  fit[["mixture"]] %||%
    search_mixture(
      get_rpmtf_data(fit, arg),
      get_record_mode(fit),
      c(list(init = lapply(fit[c("u", "s", "v")], replace_na_with_zero)), default_mixture_stopping),
      control
    )$mixture
}

# `new` is from `align_rpmtf_newdata()`.
fit_new_mixture_levels <- function(new, mixture, fit, control) {
  role <- if (new$mode == get_record_mode(fit)) "records" else "variables"
  fitted <- with_core_errors(
    core_fit_new_slices(as_frame_cells(new$transformed$x), mixture, new$mode, role, control),
    "newdata"
  )
  flag_nonpositive_cells(fitted, new$transformed, get_record_mode(fit))
}
