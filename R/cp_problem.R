# The CP problem that the core solves: the cells, their scale, and the solver options.

create_cp_problem <- function(x, settings, control, arg = "x") {
  add_cp_options(prepare_cp_cells(x, settings, control, arg), settings)
}

# The part of the problem that is valid for every rank up to `settings$rank`.
prepare_cp_cells <- function(x, settings, control, arg = "x") {
  scales <- settings[["noise_scales"]]
  whitening <- if (!is.null(scales)) list(noise_scales = scales, unwhitened = x)
  weighted <- apply_cell_weights(whiten_tensor(x, scales), settings$weights)
  x <- weighted$x
  is_poisson <- settings$loss == "poisson"
  # Only a dense array can be compressed.
  should_densify <- is_sparse(x) && length(x$values) > max_sparse_fraction * prod(dim(x)) &&
    prod(dim(x)) > cp_search_options$min_compressed_cell_count
  if (should_densify && !is_poisson && is.null(weighted$weights)) {
    x <- as_dense(x)
  }
  summary <- summarize_tensor(x, arg, control, allow_empty = arg == "newdata")
  is_unweighted <- summary$complete && is.null(weighted$weights)
  needs_row_systems <- !is_poisson && (!is_unweighted || settings$loss == "absolute")
  if (is_poisson) {
    check_counts(x, arg)
  } else if (needs_row_systems) {
    check_zero_traversal(x, arg, "a fit with `NA` cells or the absolute loss")
  }
  check_working_memory(x, settings$rank, needs_row_systems, arg)
  problem <- c(sparsify_observed_cells(x, weighted$weights, summary$observed), summary, whitening)
  if (!summary$complete) {
    problem$missing_cells <- list_few_missing_cells(problem, control)
    problem$slices <- count_observed_per_level(problem[["missing_cells"]] %||% problem$x, control)
  }
  problem$scale <- compute_unit_scale(summary$norm)
  if (settings$loss == "squares") {
    problem$mask <- find_mask(problem, settings$rank, control, settings[["level_groups"]])
  }
  problem
}

add_cp_options <- function(problem, settings) {
  x <- problem$x
  is_poisson <- settings$loss == "poisson"
  fixed_columns <- get_fixed_columns(settings, dim(x))
  is_fixed <- vapply(fixed_columns, ncol, 1L) == settings$rank
  ridge <- settings$ridge %||% if (is_poisson) compute_poisson_ridge(problem, settings$rank)
  max_step <- compute_max_relaxation(settings, length(dim(x)))
  knot_spacings <- rep(1, length(dim(x)))
  for (mode in which(settings$smooth & !problem$complete)) {
    knot_spacings[mode] <- compute_knot_spacing(x, mode)
  }
  options <- list(
    rank = settings$rank,
    method = if (is_poisson) {
      "poisson"
    } else {
      choose_least_squares_method(problem, settings$rank, max_step)
    },
    max_relaxation = max_step,
    fixed_columns = fixed_columns,
    fixed = is_fixed,
    free = choose_sweep_order(x, which(!is_fixed), settings),
    ridge = min(ridge %||% 0, 1e100),
    ridge_per_loss = if (is.null(ridge)) {
      compute_factor_ridge(problem, settings$rank, is_fixed, knot_spacings)
    } else {
      0
    },
    accelerate = settings$accelerate,
    allows_cell_pass = !has_absent_zeros(x) ||
      prod(dim(x)) <= max(limits$cheap_zeros, length(x$values)),
    squares = problem[["mask"]]$squares %||% 1,
    observed = max(problem$observed, 1),
    min_width = 1e-11 / sqrt(max(problem$observed, 1)),
    anneal = FALSE,
    allows_pooling = FALSE,
    max_iter = settings$max_iter,
    tol = settings$tol
  )
  problem$options <- c(options, as_core_constraints(settings, dim(x), dimnames(x), knot_spacings))
  problem
}

# The update order of `modes`. An accelerated sweep is cheapest if it starts with the longest mode,
# but a sign-constrained mode should not precede an unconstrained one. Adjacent modes of a dense
# tensor share partial MTTKRPs, so their order can only be reversed.
choose_sweep_order <- function(x, modes, settings) {
  mode_lengths <- dim(x)[modes]
  reordered <- if (is_sparse(x)) modes[order(-mode_lengths)] else rev(modes)
  constraint_levels <- (settings$nonneg + 2 * settings$unimodal)[c(modes[1], reordered[1])]
  is_cheaper <- dim(x)[reordered[1]] > mode_lengths[1] &&
    constraint_levels[2] <= constraint_levels[1]
  if (settings$accelerate && isTRUE(is_cheaper)) reordered else modes
}

