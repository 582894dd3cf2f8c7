# The parts of one array, for the resampling of CP and PARAFAC2 (`resampling.R`). PARAFAC2's slices
# are padded to one array by `NA`.

array_resampling_options <- list(
  # Folds are held out until they have had this many cells, since more would add nothing.
  sufficient_cell_count = 3e5,
  # Nor would more than this many of a component's parameters, as a fraction of all folds: the z
  # score of a component's gain grows with the square root of that number.
  sufficient_parameter_count = 200,
  # A fold's losses are summed in this many groups, whose variance gives a standard error.
  groups_per_fold = 20,
  min_fiber_count = 400,
  # A count at a rate of 0 would have an infinite deviance, so every predicted rate is shrunk by
  # this fraction to the mean count.
  rate_shrinkage = 0.01,
  # A fit of reduced effort has this many starts. It ends when a sweep gains this fraction of what
  # its parameters would gain from noise, within a range of tolerances.
  start_count = 4L,
  precision = 0.01,
  tol_range = c(1e-7, 1e-5)
)

new_array_specification <- function(model, x, settings, mode, control) {
  counts <- count_observed_per_level(apply_cell_weights(x, settings[["weights"]])$x, control)
  # A start that has seen all of the data would carry that into every part.
  if (length(settings[["fixed"]]) > 0) {
    settings$init[-settings$fixed] <- list(NULL)
  } else if (is.list(settings$init)) {
    settings$init <- "auto"
  }
  # A symmetric mode has no samples that could be left out.
  samples <- which(counts[[mode]] > 0 & !settings$symmetric[mode])
  loss <- settings[["loss"]] %||% "squares"
  list(model = model, x = x, settings = settings, loss = loss, mode = mode, samples = samples)
}

specify_array_resampling <- function(fit, mode, control) {
  solver <- get_solver(fit)
  x <- solver$get_data(fit, "fit")
  given <- apply_changes(get_default_arguments(get(solver$name)), fit$settings)
  settings <- solver$check_settings(x, replace(given, "rank", fit$rank))
  settings$noise_scales <- get_noise_scales(fit)
  if (settings$symmetric[mode]) {
    abort_argument("mode", "that of the samples, and not a symmetric one", mode)
  }
  new_array_specification(get_model_name(fit), x, settings, mode, control)
}

take_array_samples <- function(specification, indices) {
  mode <- specification$mode
  settings <- take_setting_levels(specification$settings, mode, indices)
  x <- take_levels(specification$x, mode, indices)
  replace(specification, c("x", "settings"), list(x, settings))
}

take_setting_levels <- function(settings, mode, indices) {
  if (!is.null(settings[["weights"]])) {
    settings$weights <- take_levels(settings$weights, mode, indices)
  }
  if (!is.null(settings[["noise_scales"]])) {
    settings$noise_scales[[mode]] <- settings$noise_scales[[mode]][indices]
  }
  for (field in c("init", "known")) {
    if (is.list(settings[[field]]) && !is.null(settings[[field]][[mode]])) {
      settings[[field]][[mode]] <- settings[[field]][[mode]][indices, , drop = FALSE]
    }
  }
  settings
}

get_part_settings <- function(specification, changes, effort) {
  settings <- apply_changes(specification$settings, changes)
  if (effort != "full") {
    settings$starts <- settings$starts %||% array_resampling_options$start_count
    settings$tol <- get_reduced_tol(specification$x, settings)
    settings$max_iter <- min(settings$max_iter, resampling_options$max_iter)
  }
  settings
}

get_reduced_tol <- function(x, settings) {
  noise_gain <- settings$rank * sum(dim(x)) / length(get_stored_values(x))
  range <- array_resampling_options$tol_range
  max(settings$tol, range[1], min(array_resampling_options$precision * noise_gain, range[2]))
}

# The settings of a bootstrap resample, in which the samples' order means nothing.
get_bootstrap_settings <- function(specification, observed_count) {
  settings <- specification$settings
  settings$unimodal[specification$mode] <- settings$smooth[specification$mode] <- FALSE
  settings$tol <- resampling_options$bootstrap_precision / observed_count
  settings$max_iter <- resampling_options$max_iter
  settings
}

# For each of the `ranks`, the held-out losses in groups. Rank 0 predicts 0 or, for counts, their
# mean. They are NULL for a sparse tensor with too many zeros to hold cells out, unless it has
# counts.
cross_validate_ranks <- function(specification, ranks, seed, control) {
  weighted <- apply_cell_weights(specification$x, specification$settings[["weights"]])$x
  x <- densify_absent_zeros(weighted)
  if (is.null(x) && specification$loss != "poisson") {
    return(vector("list", length(ranks)))
  }
  specification$x <- x %||% weighted
  specification$scale <- compute_unit_scale(core_summarize(as_cells(specification$x), control)$norm)
  fold_count <- if (is.null(x)) 1 else count_sufficient_folds(x)
  candidates <- lapply(ranks, function(rank) list(rank = rank))
  results <- run_cross_validation(
    specification,
    candidates,
    create_folds(seed, fold_count),
    control
  )
  lapply(results, `[[`, "losses")
}

