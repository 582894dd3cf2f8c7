# The Laplace model of Shi and Chen. The core divides the data by its robust scale, `unit`, and so
# U, S, V and lambda by the cube root of `unit`.

# Returns the core's result, with the records' `mode` and the `fields` of the fit.
fit_laplace_model <- function(x, summary, mode, settings, control) {
  problem <- initialize_laplace_problem(
    build_laplace_problem(x, summary, settings, control),
    x,
    mode,
    settings,
    control
  )
  solver <- list(create_starts = create_laplace_starts, advance_states = advance_laplace_states)
  best <- run_multistart(solver, problem, settings, draw_seed(), control)
  if (settings$method != "vb") {
    best$trace <- best$trace * problem$unit
    best$starts$objective <- best$starts$objective * problem$unit
  }
  if (settings$method != "em") {
    best[c("u", "v")] <- lapply(best[c("u", "v")], scale_columns, get_column_signs(best$u))
  }
  best$mode <- mode
  best$transform <- create_identity_transform(dim(x), mode)
  best$unit <- problem$unit
  best$deviations <- if (settings$method == "vb") {
    list(variance = best$variance, units = problem$unit)
  }
  best$fields <- list(lambda = problem$lambda * best$unit^(1 / 3), eps = best$width * best$unit)
  best
}

build_laplace_problem <- function(x, summary, settings, control) {
  statistics <- estimate_location_scale(x, order_levels_by_sum(x, summary, control), summary)
  unit <- statistics$robust_scale
  is_random_em <- identical(settings$init, "random") && settings$method == "em"
  lambda <- if (is.null(settings$lambda)) {
    attr(settings$init, "relative_lambda")
  } else {
    min(settings$lambda / unit^(1 / 3), 1e100)
  }
  list(
    cells = as_frame_cells(x, 1 / unit),
    unit = unit,
    rank = get_max_rpmtf_rank(settings),
    lambda = lambda,
    penalty_weights = pmin(c(settings$lambda_u, settings$lambda_s, settings$lambda_v), 1e100),
    start = if (is.list(settings$init)) lapply(settings$init, `/`, unit^(1 / 3)),
    options = list(
      method = settings$method,
      # From a random start, a large `width` lets the penalty shrink components to 0 prematurely.
      width = if (!is.null(settings$eps)) {
        settings$eps / unit
      } else if (is_random_em) {
        1e-6
      },
      centre = statistics$centre / unit,
      range = statistics$range / unit,
      observed = summary$observed,
      max_iter = settings$max_iter,
      tol = settings$tol
    )
  )
}

# Adds the start, and the rank and lambda if they are not given. The default fit chooses those.
initialize_laplace_problem <- function(problem, x, mode, settings, control) {
  noise <- 1
  if (identical(settings$init, "auto") && is.null(problem$lambda)) {
    mixture_settings <- c(settings["rank"], default_mixture_stopping)
    mixture <- search_mixture(x, mode, mixture_settings, control)$mixture
    mixture_fit <- compute_mixture_tri_factors(mixture, mode)
    problem$start <- lapply(
      mixture_fit[c("u", "s", "v")],
      `*`,
      (mixture_fit$unit / problem$unit)^(1 / 3)
    )
    noise <- stats::median(compute_mixture_noise(mixture), na.rm = TRUE) / problem$unit
  } else if (identical(settings$init, "auto")) {
    problem$start <- create_admm_start(problem, 1, control)
  }
  problem$rank <- problem$rank %||% ncol(problem$start[[1]])
  problem$lambda <- problem$lambda %||% compute_default_lambda(problem, noise)
  problem$options$ridges <- problem$lambda * problem$penalty_weights
  problem
}

# The penalty biases a noisy fit, so lambda decreases with `noise` (relative to the data's scale),
# in powers of 2 to be stable under rounding. A noise-free fit tolerates a larger lambda, which
# decreases with the ratio of the rank to the shorter dimension.
compute_default_lambda <- function(problem, noise) {
  dims <- problem$cells$dim
  coefficient <- if (noise < 5e-3) {
    min(max(0.02 * min(dims) / problem$rank, 0.15), 0.5)
  } else {
    0.3 * min(1, 2^round(log2(max(2.7 * noise, 1 / 8))))^(1 / 3)
  }
  coefficient * sum(sqrt(dims))^(4 / 3) * (problem$options$observed / prod(dims))^(1 / 3)
}

