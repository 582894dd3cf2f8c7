# The search for the best Tucker model of given ranks.

tucker_search_options <- list(
  rounds = list(list(max_iter = 50, tol = 1e-6)),
  # Local minima are rare, so random starts are added only up to this many cells.
  max_multistart_cell_count = 5e4,
  start_count = 4,
  # The over-relaxation that imputation can be relied on for, in the choice between it and ALS.
  max_relaxation = 1.2,
  # Beyond it, imputation is tried first, and abandoned for ALS after this many sweeps.
  max_trial_sweep_count = 50,
  # The greedy start multiplies its ranks by this factor after each fit to `growth_stopping`.
  rank_growth_factor = 1.3,
  growth_stopping = list(max_iter = 30, tol = 1e-2),
  # The damped sweeps that precede exact row solves (`src/models/tucker/als.h`).
  damped_stopping = list(max_iter = 50, tol = 1e-3),
  # Their surplus components in each mode, unless the core would grow by more than this factor.
  oversampling_count = 2,
  max_oversampled_core_ratio = 32,
  # The fit to a tensor whose mask allows its compression (`tucker_mask.R`).
  compressed_stopping = list(max_iter = 200, tol = 1e-8),
  # Non-negativity has local minima at any size. Its starts are screened on the unconstrained fit.
  nonneg_start_count = 8,
  unconstrained_stopping = list(max_iter = 200, tol = 1e-6),
  core_cp_settings = list(starts = 4, max_iter = 200, tol = 1e-8),
  nonneg_rounds = list(
    list(max_iter = 50, tol = 1e-6, survivor_fraction = 0.5),
    list(max_iter = 300, tol = 1e-8, survivor_count = 2)
  ),
  # The overparameterized model from which ranks are chosen: its first ranks, its maximum ratio of
  # parameters to observed cells, and its stopping rule.
  initial_max_rank = 8,
  max_parameter_ratio = 0.5,
  selection_stopping = list(max_iter = 200, tol = 1e-4)
)

# The core gets only the `levels` that have data.
build_tucker_problem <- function(x, ranks, control) {
  problem <- summarize_tensor(x, "x", control)
  check_tucker_work(dim(x), rep_len(ranks, length(dim(x))))
  problem[c("size", "labels")] <- list(dim(x), get_mode_labels(x))
  problem$scaling <- get_valid_scaling(x)
  problem$levels <- lapply(dim(x), seq_len)
  if (!problem$complete) {
    check_zero_traversal(x, "x", "a fit with `NA` cells")
    x <- if (has_absent_zeros(x)) as_dense(x) else x
    counts <- count_observed_per_level(x, control)
    problem$levels <- lapply(counts, function(mode_counts) which(mode_counts > 0))
    problem$slices <- Map(`[`, counts, problem$levels)
    for (mode in which(lengths(problem$levels) < dim(x))) {
      x <- take_levels(x, mode, problem$levels[[mode]])
    }
    x <- sparsify_observed_cells(x, NULL, problem$observed)$x
  }
  c(problem, list(x = x, scale = compute_unit_scale(problem$norm)))
}

count_tucker_work_cells <- function(dims, ranks) max(dims * prod(ranks) / ranks)

check_tucker_work <- function(dims, ranks) {
  description <- paste("A working array at `rank` =", format_dimensions(ranks))
  check_cell_count(count_tucker_work_cells(dims, ranks), limits$work_cells / 4, description)
}

# `ranks` may have a row for each of several models.
count_tucker_core_cells <- function(ranks) round(exp(rowSums(log(ranks))))

count_tucker_parameters <- function(dims, ranks) {
  ranks <- rbind(ranks, deparse.level = 0)
  count_tucker_core_cells(ranks) + drop(ranks %*% dims) - rowSums(ranks^2)
}

# Exact row solves keep second moments for each fiber that has data.
count_row_solve_cells <- function(x, ranks) {
  fiber_counts <- pmin(prod(dim(x)) / dim(x), length(get_stored_values(x)))
  max(pmax(fiber_counts, dim(x)) * count_working_columns(ranks, TRUE))
}

# "complete" and "imputed" are HOOI. "weighted" and "constrained" are ALS.
choose_tucker_method <- function(problem, ranks) {
  if (any(problem[["nonneg"]])) {
    return("constrained")
  }
  if (problem$complete) {
    return("complete")
  }
  if (is_chunked(problem$x) || count_row_solve_cells(problem$x, ranks) > limits$work_cells / 4) {
    return("imputed")
  }
  max_relaxation <- problem[["max_relaxation"]] %||% tucker_search_options$max_relaxation
  choose_least_squares_method(problem, max(ranks), max_relaxation)
}