count_sufficient_folds <- function(x) {
  fraction <- min(
    array_resampling_options$sufficient_cell_count / length(get_stored_values(x)),
    array_resampling_options$sufficient_parameter_count / sum(dim(x)),
    1
  )
  ceiling(resampling_options$fold_count * fraction)
}

split_array_cells <- function(specification, fold, control) {
  x <- specification$x
  if (has_absent_zeros(x)) {
    return(thin_counts(specification, fold))
  }
  modes <- choose_fiber_modes(specification)
  part <- if (length(modes) > 0) {
    hold_out_fibers(x, modes, fold$seed, fold$index, resampling_options$fold_count)
  } else {
    hold_out_fold(x, fold$seed, fold$index, resampling_options$fold_count)
  }
  training <- replace(specification, c("x", "is_missing_at_random"), list(part$training, !anyNA(x)))
  training$settings$level_groups <- part[["level_groups"]]
  observed_count <- core_summarize(as_cells(part$training), control)$observed
  c(part[names(part) != "training"], list(
    training = training,
    is_degenerate = length(part$values) == 0 || observed_count == 0,
    mean_count = if (specification$loss == "poisson") mean(get_stored_values(x), na.rm = TRUE)
  ))
}

# The modes along which CP's held-out cells keep its mask constant. Their fibers must be so many
# that each group of each fold expects several.
choose_fiber_modes <- function(specification) {
  x <- specification$x
  if (specification$model != "cp" || specification$loss != "squares" || is_sparse(x)) {
    return(NULL)
  }
  modes <- find_constant_modes(
    x,
    apply_cell_weights(x, specification$settings[["weights"]])$weights
  )
  modes <- modes[order(-dim(x)[modes])]
  fiber_counts <- length(x) / cumprod(dim(x)[modes])
  modes[fiber_counts >= array_resampling_options$min_fiber_count]
}

# Poisson thinning: holds out a random fraction of the events, which is independent of the rest.
thin_counts <- function(specification, fold) {
  x <- specification$x
  fold_count <- resampling_options$fold_count
  draws <- draw_uniform_fractions(length(x$values), fold$seed)
  held_out <- stats::qbinom(draws, replace_na_with_zero(x$values), 1 / fold_count)
  training <- set_stored_values(x, x$values - held_out)
  total_rate <- sum(training$values, na.rm = TRUE) / (fold_count - 1)
  is_observed <- !is.na(x$values)
  list(
    training = replace(specification, "x", list(training)),
    positions = x$positions[is_observed, , drop = FALSE],
    values = held_out[is_observed],
    mean_count = total_rate / prod(dim(x)),
    rate_ratio = 1 / (fold_count - 1),
    total_rate = total_rate
  )
}

# A NULL `fit` is the model of rank 0.
compute_array_losses <- function(fit, partition, control) {
  specification <- partition$training
  predicted <- if (is.null(fit)) {
    NA
  } else {
    get_solver(fit)$predict_cells(fit, partition$positions, control)
  }
  if (specification$loss != "poisson") {
    residuals <- (partition$values - replace_na_with_zero(predicted)) * specification$scale
    scales <- specification$settings[["noise_scales"]]
    if (!is.null(scales)) {
      residuals <- residuals /
        core_evaluate_kruskal(lapply(scales, cbind), 1, partition$positions, control)
    }
    losses <- abs(residuals)^get_loss_exponent(specification$loss)
    return(sum_in_groups(
      if (is.null(partition[["groups"]])) losses else rowsum(losses, partition$groups)
    ))
  }
  rates <- shrink_rates(predicted * (partition$rate_ratio %||% 1), partition$mean_count)
  losses <- compute_poisson_deviances(partition$values, rates)
  if (!is.null(partition$total_rate)) {
    # The rates at absent cells are spread over the stored ones. Every fit has the same total.
    losses <- losses - 2 * rates + 2 * partition$total_rate / length(losses)
  }
  sum_in_groups(losses)
}

get_loss_exponent <- function(loss) if (loss == "squares") 2 else 1

sum_in_groups <- function(losses) {
  group_count <- array_resampling_options$groups_per_fold
  rowSums(matrix(c(losses, numeric(-length(losses) %% group_count)), group_count))
}

shrink_rates <- function(rates, mean) {
  shrinkage <- array_resampling_options$rate_shrinkage
  (1 - shrinkage) * replace(rates, is.na(rates), mean) + shrinkage * mean
}
