# Solves for the rows of one `mode` of `x * model$scale`, with the other `factors` fixed. `model`
# has the CP core's `ridge`, `nonneg` and `observed`, a smoothing `width` for the absolute loss, and
# the flag `counts` for the Poisson loss.
score_slices <- function(x, factors, mode, control, model) {
  mode_count <- length(factors)
  rank <- ncol(factors[-mode][[1]])
  identified <- drop_unidentified_levels(x, factors, mode)
  x <- identified$x
  factors <- identified$factors
  factors[[mode]] <- matrix(0, dim(x)[mode], rank)
  factors <- lapply(factors, replace_na_with_zero)
  is_poisson <- isTRUE(model$counts)
  settings <- list(
    init = factors,
    rank = rank,
    loss = if (is_poisson) "poisson" else if (is.null(model$width)) "squares" else "absolute",
    ridge = model$ridge,
    fixed = seq_len(mode_count)[-mode],
    nonneg = rep(model$nonneg, mode_count),
    accelerate = is_poisson,
    max_iter = if (is_poisson) 2000 else 1,
    tol = if (is_poisson) 1e-13 else 0
  )
  problem <- create_cp_problem(x, settings, control, "newdata")
  problem$scale <- model$scale
  if (problem$options$method %in% c("imputed", "masked")) {
    problem$options$method <- "weighted"
  }
  problem$options <- fix_noise_options(problem$options, problem$options$ridge, model$width)
  if (!is.null(model$width)) {
    problem$options[c("observed", "max_iter", "tol", "accelerate")] <-
      list(model$observed, 200, 1e-6 * problem$observed / model$observed, TRUE)
  }
  result <- with_core_errors(
    core_fit_cp(
      get_problem_cells(problem),
      list(new_given_start(factors)),
      problem$options,
      control
    ),
    "newdata"
  )
  rows <- result[[1]]$factors[[mode]]
  rows[problem$slices[[mode]] == 0, ] <- NA
  rows
}

# `x` and `factors` without the levels, in modes other than `mode`, whose factor rows are NA.
drop_unidentified_levels <- function(x, factors, mode) {
  for (other_mode in seq_along(factors)[-mode]) {
    levels <- which(!is.na(rowSums(factors[[other_mode]])))
    if (length(levels) > 0 && length(levels) < nrow(factors[[other_mode]])) {
      x <- take_levels(x, other_mode, levels)
      factors[[other_mode]] <- factors[[other_mode]][levels, , drop = FALSE]
    }
  }
  list(x = x, factors = factors)
}