# Where the mask acts as a uniform sample of the cells, fully over-relaxed imputation converges as
# fast as on complete data. Where it does not, imputation stalls, and the search is repeated by ALS.
run_tucker_search <- function(solver, problem, settings, seed, control) {
  stopping <- problem$options
  stopping$max_iter <- min(stopping$max_iter, tucker_search_options$max_trial_sweep_count)
  trial <- with_tucker_options(c(problem, max_relaxation = Inf), problem$options$rank, stopping)
  is_uniform <- trial$options$method != problem$options$method &&
    length(find_constant_modes(problem$x, NULL)) == 0
  if (is_uniform) {
    result <- run_multistart(solver, trial, settings, seed, control)
    if (result$status == "converged") {
      return(result)
    }
  }
  run_multistart(solver, problem, settings, seed, control)
}

# `method` overrides the choice, and may also be "damped".
run_tucker <- function(start, problem, stopping, control, method = NULL) {
  dims <- dim(problem$x)
  ranks <- get_factor_ranks(start$factors)
  observed_fraction <- problem$observed / prod(dims)
  parameter_count <- count_tucker_parameters(dims, ranks)
  method <- method %||% choose_tucker_method(problem, ranks)
  options <- list(
    complete = problem$complete,
    observed_fraction = observed_fraction,
    ridge_per_loss = compute_model_ridge(problem$observed, prod(dims), parameter_count),
    algorithm = if (method %in% c("complete", "imputed")) "hooi" else "als",
    nonneg = get_nonneg_flags(problem[["nonneg"]], length(dims)),
    nonneg_core = isTRUE(problem[["nonneg"]]),
    damped = method == "damped"
  )
  cells <- problem[["cells"]] %||% as_cells(problem$x, problem$scale)
  core_fit_tucker(cells, start, c(options, stopping), control)
}

# The truncated HOSVD, with the safeguard that the method needs against missing cells.
create_hosvd_start <- function(problem, ranks, control) {
  method <- choose_tucker_method(problem, ranks)
  if (method == "imputed") {
    return(create_greedy_tucker_start(problem, ranks, control))
  }
  create_factors <- function(ranks) {
    take_leading_columns(compute_leading_bases(problem, ranks, control), ranks)
  }
  start <- if (method == "weighted") create_masked_tucker_start(problem, ranks, control)
  start %||% initialize_tucker(create_factors, problem, ranks, control)
}

take_leading_columns <- function(factors, counts) {
  Map(function(factor, count) factor[, seq_len(count), drop = FALSE], factors, counts)
}

# A start from `create_factors(ranks)`. Exact row solves on missing cells begin with damped sweeps,
# first of an overparameterized model, in which a spurious component does not displace a true one.
initialize_tucker <- function(create_factors, problem, ranks, control) {
  if (choose_tucker_method(problem, ranks) != "weighted") {
    return(list(factors = create_factors(ranks)))
  }
  run_damped <- function(start) {
    run_tucker(start, problem, tucker_search_options$damped_stopping, control, "damped")
  }
  factors <- create_factors(oversample_tucker_ranks(ranks, problem))
  model <- rotate_tucker_to_principal_axes(run_damped(list(factors = factors)))
  run_damped(truncate_tucker(model, ranks))
}

truncate_tucker <- function(model, ranks) {
  core <- do.call(`[`, c(list(model$core), lapply(ranks, seq_len)))
  list(factors = take_leading_columns(model$factors, ranks), core = core)
}

oversample_tucker_ranks <- function(ranks, problem) {
  options <- tucker_search_options
  for (count in rev(seq_len(options$oversampling_count))) {
    oversampled <- clamp_tucker_ranks(ranks + count, dim(problem$x))
    if (prod(oversampled / ranks) <= options$max_oversampled_core_ratio) {
      return(oversampled)
    }
  }
  ranks
}

