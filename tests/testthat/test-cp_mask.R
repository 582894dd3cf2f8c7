# Weights that are constant along `modes`, of which about 30% are 0.
draw_pattern_weights <- function(dim, modes, draw = function(count) rep(1, count)) {
  count <- prod(dim[-modes])
  pattern <- array(draw(count) * (stats::runif(count) > 0.3), c(dim[-modes], dim[modes]))
  aperm(pattern, order(c(seq_along(dim)[-modes], modes)))
}

compute_naive_weighted_sweep <- function(x, weights, factors) {
  for (mode in seq_along(factors)) {
    design <- compute_naive_khatri_rao(factors[-mode])
    values <- compute_naive_unfolding(replace_na_with_zero(x), mode)
    row_weights <- compute_naive_unfolding(weights, mode)
    for (row in seq_len(nrow(values))) {
      factors[[mode]][row, ] <- stats::lm.wfit(design, values[row, ], row_weights[row, ])$coef
    }
  }
  compute_naive_kruskal(factors)
}

test_that("a sweep from the pattern is that of weighted least squares", {
  withr::local_seed(1)
  dim <- c(9, 12, 10, 8)
  for (modes in list(1, 2, 4, c(1, 3))) {
    for (is_binary in c(TRUE, FALSE)) {
      weights <- draw_pattern_weights(dim, modes, if (is_binary) function(count) 1 else stats::rexp)
      exceptions <- sample(length(weights), 40)
      weights[exceptions] <- weights[exceptions] == 0
      x <- replace(draw_noise(dim), weights == 0, NA)
      expect_identical(find_constant_modes(x, if (!is_binary) weights), as.integer(modes))
      init <- draw_factors(dim, 2)
      fit <- suppressWarnings(cp_als(
        x, 2,
        weights = if (!is_binary) weights, init = init, ridge = 0, accelerate = FALSE, max_iter = 1
      ))
      expect_identical(fit$path$method, "masked")
      expected <- compute_naive_weighted_sweep(x, weights, init)
      expect_equal(fitted(fit), expected, ignore_attr = TRUE)
      expect_equal(
        fit$trace,
        sum(weights * (x - expected)^2, na.rm = TRUE) / mean(weights[weights > 0]) /
          sum(x^2, na.rm = TRUE)
      )
    }
  }
})

test_that("scattered missing cells have no constant mode", {
  withr::local_seed(2)
  for (fraction in c(1e-4, 0.01, 0.3)) {
    expect_length(find_constant_modes(mask_cells(draw_noise(c(30, 30, 30)), fraction), NULL), 0)
  }
})

test_that("a compressed search under a mask or weights reaches the fit from the truth", {
  withr::local_seed(3)
  dim <- c(20, 70, 18)
  truth <- draw_factors(dim, 3, stats::runif)
  truth[[1]] <- scale_columns(truth[[1]], c(1, 0.5, 0.1))
  x <- compute_naive_kruskal(truth) + draw_noise(dim, 0.002)
  masked <- replace(x, draw_pattern_weights(dim, 2) == 0, NA)
  is_corrupt <- stats::runif(length(x)) < 0.1
  cases <- list(
    list(masked),
    list(mask_cells(masked, 0.02), nonneg = TRUE),
    list(x, weights = draw_pattern_weights(dim, 2, stats::rexp)),
    list(x, weights = exp(draw_noise(dim) + stats::rnorm(dim[1])), nonneg = 1),
    list(x + 10 * is_corrupt, weights = array(ifelse(is_corrupt, 1e-9, 1), dim))
  )
  for (arguments in cases) {
    fit <- do.call(cp_als, c(arguments, rank = 3))
    expect_identical(fit$path$stage[1], "compressed")
    expected <- do.call(cp_als, c(arguments, list(rank = 3, init = truth)))
    expect_equal(utils::tail(fit$trace, 1), utils::tail(expected$trace, 1), tolerance = 1e-5)
  }
})

test_that("exact data under a mask is fitted to rounding error", {
  withr::local_seed(4)
  x <- draw_low_rank(c(60, 25, 20), 3)
  fit <- cp_als(replace(x, draw_pattern_weights(dim(x), 1) == 0, NA), 3)
  expect_lt(compute_relative_error(fitted(fit), x), 1e-10)
})

test_that("the folds of fibers partition the observed cells, and keep the mask's pattern", {
  withr::local_seed(5)
  x <- replace(draw_noise(c(25, 11, 20)), draw_pattern_weights(c(25, 11, 20), 2) == 0, NA)
  folds <- lapply(1:5, hold_out_fibers, x = x, modes = 2, seed = 7, fold_count = 5)
  counts <- Reduce(`+`, lapply(folds, function(fold) is.na(fold$training) & !is.na(x)))
  expect_identical(counts, 1L - is.na(x))
  problem <- list(x = folds[[1]]$training, complete = FALSE)
  mask <- find_mask(problem, 2, new_control(), folds[[1]]$level_groups)
  expect_identical(mask$pattern$dim, c(25L, 2L, 20L))
  expect_length(mask$exceptions$indices, 0)
})

test_that("cp_select() finds the rank where visits are missed", {
  withr::local_seed(6)
  dim <- c(45, 70, 10)
  x <- draw_low_rank(dim, 3) + draw_noise(dim)
  expect_identical(cp_select(replace(x, draw_pattern_weights(dim, 2) == 0, NA), 2:4)$rank, 3L)
})

simulate_masked_tensor <- function(dim, mode) {
  x <- draw_low_rank(dim, 3) + draw_noise(dim, 0.3) * exp(stats::rnorm(dim[1], sd = 0.3))
  mask_cells(replace(x, draw_pattern_weights(dim, mode) == 0, NA), 0.01)
}

test_that("GMMM's equations from a mask are those from the cells", {
  withr::local_seed(4)
  local_constant("max_pooling_error", 0)
  for (mode in 1:3) {
    x <- simulate_masked_tensor(c(16, 14, 12), mode)
    for (lambda in list(NULL, 1)) {
      fit_tensor <- function() gmmm(list(a = x), 3, lambda = lambda)
      masked <- fit_tensor()
      weighted <- local({
        local_constant("mask_options", replace(mask_options, "max_disagreement_ratio", 0))
        fit_tensor()
      })
      expect_identical(c(masked$path$method, weighted$path$method), c("masked", "weighted"))
      expect_equal(min(masked$trace), min(weighted$trace), tolerance = 1e-6)
      expect_equal(fitted(masked), fitted(weighted), tolerance = 1e-3)
    }
  }
})

test_that("Tucker's start from a mask is near the fit from the cells", {
  withr::local_seed(5)
  x <- simulate_masked_tensor(c(20, 90, 15), 2)
  problem <- build_tucker_problem(x, 3, new_control())
  start <- create_masked_tucker_start(problem, c(3L, 3L, 3L), new_control())
  fit <- tucker_als(x, 3)
  expect_equal(fit$error, tucker_als(x, 3, init = "random", starts = 3)$error, tolerance = 1e-6)
  start_values <- compute_naive_tucker(array(start$core, c(3, 3, 3)), start$factors) / problem$scale
  expect_lt(compute_relative_error(start_values, fitted(fit)), 0.03)
})
