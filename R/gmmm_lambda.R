# The choice of the penalized likelihood's lambda, by cross-validation on cells. It is halved, from
# a value that leaves few components, until the held-out deviance twice fails to decrease.

cross_validate_lambda <- function(specification, seed, control) {
  specification$model <- "gmmm"
  specification$x$blocks <- Map(
    store_block_zeros,
    specification$x$blocks,
    names(specification$x$blocks)
  )
  layout <- specification$x
  lambdas <- 2 *
    max(vapply(names(layout$blocks), estimate_noise_lambda, 1, layout, control)) /
    2^(0:24)
  specification$settings[c("lambda", "tol")] <- list(
    lambdas[1],
    max(specification$settings$tol, 1e-6)
  )
  folds <- run_cross_fitting(specification, create_folds(seed), add_fold_start, control = control)
  deviances <- numeric()
  for (lambda in lambdas) {
    result <- run_cross_validation(specification, list(list(lambda = lambda)), folds, control)[[1]]
    deviances <- c(deviances, sum(result$losses))
    has_stalled <- length(deviances) > 2 &&
      min(utils::tail(deviances, 2)) > (1 - 1e-4) * min(utils::head(deviances, -2))
    if (result$rank > 0 && has_stalled) {
      break
    }
  }
  list2DF(list(lambda = lambdas[seq_along(deviances)], deviance = deviances))
}

store_block_zeros <- function(block, name) {
  if (has_absent_zeros(block$x)) {
    check_cell_count(
      prod(dim(block$x)), limits$cheap_zeros,
      paste("Cross-validating the zeros of block", quote_text(name)), " Use `lambda = NULL`."
    )
    block$x <- as_dense(block$x)
  }
  block
}

# The lambda that would just remove a component of noise, if all of a block's variation were noise.
estimate_noise_lambda <- function(name, layout, control) {
  x <- layout$blocks[[name]]$x
  summary <- summarize_tensor(x, paste0("blocks$", name), control)
  levels <- summarize_levels(x, control)
  deviation <- max(
    compute_column_norms(cbind(levels$sd * sqrt(levels$observed))) / sqrt(prod(dim(x))),
    1e-3 * summary$largest,
    1e-100
  )
  2 * (deviation * sum(sqrt(dim(x))) / 3)^((length(dim(x)) + 1) / length(dim(x)))
}

# The evidence search does not depend on lambda, so each fold runs it once for all lambdas.
add_fold_start <- function(partition, fold, control) {
  training <- drop_empty_blocks(partition$training, control)
  settings <- training$settings
  problem <- with_gmmm_options(build_gmmm_problem(training$x, settings, control), settings)
  start <- new_gmmm_start(problem, settings$init, settings, fold$seed)
  if (start$phase == "unsearched") {
    problem$modes <- lapply(problem$modes, replace, "penalty", "ridge")
    problem$options[c("criterion", "max_iter")] <- list("evidence", 1)
    state <- advance_gmmm_states(list(start), problem, control)[[1]]$state
    for (index in seq_along(state$blocks)) {
      state$blocks[[index]]$noise <- problem$blocks[[index]]$noise
    }
    start[c("state", "phase")] <- list(state, "searched")
  }
  c(fold, list(start = start))
}