# For each mode, the trailing factor columns that `fixed` or `known` excludes from updates.
get_fixed_columns <- function(settings, dimensions) {
  columns <- lapply(seq_along(dimensions), function(mode) {
    if (mode %in% settings$fixed) settings$init[[mode]] else settings$known[[mode]]
  })
  Map(whiten_factors(columns, settings[["noise_scales"]]), dimensions, f = function(columns, size) {
    if (is.null(columns)) matrix(0, size, 0) else normalize_columns(replace_na_with_zero(columns))
  })
}

count_fixed_columns <- function(options) vapply(options$fixed_columns, ncol, 1L)

get_problem_cells <- function(problem) {
  if (problem$options$method == "poisson") {
    return(problem[["counts"]] %||% create_poisson_cells(problem))
  }
  problem[["cells"]] %||% c(
    as_cells(problem$x, problem$scale, problem$weights),
    list(mask = if (problem$options$method == "masked") as_core_mask(problem$mask, problem$scale))
  )
}

# Sets cells of weight 0 to NA, and normalizes the other `weights` to a mean of 1.
apply_cell_weights <- function(x, weights) {
  if (is.null(weights)) {
    return(list(x = x))
  }
  if (has_absent_zeros(x)) {
    x <- as_dense(x)
  }
  values <- get_stored_values(x)
  weights <- as.double(
    if (is_sparse(x) && !is_sparse(weights)) weights[x$positions] else get_stored_values(weights)
  )
  if (!anyNA(weights) && !anyNA(values) && min(weights, Inf) > 0 && is.finite(sum(weights))) {
    return(list(x = x, weights = weights / (sum(weights) / length(weights))))
  }
  is_excluded <- is.na(weights) | weights == 0 | is.na(values)
  if (all(is_excluded)) {
    abort("data", "`weights` is 0 or NA at every observed cell of `x`.")
  }
  weights[is_excluded] <- 0
  weights <- weights / max(weights)
  if (any(is_excluded)) {
    x <- set_stored_values(x, replace(values, is_excluded, NA))
  }
  list(x = x, weights = weights / (sum(weights) / sum(!is_excluded)))
}

# Below this fraction of observed or nonzero cells, sparse storage is faster.
max_sparse_fraction <- 0.12

sparsify_observed_cells <- function(x, weights, observed_count) {
  if (is_sparse(x) || observed_count > max_sparse_fraction * length(x)) {
    return(list(x = x, weights = weights))
  }
  indices <- which(!is.na(x))
  list(x = convert_dense_to_sparse(x, indices), weights = weights[indices])
}

# The maximum over-relaxation. Under convex constraints, a sweep still descends if imputed residuals
# are scaled by 1 + 1 / m, where m modes share a pass.
compute_max_relaxation <- function(settings, mode_count) {
  is_convex <- !any(unlist(settings[setdiff(constraint_names, "nonneg")]))
  if (is_convex && settings$accelerate) 1 + 1 / max(mode_count - 1, 2) else 1
}

# Imputation avoids a Gram matrix per row, which saves more at higher `rank`, but converges slowly
# for a slice with a low observed fraction.
choose_least_squares_method <- function(problem, rank, max_step) {
  if (problem$complete && is.null(problem$weights)) {
    return("complete")
  }
  if (!is.null(problem[["mask"]])) {
    return("masked")
  }
  if (is_sparse(problem$x) && problem$x$absent == "missing" || !is.null(problem$weights)) {
    return("weighted")
  }
  observed_fractions <- unlist(lapply(problem$slices, function(counts) counts * length(counts))) /
    prod(dim(problem$x))
  convergence_rate <- min(observed_fractions) * min(1 / mean(observed_fractions), max_step)
  min_rate <- cp_search_options$min_imputation_rate[[1 + (rank >= cp_search_options$min_high_rank)]]
  if (isTRUE(convergence_rate >= min_rate)) "imputed" else "weighted"
}

# At most `sample_count` indices from 1 to `count`, which may repeat. The golden-ratio sequence has
# low discrepancy, and does not alias with any mode's stride.
sample_indices <- function(count, sample_count = 2e4) {
  if (count <= sample_count) {
    seq_len(count)
  } else {
    floor(1 + count * compute_golden_sequence(sample_count))
  }
}

compute_golden_sequence <- function(count) (seq_len(count) * 0.618033988749895) %% 1

sample_stored_values <- function(x) {
  get_stored_values(x)[sample_indices(length(get_stored_values(x)))]
}

# The winsorizing threshold, in median absolute deviations.
winsorizing_mad_count <- 5

