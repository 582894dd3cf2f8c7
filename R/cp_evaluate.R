# The evidence on each rank, from which `cp_select()` makes its table.

selection_split_count <- 5

# The `fits` and their `table`. All ranks share the noise scales of a model of `noise_rank`, so that
# their losses can be compared. If the range outgrows that model, its residuals held signal, and the
# evaluation starts again with the scales of a much larger one.
evaluate_ranks <- function(specification, plan, seed, control) {
  seeds <- stats::setNames(derive_seeds(seed, 3), c("fits", "folds", "splits"))
  ranks <- plan$ranks
  noise_rank <- plan$noise_rank
  specification <- with_noise_scales(specification, noise_rank, seeds[["fits"]], control)
  evaluation <- list()
  repeat {
    evaluation <- extend_evaluation(evaluation, ranks, specification, plan, seeds, control)
    reaches_noise <- function(rank) leaves_only_noise(specification, rank, seeds[["fits"]], control)
    ranks <- if (!is.null(plan$max_rank)) {
      choose_next_ranks(evaluation$table, reaches_noise, plan$max_rank)
    }
    if (length(ranks) == 0) {
      return(list(fits = lapply(evaluation$results, `[[`, "fit"), table = evaluation$table))
    }
    is_whitened <- !is.null(specification$settings[["noise_scales"]])
    if (is_whitened && max(ranks) >= noise_rank + rank_lookahead_count) {
      noise_rank <- min(3L * noise_rank, plan$max_rank)
      specification <- with_noise_scales(specification, noise_rank, seeds[["fits"]], control)
      ranks <- c(evaluation$table$rank, ranks)
      evaluation <- list()
    }
  }
}

with_noise_scales <- function(specification, rank, seed, control) {
  if (identical(specification$settings[["noise"]], "estimated")) {
    specification$settings$noise_scales <- NULL
    settings <- get_part_settings(specification, list(rank = rank), "reduced")
    fit <- fit_cp(create_cp_problem(specification$x, settings, control), settings, seed, control)
    fit <- refit_cp_with_noise(fit, specification$x, settings, seed, control)
    specification$settings$noise_scales <- get_noise_scales(fit)
  }
  specification
}

leaves_only_noise <- function(specification, rank, seed, control) {
  specification$settings[c("rank", "starts")] <- list(rank, 1L)
  fitter <- get_named_solver(specification$model)$create_fitter(specification, control)
  measure_leftover(fitter(list(), seed, "reduced"), specification, seed, control) <= 1
}

# Adds `ranks` to the held-out `losses`, the `results` of `fit_ranks()` and the
# `table`. The lowest rank is compared with the one below it or, if that
# cannot be fitted, with no model at all.
extend_evaluation <- function(evaluation, ranks, specification, plan, seeds, control) {
  # Every process makes the same HOSVD, whichever ranks it gets.
  specification$settings$rank <- max(ranks)
  baselines <- if (length(evaluation) == 0) c(0L, (ranks[1] - 1L) * (ranks[1] > plan$min_rank))
  losses <- c(
    evaluation$losses,
    cross_validate_ranks(specification, c(baselines, ranks), seeds[["folds"]], control)
  )
  is_better <- has_lower_held_out_loss(losses[-(1:2)], losses[[2]], losses[[1]], specification$loss)
  # The lowest rank is recommended if none is supported.
  rejected <- setdiff(ranks[utils::tail(is_better, length(ranks)) %in% FALSE], plan$ranks[1])
  results <- c(
    evaluation$results,
    run_batches(ranks, fit_ranks, specification, rejected, seeds[["fits"]], control = control)
  )
  table <- do.call(rbind, lapply(results, `[[`, "row"))
  table$split_half <- c(
    evaluation$table$split_half,
    measure_split_halves(specification, ranks, seeds[["splits"]], control)
  )
  totals <- vapply(losses, sum, 1)
  if (totals[1] > 0) {
    table$held_out <- (totals[-(1:2)] / totals[1])^(1 / get_loss_exponent(specification$loss))
  }
  table$verdict <- classify_ranks(table, is_better)
  list(losses = losses, results = results, table = table)
}