create_admm_start <- function(problem, seed, control) {
  strength <- problem$lambda * prod(problem$penalty_weights^(1 / 3))
  settings <- list(rank = problem$rank, strength = strength, seed = seed)
  split <- core_decompose_by_admm(problem$cells, c(settings, problem$options), control)
  balance_tri_factors(split$left, split$values, split$right)
}

create_laplace_starts <- function(problem, settings, seed, control) {
  seeds <- derive_seeds(seed, settings$starts %||% 1)
  if (identical(settings$init, "random")) {
    return(lapply(seeds, function(seed) {
      list(kind = "random", factors = create_random_laplace_start(problem, settings, control))
    }))
  }
  starts <- lapply(seeds, function(seed) list(kind = "admm", seed = seed))
  replace(starts, 1, list(new_given_start(problem$start)))
}

advance_laplace_states <- function(states, problem, control) {
  lapply(states, function(state) {
    factors <- state[["factors"]] %||% create_admm_start(problem, state$seed, control)
    core_fit_laplace_model(problem$cells, factors, problem$options, control)
  })
}

# The row and column indices, sorted by their sums. An evenly spaced grid in this order is a
# stratified sample that does not depend on the order of the input.
order_levels_by_sum <- function(x, summary, control) {
  cells <- as_frame_cells(x, if (summary$largest > 0) 1 / summary$largest else 1)
  ones <- lapply(cells$dim, function(count) matrix(1, count, 1))
  lapply(1:2, function(mode) {
    order(signif(visit_cells(cells, ones, control, sums = "right_side", mode = mode)$sums, 10))
  })
}

select_grid_indices <- function(sorted_indices, count) {
  count <- min(floor(count), length(sorted_indices))
  sort(sorted_indices[round(seq(1, length(sorted_indices), length.out = count))])
}

# The matrix of about `counts` rows and columns of `x`.
extract_grid_sample <- function(x, orderings, counts) {
  indices <- Map(select_grid_indices, orderings, counts)
  cells <- as.vector(outer(
    indices[[1]],
    (indices[[2]] - 1) * as.double(length(orderings[[1]])),
    `+`
  ))
  matrix(as.double(x[cells]), length(indices[[1]]))
}

estimate_location_scale <- function(x, orderings, summary) {
  counts <- pmax(200, 40000 / rev(lengths(orderings))) / sqrt(summary$observed / length(x))
  statistics <- core_estimate_robust_scale(extract_grid_sample(x, orderings, counts))
  if (statistics$robust_scale == 0) {
    # Data that row and column effects explain exactly needs a negligible penalty.
    statistics$robust_scale <- 1e-3 *
      max(statistics$range, abs(statistics$centre), 1e-3 * summary$largest)
  }
  statistics$robust_scale <- if (summary$largest > 0) {
    max(statistics$robust_scale, 1e-100 * summary$largest)
  } else {
    1
  }
  statistics
}

# The random start of Algorithm 1. It is standard normal in the data's units if `lambda` is given.
create_random_laplace_start <- function(problem, settings, control) {
  x <- problem$cells$values
  deviation <- if (is.null(settings$lambda)) 1 else problem$unit^(-1 / 3)
  draw_factor <- function(row_count) {
    matrix(stats::rnorm(row_count * settings$rank, sd = deviation), row_count)
  }
  u <- draw_factor(problem$cells$dim[1])
  v <- draw_factor(problem$cells$dim[2])
  scale <- length(x) / problem$options$observed / problem$unit
  cells <- as_frame_cells(replace_na_with_zero(x), scale)
  list(
    u,
    compute_pseudo_inverse(u) %*%
      core_compute_mttkrp(cells, list(u, t(compute_pseudo_inverse(v))), 1, control),
    v
  )
}
