# A large peak, a baseline and a small peak that co-elutes, in spectra of a few dominant channels.
simulate_dominant_peaks <- function(amounts = exp(stats::rnorm(12, 3))) {
  spectra <- cbind(matrix(stats::rexp(40)^3, 20), c(1, 0.3, rep(0.03, 18)))
  spectra <- normalize_columns(spectra)
  amounts <- cbind(amounts, exp(stats::rnorm(12, 0, 0.6)), stats::runif(12, 0.7, 1.3))
  x <- vapply(1:12, FUN.VALUE = matrix(0, 20, 20), function(run) {
    profiles <- outer(1:20 + stats::rnorm(1, sd = 0.3), c(11, 8), stats::dnorm, sd = 1.5)
    cbind(4 * profiles, 0.3) %*% (amounts[run, ] * t(spectra))
  })
  list(x = x + draw_noise(dim(x), 0.005), truth = list(spectra, unname(amounts)))
}

test_that("missing cells do not lead away from the solution, from any start", {
  for (seed in 1:3) {
    withr::local_seed(seed)
    data <- simulate_dominant_peaks(c(300, exp(stats::rnorm(11, 2))))
    complete <- parafac2_als(data$x, 3, nonneg = 2:3, starts = 2)
    x <- replace(mask_cells(data$x, 0.2), which.max(data$x), NA)
    for (init in list("auto", complete)) {
      fit <- parafac2_als(x, 3, nonneg = 2:3, init = init, starts = 2)
      expect_gt(min(cp_match(fit, data$truth)$scores), 0.95)
      expect_equal(fitted(fit)[which.max(data$x)], max(data$x), tolerance = 0.01)
    }
    expect_equal(predict(complete, x)[, ], complete$factors[[2]], tolerance = 0.02)
  }
})

simulate_signed_slices <- function(scores, cross_product) {
  loadings <- draw_noise(c(10, 3))
  slices <- lapply(seq_len(nrow(scores)), function(slice) {
    profiles <- qr.Q(qr(draw_noise(c(20, 3)))) %*% chol(cross_product)
    profiles %*% (scores[slice, ] * t(loadings)) + draw_noise(c(20, 10), 0.05)
  })
  list(slices = slices, loadings = loadings)
}

test_that("scores of mixed signs are found", {
  for (seed in 1:3) {
    withr::local_seed(seed)
    scores <- matrix(stats::runif(45, 3, 15) * sample(c(-1, 1), 45, TRUE), 15)
    data <- simulate_signed_slices(scores, 0.4 + 0.6 * diag(3))
    fit <- parafac2_als(data$slices, 3)
    expect_gt(match_components(list(data$loadings), fit$factors[1])$score, 0.999)
  }
})

test_that("signs that the data does not identify stay equal", {
  withr::local_seed(1)
  data <- simulate_signed_slices(matrix(stats::runif(45, 3, 15), 15), diag(3))
  expect_gt(min(parafac2_als(data$slices, 3)$factors[[2]]), 0)
})

test_that("a missing row at a peak does not distort the loadings", {
  withr::local_seed(4)
  data <- simulate_dominant_peaks()
  x <- data$x
  x[11, , 1:3] <- x[8, , 4:6] <- NA
  fit <- parafac2_als(x, 3, nonneg = 2:3, starts = 2, max_iter = 100)
  expect_lt(fit$error, 1.1 * parafac2_als(data$x, 3, nonneg = 2:3, starts = 2)$error)
  expect_gt(min(cp_match(fit, data$truth)$scores), 0.95)
})

test_that("the completion does not diverge where a dominant, noisy column is missing", {
  for (seed in 1:8) {
    withr::local_seed(seed)
    x <- draw_low_rank(c(200, 30), 2) + draw_noise(c(200, 30), 0.1)
    x[, 1] <- 100 * x[, 1] + stats::rnorm(200, sd = 100)
    slices <- lapply(split(1:200, rep(1:10, each = 20)), function(rows) mask_cells(x[rows, ], 0.2))
    problem <- build_parafac2_problem(slices, 2, new_control())
    problem$options <- list(rank = 2)
    completed <- do.call(rbind, complete_slices(problem, new_control())$values)
    is_missing <- is.na(do.call(rbind, slices))
    # Zeros would have an error of 1.
    expect_lt(compute_relative_error(completed[is_missing], x[is_missing]), 1)
  }
})

test_that("a completion from sampled rows imputes all slices, and keeps the norm at 1", {
  withr::local_seed(1)
  truth <- draw_low_rank(c(3000, 12), 2)
  x <- replace(truth + draw_noise(dim(truth), 0.01), sample(1500, 50), NA)
  slices <- lapply(split(1:3000, rep(1:6, each = 500)), function(rows) x[rows, ])
  problem <- build_parafac2_problem(slices, 2, new_control())
  problem$options <- list(rank = 2)
  problem <- complete_slices(problem, new_control())
  completed <- unname(do.call(rbind, problem$values))
  expect_equal(completed[!is.na(x)], x[!is.na(x)])
  expect_lt(compute_relative_error(completed[is.na(x)], truth[is.na(x)]), 0.05)
  expect_equal(sum((completed * problem$scale)^2), 1)
})
