test_that("core consistency is multiway's", {
  skip_if_not_installed("multiway")
  for (size in list(c(9, 8, 7), c(6, 5, 7, 4))) {
    x <- run_with_seed(draw_low_rank(size, 2) + draw_noise(size, 0.5))
    fit <- run_with_seed(cp_als(x, 3))
    peer <- structure(
      stats::setNames(absorb_weights(fit), LETTERS[seq_along(size)]),
      class = "parafac"
    )
    expect_equal(cp_consistency(fit), multiway::corcondia(x, peer))
  }
})

test_that("diagnostics agree with plain formulas for dense, sparse and missing cells", {
  x <- run_with_seed(round(draw_low_rank(c(15, 9, 8), 2, stats::runif) * 3))
  x[4, , ] <- run_with_seed(sample(x[4, , ])) + 2
  incomplete <- run_with_seed(mask_cells(x, 0.2))
  for (data in list(
    x,
    incomplete,
    as_sparse(x, "zero"),
    as_sparse(incomplete, "missing"),
    as_sparse(incomplete, "zero")
  )) {
    fit <- run_with_seed(cp_als(data, 1))
    table <- cp_diagnostics(fit)
    expect_equal(table$residual, unname(sqrt(apply(residuals(fit)^2, 1, mean, na.rm = TRUE))))
    expect_equal(table$leverage, stats::hat(fit$factors[[1]], intercept = FALSE))
    expect_true(table$outlying[4])
    fit <- run_with_seed(cp_als(data, 2))
    consistency <- cp_consistency(fit)
    fit$data <- fitted(fit) + replace_na_with_zero(residuals(fit))
    expect_equal(consistency, cp_consistency(fit))
  }
})

test_that("a new sample with an unknown compound is flagged", {
  withr::local_seed(3)
  data <- simulate_eems(40)
  data$truth$sample[, 2] <- c(numeric(39), 0.1)
  x <- tensor_kruskal(data$truth) + draw_noise(dim(data$x), 0.01)
  fit <- cp_als(x[1:30, , ], 2)
  new <- cp_diagnostics(fit, newdata = x[31:40, , ])
  expect_identical(which(new$residual > 0.012), 10L)
  expect_true(new$outlying[10])
  expect_lt(sum(new$outlying), 4)
  expect_equal(
    cp_diagnostics(fit, newdata = fit$data)$residual, cp_diagnostics(fit)$residual,
    tolerance = 1e-6
  )
})

test_that("CP, Tucker and PARAFAC2 keep their level, and flag an interferent", {
  withr::local_seed(1)
  factors <- draw_factors(c(12, 10, 140), 3, stats::runif)
  factors[[3]][, 3] <- rep(0:1, c(130, 10))
  x <- compute_naive_kruskal(factors) + draw_noise(c(12, 10, 140), 0.01)
  for (fit_model in list(cp_als, tucker_als, parafac2_als)) {
    fit <- fit_model(x[, , 1:30], 2)
    seed <- .Random.seed
    table <- cp_diagnostics(fit, 3, x[, , -(1:30)], level = 0.01)
    expect_identical(.Random.seed, seed)
    expect_identical(table$outlying, table$p.value < 0.01)
    expect_lt(mean(table$outlying[1:100]), 0.05)
    expect_true(all(table$outlying[101:110]))
  }
})