# For each mode, the leading singular vectors (at least one) whose sum of squares exceeds a bound on
# that of the missing cells.
compute_reliable_bases <- function(problem, ranks, control) {
  x <- problem$x
  missing_bound <- (prod(dim(x)) - problem$observed) * (2 * problem$largest * problem$scale)^2
  if (missing_bound >= 1 || is_sparse(x)) {
    return(lapply(compute_leading_bases(problem, 1, control), `[`, , 1, drop = FALSE))
  }
  compressed <- compute_oversampled_hosvd(problem, ranks, control)
  squares <- array(compressed$core^2, get_factor_ranks(compressed$bases))
  reliable_counts <- vapply(
    seq_along(dim(x)),
    function(mode) sum(apply(squares, mode, sum) > missing_bound),
    1
  )
  counts <- clamp_tucker_ranks(pmax(pmin(reliable_counts, ranks), 1), dim(x))
  take_leading_columns(compressed$bases, counts)
}

# Imputation turns a large component into noise that masks the small ones, so the ranks are
# increased in steps.
create_greedy_tucker_start <- function(problem, ranks, control) {
  dims <- dim(problem$x)
  model <- list(factors = compute_reliable_bases(problem, ranks, control))
  while (any(get_factor_ranks(model$factors) < ranks)) {
    model <- run_tucker(model, problem, tucker_search_options$growth_stopping, control, "imputed")
    old_ranks <- get_factor_ranks(model$factors)
    new_ranks <- clamp_tucker_ranks(
      pmin(ceiling(tucker_search_options$rank_growth_factor * max(old_ranks)), ranks),
      dims
    )
    factors <- Map(model$factors, new_ranks, f = function(factor, rank) {
      draws <- core_draw_uniform(nrow(factor), rank - ncol(factor), rank)
      cbind(factor, normalize_columns(draws - factor %*% crossprod(factor, draws)))
    })
    core <- do.call(
      `[<-`,
      c(list(array(0, new_ranks)), lapply(old_ranks, seq_len), list(model$core))
    )
    model <- list(factors = factors, core = core)
  }
  model
}

with_tucker_options <- function(problem, ranks, stopping) {
  ranks <- clamp_tucker_ranks(ranks, dim(problem$x))
  problem$options <- c(
    list(rank = ranks, method = choose_tucker_method(problem, ranks)),
    stopping[c("max_iter", "tol")]
  )
  problem
}

create_tucker_starts <- function(problem, settings, seed, control) {
  init <- settings$init
  default_count <- if (identical(init, "auto")) choose_tucker_start_count(problem) else 1
  seeds <- derive_seeds(seed, settings$starts %||% default_count)
  starts <- lapply(seeds, function(seed) list(kind = "random", seed = seed))
  if (identical(init, "auto")) {
    kinds <- c("svd", if (any(problem[["nonneg"]])) "cp")
    for (index in seq_len(min(length(kinds), length(starts)))) starts[[index]]$kind <- kinds[index]
  } else if (is.list(init)) {
    starts[[1]] <- c(create_given_tucker_start(init, problem, problem$options$rank), kind = "given")
  }
  starts
}

choose_tucker_start_count <- function(problem) {
  options <- tucker_search_options
  if (any(problem[["nonneg"]])) {
    return(options$nonneg_start_count)
  }
  cell_count <- if (is_sparse(problem$x)) length(problem$x$values) else prod(dim(problem$x))
  if (cell_count <= options$max_multistart_cell_count) options$start_count else 1
}

draw_tucker_factors <- function(dims, ranks, seed) {
  Map(core_draw_uniform, dims, ranks, derive_seeds(seed, length(dims)))
}

advance_tucker_states <- function(states, problem, control) {
  dims <- dim(problem$x)
  ranks <- problem$options$rank
  lapply(states, function(state) {
    if (is.null(state[["factors"]]) && state$kind == "svd") {
      state <- create_hosvd_start(problem, ranks, control)
    } else if (is.null(state[["factors"]])) {
      seed <- state$seed
      create_factors <- function(ranks) draw_tucker_factors(dims, ranks, seed)
      state <- initialize_tucker(create_factors, problem, ranks, control)
    }
    run_tucker(state, problem, problem$options[c("max_iter", "tol")], control)
  })
}

create_given_tucker_start <- function(init, problem, ranks) {
  factors <- Map(init$factors, problem$levels, ranks, f = function(factor, levels, rank) {
    factor[levels, seq_len(rank), drop = FALSE]
  })
  core <- init$core * problem$scale
  # A core whose norm far exceeds the data's would impute extreme values.
  is_usable <- identical(dim(init$core), ranks) &&
    sum(core^2) < 1e6 * prod(problem$size) / problem$observed
  list(factors = factors, core = if (is_usable) core)
}