# For each rank, the congruence between halves of its worst component. Splits that have not been
# fitted count as perfect, so a rank that fails the first two needs no more.
measure_split_halves <- function(specification, ranks, seed, control) {
  if (length(specification$samples) < 2) {
    return(rep(NA_real_, length(ranks)))
  }
  seeds <- derive_seeds(seed, selection_split_count)
  congruences <- lapply(ranks, function(rank) rep(list(matrix(1, rank)), length(seeds)))
  summarize <- function() vapply(congruences, function(splits) min(compute_replication(splits)), 1)
  for (batch in split(seq_along(seeds), seq_along(seeds) > 2)) {
    indices <- which(summarize() >= min_split_half_congruence)
    candidates <- lapply(ranks[indices], function(rank) list(rank = rank))
    splits <- if (length(indices) > 0) {
      run_split_half(specification, candidates, seeds[batch], "minimal", control)
    }
    for (candidate in seq_along(indices)) {
      congruences[[indices[candidate]]][batch] <- lapply(splits, function(halves) {
        match_halves(halves[[candidate]])$congruence
      })
    }
  }
  summarize()
}

# For each rank, its `fit` and what that shows by itself, as a `row` of the table. The `rejected`
# ranks fit noise, which takes hundreds of sweeps, so on large data they stop sooner.
fit_ranks <- function(ranks, specification, rejected, seed, control) {
  x <- specification$x
  fitter <- get_named_solver(specification$model)$create_fitter(specification, control)
  is_large <- length(get_stored_values(x)) > array_resampling_options$sufficient_cell_count
  lapply(ranks, function(rank) {
    changes <- list(rank = rank)
    seeds <- derive_seeds(derive_seeds(seed, rank)[rank], 4)
    if (rank %in% rejected && is_large) {
      changes$tol <- get_reduced_tol(x, apply_changes(specification$settings, changes))
    }
    fit <- fitter(changes, seeds[1], "full")
    agreement <- vapply(seeds[-1], FUN.VALUE = 1, function(seed) {
      other <- fitter(c(changes, init = "random", starts = 1L), seed, "minimal")
      match_components(fit$factors, other$factors)$score
    })
    has_core <- rank^length(dim(x)) <= limits$core_cells
    list(fit = fit, row = list2DF(list(
      rank = rank,
      error = fit$error,
      held_out = NA_real_,
      leftover = measure_leftover(fit, specification, seeds[1], control),
      consistency = if (has_core) compute_core_consistency(fit, x, control) else NA_real_,
      agreement = stats::median(agreement),
      split_half = NA_real_,
      degenerate = fit$degenerate
    )))
  })
}

# White noise of variance v has a best component whose square is under v (sum of sqrt(dim))^2.
measure_leftover <- function(fit, specification, seed, control) {
  x <- densify_absent_zeros(specification$x)
  if (is.null(x)) {
    return(NA_real_)
  }
  if (fit$error < max_exact_fit_error) {
    return(0)
  }
  residuals <- get_solver(fit)$compute_residuals(fit, x, control)
  weights <- specification$settings[["weights"]]
  changes <- list(rank = 1, ridge = 0, tol = 1e-4, max_iter = 50, weights = weights)
  settings <- check_cp_settings(residuals, apply_changes(get_default_arguments(cp_als), changes))
  fitter <- create_cp_fitter(list(x = residuals, settings = settings, loss = "squares"), control)
  best <- fitter(list(), seed, "reduced")
  level_counts <- vapply(best$factors, function(factor) sum(!is.na(factor)), 1)
  sqrt(max(1 - best$error^2, 0) * best$observed) / sum(sqrt(level_counts))
}
