test_that("compression imputes and winsorizes cells as the naive formula does", {
  withr::local_seed(1)
  for (size in list(c(23, 9, 7), c(6, 5, 300), c(7, 6, 5, 9))) {
    x <- mask_cells(draw_noise(size), 0.2)
    model <- draw_factors(size, 2)
    guess <- compute_naive_kruskal(model)
    bases <- draw_factors(size, 3)
    for (width in c(0, 0.7)) {
      residual <- replace_na_with_zero(2 * x - guess)
      filled <- guess + 1.25 * if (width > 0) pmin(pmax(residual, -width), width) else residual
      cells <- c(
        as_cells(x, 2),
        list(imputation = list(model = model, weight = 1.25, width = width))
      )
      for_each_kernel_path(function() {
        core <- core_compress(cells, bases, rep(3, length(size)), new_control())$core
        expect_equal(core, c(compute_naive_tucker(filled, lapply(bases, t))))
      })
    }
  }
})

test_that("sweeps of a compressed tensor are those of its expansion, under constraints", {
  withr::local_seed(1)
  core <- draw_noise(c(4, 5, 3))
  bases <- list(qr.Q(qr(draw_noise(c(30, 4)))), NULL, qr.Q(qr(draw_noise(c(40, 3)))))
  x <- compute_naive_tucker(core, bases)
  given <- list(rank = 2, nonneg = 1, unimodal = 3, accelerate = FALSE, max_iter = 6, tol = 0)
  settings <- check_cp_settings(x, utils::modifyList(get_default_arguments(cp_als), given))
  problem <- create_cp_problem(x, settings, new_control())
  start <- list(new_given_start(draw_factors(dim(x), 2, stats::runif)))
  cells <- c(as_cells(core, problem$scale), list(bases = replace(bases, 2, list(matrix(0, 0, 0)))))
  run_sweeps <- function(cells) core_fit_cp(cells, start, problem$options, new_control())[[1]]
  expect_equal(run_sweeps(cells), run_sweeps(get_problem_cells(problem)))
})

test_that("the compressed search alone finds small components despite missing cells and outliers", {
  expect_compressed_recovery <- function(x, clean, ...) {
    fit <- cp_als(x, 3, ...)
    # No random start runs on the data: only the finalists and the greedy starts do.
    expect_lte(max(fit$path$starts[fit$path$stage != "compressed"]), 3)
    expect_lt(stats::sd(clean - fitted(fit)), 0.101)
  }
  for (seed in c(2, 5)) {
    withr::local_seed(seed)
    x <- simulate_weighted_cp(10^c(1.5, 0.5, -0.5), c(50, 40, 30))
    # With more, a component may settle on the imputed cells, and then the starts run on the data.
    expect_compressed_recovery(replace(x, sample(length(x), 1), NA), x, starts = 8)
  }
  x <- simulate_weighted_cp(c(100, 10, 1), c(50, 40, 30), stats::rexp)
  expect_compressed_recovery(x, x, nonneg = TRUE)
  gross <- stats::runif(length(x)) < 0.1
  expect_compressed_recovery(x + gross * draw_noise(dim(x), 1000), x, loss = "absolute")
})

test_that("small components are found where the peak, many cells or a whole corner are missing", {
  masks <- list(
    peak = function(x) replace(x, which.max(abs(x)), NA),
    scattered = function(x) mask_cells(x, 0.3),
    corner = function(x) replace(x, slice.index(x, 2) + slice.index(x, 3) < 25, NA)
  )
  for (seed in c(2, 5)) {
    for (apply_mask in masks) {
      withr::local_seed(seed)
      x <- apply_mask(simulate_weighted_cp(10^c(1.5, 0.5, -0.5), c(50, 40, 30)))
      expect_lt(stats::sd(residuals(cp_als(x, 3, starts = 8)), na.rm = TRUE), 0.101)
    }
  }
})

# `accelerate = FALSE` shares the paired sweeps' contraction order, so the reference is plain R.
test_that("paired sweeps extrapolate every second time, and end where plain ones do", {
  withr::local_seed(1)
  x <- draw_low_rank(c(82, 80, 80), 3, stats::runif) + draw_noise(c(82, 80, 80), 0.1)
  start <- draw_factors(dim(x), 3, stats::runif)
  compute_error_after_sweep <- function(fit) {
    factors <- fit$factors
    for (mode in 1:3) {
      gram <- Reduce(`*`, lapply(factors[-mode], crossprod))
      factors[[mode]] <- compute_naive_mttkrp(x, factors, mode) %*% solve(gram)
    }
    compute_relative_error(compute_naive_kruskal(factors), x)
  }
  fit <- cp_als(x, 3, init = start)
  expect_non_increasing(fit$trace)
  expect_equal(fit$error, compute_relative_error(fitted(fit), x))
  expect_equal(fit$error, compute_error_after_sweep(fit), tolerance = 1e-8)
  expect_equal(fit$error, cp_als(x, 3, init = start, accelerate = FALSE)$error, tolerance = 1e-7)
  fits <- lapply(4:10, function(count) cp_als(x, 3, init = start, max_iter = count, tol = 0))
  gains <- vapply(fits[-7], compute_error_after_sweep, 1) - vapply(fits[-1], `[[`, 1, "error")
  # The runs differ in their number of sweeps in single precision.
  expect_lt(max(abs(gains[c(1, 3, 5)])), 1e-8)
  expect_gt(max(gains[c(2, 4, 6)]), 1e-6)
})

test_that("pooled sweeps of the absolute loss descend to where reweighted ones end", {
  withr::local_seed(1)
  for (size in list(c(50, 40, 30), c(20, 16, 14, 12))) {
    x <- draw_low_rank(size, 3) + stats::rt(prod(size), 2) * exp(seq(-3, 0, length.out = size[1]))
    for (x in list(x, mask_cells(x, 0.2))) {
      fit <- cp_als(x, 3, loss = "absolute", ridge = 0)
      expect_non_increasing(fit$trace)
      again <- cp_als(x, 3, loss = "absolute", ridge = 0, init = fit)
      expect_lt(compute_relative_error(fitted(fit), fitted(again)), 1e-3)
    }
  }
})

test_that("a fit that spends its smallest component on outliers loses to one that does not", {
  withr::local_seed(3)
  x <- simulate_weighted_cp(2^(5:-2), c(50, 40, 30))
  gross <- (stats::runif(length(x)) < 0.1) * draw_noise(dim(x), 1000)
  expect_lt(stats::sd(x - fitted(cp_als(x + gross, 8, loss = "absolute"))), 0.102)
})