# The problem under the absolute loss. `winsorization` has the winsorizing bounds for its starts,
# and `scale` normalizes the winsorized data.
create_absolute_loss_problem <- function(problem, control) {
  sample_values <- sample_stored_values(problem$x)
  centre <- replace_na_with_zero(stats::median(sample_values, na.rm = TRUE))
  deviations <- abs(sample_values - centre)
  # Cells equal to the median, such as a zero background, are excluded from the MAD.
  width <- winsorizing_mad_count * stats::median(deviations[deviations > 0], na.rm = TRUE)
  method <- problem$options$method
  problem$winsorization <- list(
    centre = centre,
    width = replace_na_with_zero(width),
    method = method
  )
  problem$options$method <- "absolute"
  if (!is.na(width)) {
    sample_summary <- core_summarize(
      as_cells(cbind(winsorize_to_bounds(sample_values, problem$winsorization))),
      control
    )
    stored_count <- if (has_absent_zeros(problem$x)) length(problem$x$values) else problem$observed
    problem$scale <- compute_unit_scale(
      sample_summary$norm * sqrt(stored_count / sample_summary$observed)
    )
  }
  problem
}

winsorize_to_bounds <- function(values, winsorization) {
  pmin(
    pmax(values, winsorization$centre - winsorization$width),
    winsorization$centre + winsorization$width
  )
}

# The least-squares problem whose solution initializes the absolute loss. Its data is winsorized, so
# that no component fits an outlier.
create_winsorized_problem <- function(problem, control) {
  winsorization <- problem$winsorization
  if (is.null(winsorization)) {
    return(problem)
  }
  if (winsorization$width > 0) {
    problem$x <- set_stored_values(
      problem$x,
      winsorize_to_bounds(get_stored_values(problem$x), winsorization)
    )
  }
  problem$stage <- "winsorized"
  problem$options$method <- winsorization$method
  problem$options$squares <- (problem$scale * core_summarize(as_cells(problem$x), control)$norm)^2
  problem
}

flag_constrained_modes <- function(options) {
  Reduce(`|`, options[constraint_names], lengths(options$fixed_columns) > 0)
}

is_unconstrained <- function(problem) !any(flag_constrained_modes(problem$options))

# Whether the problem is an unconstrained matrix factorization, and so invariant under rotation.
is_rotation_invariant <- function(problem) sum(dim(problem$x) > 1) <= 2 && is_unconstrained(problem)

# The core's options for resuming with a constant `ridge` and, if given, smoothing `width`.
fix_noise_options <- function(options, ridge, width) {
  options[c("ridge", "ridge_per_loss")] <- list(ridge, 0)
  if (length(width) > 0) {
    options[c("method", "min_width", "anneal")] <- list("absolute", width, TRUE)
  }
  options
}

# The permutation of the modes that minimizes working memory. The core splits a dense tensor's modes
# into two groups, and a long middle mode makes one of them nearly as large as the data.
choose_mode_layout <- function(problem) {
  dimensions <- dim(problem$x)
  modes <- seq_along(dimensions)
  longest_mode <- which.max(dimensions)
  permutation <- c(longest_mode, modes[-longest_mode])
  has_shared_gram <- problem$options$method %in% c("complete", "poisson")
  unfolding_length <- get_unfolding_length(dimensions)
  column_count <- count_working_columns(problem$options$rank, !has_shared_gram)
  is_workspace_large <- 4 * unfolding_length * column_count >= prod(dimensions)
  halves_workspace <- 2 * get_unfolding_length(dimensions[permutation]) <= unfolding_length
  is_permutable <- !is_sparse(problem$x) && problem$options$method != "masked"
  if (is_permutable && is_workspace_large && halves_workspace) permutation else modes
}

# The problem with its modes in the order `layout`, which moves one to the front.
permute_problem_modes <- function(problem, layout) {
  dimensions <- dim(problem$x)
  stride <- get_mode_stride(problem$x, layout[1])
  permute <- function(values) swap_leading_modes(values, stride, dimensions[layout[1]])
  problem$x <- permute(problem$x)
  dim(problem$x) <- dimensions[layout]
  if (!is.null(problem$weights)) {
    problem$weights <- permute(problem$weights)
  }
  problem$slices <- problem$slices[layout]
  per_mode_fields <- c("fixed_columns", "fixed", "coordinates", "knot_spacings", constraint_names)
  problem$options[per_mode_fields] <- lapply(problem$options[per_mode_fields], `[`, layout)
  # Textbook ALS keeps the user's order of updates, which costs one more pass.
  free <- match(problem$options$free, layout)
  problem$options$free <- if (problem$options$accelerate) sort(free) else free
  problem
}
