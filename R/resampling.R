# Cross-validation, split halves and the bootstrap, for every model. Each part of the data follows
# from a seed, so it can be fitted in any process of a future plan.
#
# A *specification* has the `model`'s name, its data `x` and `settings`, the `mode` of the samples,
# and the `samples` that have data. A fitter's `effort` is "full" for a fit that is reported,
# "reduced" for one that is only compared, or "minimal" if it may stop at a compressed tensor.

resampling_options <- list(
  fold_count = 5,
  # Each resample of a batch holds a row for every sample until the batch is done.
  bootstrap_batch_size = 50,
  # A resample's fit ends when a sweep gains less than this fraction of a noise variance. A whole
  # one is what the flattest direction has to gain, and that direction has the widest interval.
  bootstrap_precision = 0.01,
  max_iter = 300L
)

# The specification of a fit that the user passed.
specify_resampling <- function(fit, mode, min_sample_count, control) {
  check_has_components(fit, "fit")
  solver <- get_solver(fit)
  mode <- choose_data_modes(fit, mode, single = TRUE)
  specification <- solver$specify(fit, mode, control)
  sample_count <- length(specification$samples)
  if (sample_count < min_sample_count) {
    abort(
      "argument", "`mode` must be that of the samples, and have at least ", min_sample_count,
      " with data; ", names(solver$data_factors(fit))[mode], " has ", sample_count, "."
    )
  }
  specification
}

check_has_components <- function(fit, arg) {
  if (all(fit$rank == 0)) {
    abort("fit", "`", arg, "` must have at least 1 component, not 0.")
  }
}

# The first `count` folds of a random partition of the cells.
create_folds <- function(seed, count = resampling_options$fold_count) {
  lapply(seq_len(count), function(index) list(index = index, seed = seed))
}

# Folds of consecutive `samples`, so that autocorrelation does not carry a sample into its own fit.
create_sample_folds <- function(samples) {
  count <- min(resampling_options$fold_count, length(samples))
  groups <- split(samples, ceiling(seq_along(samples) * count / length(samples)))
  lapply(unname(groups), function(group) list(samples = group))
}

# Calls `evaluate(partition, fold, ..., control)` for each fold. A partition has the `training`
# specification, and what was held out of it: for a fold of samples, a specification `held_out`.
run_cross_fitting <- function(specification, folds, evaluate, ..., control) {
  run_tasks(folds, evaluate_fold, specification, evaluate, ..., control = control)
}

evaluate_fold <- function(fold, specification, evaluate, ..., control) {
  solver <- get_named_solver(specification$model)
  partition <- if (is.null(fold[["samples"]])) {
    solver$split_cells(specification, fold, control)
  } else {
    # A single sample has to stand for the others.
    others <- setdiff(specification$samples, if (length(specification$samples) > 1) fold$samples)
    lapply(list(training = others, held_out = fold$samples), function(indices) {
      solver$take_samples(specification, indices)
    })
  }
  evaluate(partition, fold, ..., control = control)
}

# For each of the `candidates`, which are changes to the settings: the held-out `losses` of all
# folds, and the largest `rank` that they were fitted with.
run_cross_validation <- function(specification, candidates, folds, control) {
  results <- run_cross_fitting(specification, folds, validate_fold, candidates, control = control)
  lapply(seq_along(candidates), function(index) {
    by_fold <- lapply(results, `[[`, index)
    list(
      losses = unlist(lapply(by_fold, `[[`, "losses")),
      rank = max(vapply(by_fold, `[[`, 1, "rank"))
    )
  })
}

validate_fold <- function(partition, fold, candidates, control) {
  solver <- get_named_solver(partition$training$model)
  fitter <- if (!isTRUE(partition$is_degenerate)) solver$create_fitter(partition$training, control)
  seed <- derive_seeds(fold$seed, fold$index)[fold$index]
  lapply(candidates, function(changes) {
    fit <- if (!is.null(fitter) && !isTRUE(changes$rank == 0)) fitter(changes, seed, "reduced")
    list(losses = solver$compute_losses(fit, partition, control), rank = fit$rank %||% 0)
  })
}

# For each seed and each of the `candidates`, the loadings of fits to two random halves.
run_split_half <- function(specification, candidates, seeds, effort, control) {
  run_tasks(seeds, fit_halves, specification, candidates, effort, control = control)
}

fit_halves <- function(seed, specification, candidates, effort, control) {
  solver <- get_named_solver(specification$model)
  samples <- specification$samples
  shuffled <- samples[order(core_draw_uniform(length(samples), 1, seed))]
  halves <- unname(split(shuffled, seq_along(samples) %% 2))
  loadings <- Map(halves, derive_seeds(seed, 2), f = function(indices, seed) {
    fitter <- solver$create_fitter(solver$take_samples(specification, sort(indices)), control)
    lapply(candidates, function(changes) {
      get_part_loadings(fitter(changes, seed, effort), specification, solver)
    })
  })
  Map(list, loadings[[1]], loadings[[2]])
}

# A part's factors in the modes that all parts have, with zeros for components of no size.
get_part_loadings <- function(fit, specification, solver) {
  factors <- if (is.null(solver$get_component_blocks)) {
    lapply(c(vector("list", length(solver$shifted_mode)), fit$factors), function(factor) {
      if (!is.null(factor)) scale_columns(factor, fit$weights > 0)
    })
  } else {
    fit$factors
  }
  factors[-c(solver$shifted_mode, specification$mode)]
}

# For each seed, the loadings of a fit to samples drawn with replacement, started from `fit`.
run_bootstrap <- function(specification, fit, seeds, control) {
  specification <- get_solver(fit)$prepare_bootstrap(specification, fit, control)
  run_batches(seeds, fit_bootstrap_batch, specification, control = control)
}

fit_bootstrap_batch <- function(seeds, specification, control) {
  samples <- specification$samples
  fit_resamples <- get_named_solver(specification$model)$fit_resamples
  batches <- split(seeds, (seq_along(seeds) - 1) %/% resampling_options$bootstrap_batch_size)
  loadings <- lapply(unname(batches), function(seeds) {
    resamples <- lapply(seeds, function(seed) {
      samples[draw_uniform_integers(length(samples), length(samples), seed)]
    })
    fit_resamples(resamples, specification, control)
  })
  unlist(loadings, recursive = FALSE)
}

# Fits each resample as data of its own. The specification's `init` is the fit to all samples.
refit_resamples <- function(resamples, specification, control) {
  solver <- get_named_solver(specification$model)
  lapply(resamples, function(indices) {
    fitter <- solver$create_fitter(solver$take_samples(specification, sort(indices)), control)
    get_part_loadings(fitter(list(starts = 1L), 1L, "full"), specification, solver)
  })
}

apply_changes <- function(settings, changes) replace(settings, names(changes), changes)
