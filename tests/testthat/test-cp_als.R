run_naive_sweep <- function(x, factors, ridge = 0) {
  for (mode in seq_along(factors)) {
    gram <- Reduce(`*`, lapply(factors[-mode], crossprod))
    factors[[mode]] <- compute_naive_mttkrp(x, factors, mode) %*% solve(
      gram + diag(ridge, nrow(gram))
    )
  }
  factors
}

test_that("accelerate = FALSE is textbook ALS, sweep by sweep", {
  withr::local_seed(1)
  # Two passes a sweep, one and a half, and with a long mode moved to the front.
  for (size in list(c(9, 7), c(4, 5, 3, 6), c(13, 5, 4), c(8, 7, 6), c(41, 90, 43), c(4, 70, 5))) {
    for (ridge in c(0, 0.01)) {
      x <- draw_noise(size)
      norm <- sqrt(sum(x^2))
      factors <- start <- draw_factors(size, 3)
      for (sweeps in 1:4) {
        factors <- run_naive_sweep(x / norm, factors, ridge)
        fit <- cp_als(
          x,
          3,
          init = start,
          accelerate = FALSE,
          ridge = ridge,
          max_iter = sweeps,
          tol = 0
        )
        expect_equal(fitted(fit), norm * compute_naive_kruskal(factors), tolerance = 1e-9)
        expect_equal(
          fit$trace[sweeps], fit$error^2 + ridge * sum(unlist(factors)^2), tolerance = 1e-9
        )
      }
    }
  }
})

test_that("a long middle mode changes nothing but the speed", {
  withr::local_seed(1)
  size <- c(4, 3, 150, 5)
  truth <- draw_factors(size, 2, stats::rexp)
  x <- mask_cells(round(20 * tensor_kruskal(truth) + draw_noise(size)), 0.2)
  x[, , 7, ] <- NA
  storage.mode(x) <- "integer"
  weights <- array(stats::runif(length(x), 0.5, 2), size)
  fit_data <- function(order) {
    fitted(cp_als(
      aperm(x, order),
      2,
      weights = aperm(weights, order),
      nonneg = (1:4 == 3)[order],
      fixed = match(2, order),
      init = truth[order],
      tol = 1e-14
    ))
  }
  expect_equal(aperm(fit_data(1:4), c(3, 1, 2, 4)), fit_data(c(3, 1, 2, 4)), tolerance = 1e-6)
})

test_that("the default call finds the best known fits", {
  for (seed in 1:5) {
    expect_equal(run_with_seed(cp_als(iris3, 2), seed)$error, 0.0756233, tolerance = 1e-6)
  }
  for (seed in 1:5) {
    expect_equal(
      run_with_seed(cp_als(load_fluorescence("amino"), 3), seed)$error, 0.0250485, tolerance = 2e-6
    )
  }
  for (seed in 1:5) {
    expect_equal(
      run_with_seed(cp_als(load_fluorescence("dorrit"), 4), seed)$error, 0.298369, tolerance = 2e-6
    )
  }
})

test_that("exact data is fitted exactly, at its rank or above, and the error is true", {
  withr::local_seed(2)
  cases <- list(
    list(draw_low_rank(c(30, 40, 50), 4), 4),
    list(draw_low_rank(c(8, 7, 6), 2), 5),
    list(array(1, 2:4), 2),
    list(array(1, 2:4), 5),
    list(draw_low_rank(c(256, 64, 3, 3), 4), 4),
    list(draw_noise(c(4, 6)), 6),
    list(draw_low_rank(c(5, 1, 4), 1), 1),
    list(matrix(1:5, 1), 2)
  )
  for (case in cases) {
    fit <- cp_als(case[[1]], case[[2]])
    expect_lt(compute_relative_error(fitted(fit), case[[1]]), 1e-10)
    expect_lt(fit$error, 1e-10)
    expect_false(fit$degenerate)
    expect_identical(lapply(fit$factors, dim), lapply(dim(case[[1]]), c, as.integer(case[[2]])))
  }
  x <- cases[[1]][[1]] + draw_noise(c(30, 40, 50), 1e-9)
  fit <- cp_als(x, 4)
  expect_equal(fit$error / compute_relative_error(fitted(fit), x), 1, tolerance = 1e-4)
})

test_that("a rank far above the data's does not blow up from any start", {
  for (seed in 1:6) {
    for (size in list(c(30, 20), c(12, 10, 8), c(40, 3, 3))) {
      x <- run_with_seed(draw_low_rank(size, 2), seed)
      expect_lt(compute_relative_error(fitted(run_with_seed(cp_als(x, 25), seed)), x), 1e-9)
    }
  }
})

test_that("factors have unit columns, descending weights and fixed signs, from any start", {
  x <- run_with_seed(draw_low_rank(c(9, 8, 7), 3) + draw_noise(c(9, 8, 7), 0.1))
  fit <- run_with_seed(cp_als(x, 3))
  expect_equal(lapply(fit$factors, compute_column_norms), rep(list(rep(1, 3)), 3))
  expect_false(is.unsorted(-fit$weights))
  expect_identical(nrow(fit$starts), 8L)
  for (init in list("svd", "random", fit)) {
    expect_equal(run_with_seed(cp_als(x, 3, init = init), 2)$factors, fit$factors, tolerance = 1e-4)
  }
  expect_equal(run_with_seed(cp_als(as_sparse(x, "zero"), 3, init = "svd"))$error, fit$error)
  expect_equal(run_with_seed(cp_als(volcano, 3))$weights, svd(volcano)$d[1:3], tolerance = 1e-7)
})

test_that("diverging components are found early and explained", {
  for (values in list(c(0, 1, 1, 0, 1, 0, 0, 0), c(1, 0, 0, 1, 0, 1, -1, 0))) {
    fit <- run_with_seed(cp_als(array(values, c(2, 2, 2)), 2))
    expect_true(fit$degenerate)
    expect_lt(fit$iterations, 1000)
    expect_output(print(fit), "components 1 and 2 diverge and cancel")
    expect_false(run_with_seed(update(fit, ridge = 0.01))$degenerate)
  }
})

test_that("hidden cells are recovered by every method, and the objective never rises", {
  withr::local_seed(3)
  for (case in list(c(0.1, 2), c(0.1, 6), c(0.5, 3), c(0.9, 3), c(0.95, 3))) {
    x <- draw_low_rank(c(40, 35, 30), case[2])
    incomplete <- mask_cells(x, case[1])
    expect_lt(compute_relative_error(fitted(cp_als(incomplete, case[2])), x), 1e-8)
    fit <- cp_als(
      incomplete + draw_noise(dim(x), 0.3), case[2], init = "random", max_iter = 40, tol = 0
    )
    expect_non_increasing(fit$trace)
    expect_equal(
      fit$error, sqrt(sum(residuals(fit)^2, na.rm = TRUE) / sum(fit$data^2, na.rm = TRUE))
    )
  }
})

test_that("a band of removed scatter does not blow up", {
  amino <- load_fluorescence("amino")
  wavelengths <- lapply(dimnames(amino)[2:3], as.numeric)
  band <- rep(outer(wavelengths[[1]], wavelengths[[2]] + 12, `<`), each = 5)
  for (nonneg in c(FALSE, TRUE)) {
    fit <- run_with_seed(cp_als(replace(amino, band, NA), 3, nonneg = nonneg))
    expect_lt(fit$error, 0.02)
    expect_lt(max(abs(fitted(fit)[band]), na.rm = TRUE), max(amino))
  }
})

test_that("non-negative fits meet the KKT conditions", {
  withr::local_seed(4)
  complete <- draw_low_rank(c(21, 13, 9), 4, stats::rexp) + draw_noise(c(21, 13, 9), 3)
  for_each_kernel_path(function() {
    for (x in list(complete, mask_cells(complete, 0.3))) {
      nonneg <- c(TRUE, FALSE, TRUE)
      fit <- cp_als(x, 4, nonneg = nonneg, tol = 1e-15)
      for (mode in which(nonneg)) {
        ridges <- fit$ridge / fit$scale / (fit$weights * fit$scale)^(1 / 3)
        residual_mttkrp <- compute_naive_mttkrp(
          replace_na_with_zero(residuals(fit)),
          fit$factors,
          mode
        )
        gradient <- (fit$factors[[mode]] %*% diag(ridges) - residual_mttkrp) / fit$weights[1]
        expect_gte(min(fit$factors[[mode]]), 0)
        expect_gt(min(gradient), -1e-6)
        expect_lt(max(abs(gradient[fit$factors[[mode]] > 0])), 1e-6)
      }
      expect_true(any(unlist(fit$factors) == 0))
    }
  })
})

test_that("unimodal, fixed, weighted, robust and missing combine", {
  withr::local_seed(5)
  peaks <- sapply(c(10, 22), function(centre) stats::dnorm(1:30, centre, 4))
  truth <- list(matrix(stats::runif(24), 12), peaks, matrix(stats::runif(16), 8))
  x <- mask_cells(tensor_kruskal(truth) + draw_noise(c(12, 30, 8), 0.003), 0.1)
  for (loss in c("squares", "absolute")) {
    fit <- cp_als(
      x,
      2,
      nonneg = TRUE,
      unimodal = c(FALSE, TRUE, FALSE),
      fixed = 3,
      init = list(NULL, NULL, truth[[3]]),
      weights = array(stats::runif(length(x), 0.5, 2), dim(x)),
      loss = loss
    )
    match <- cp_match(fit, truth)
    expect_gt(match$score, 0.99)
    expect_equal(fit$factors[[3]], normalize_columns(truth[[3]])[, match$order])
    for (column in 1:2) {
      expect_false(is.unsorted(-sign(setdiff(diff(fit$factors[[2]][, column]), 0))))
    }
    expect_non_increasing(fit$trace)
  }
})

test_that("weights act as repeated cells, and a weight of 0 as a missing one", {
  x <- run_with_seed(draw_low_rank(c(7, 6, 5), 2) + draw_noise(c(7, 6, 5), 0.5))
  weights <- array(c(2, rep(1, 6)), dim(x))
  repeated <- run_with_seed(cp_als(x[c(1:7, 1), , ], 2))
  expect_equal(
    fitted(run_with_seed(cp_als(x, 2, weights = weights))),
    fitted(repeated)[1:7, , ],
    tolerance = 1e-4
  )
  incomplete <- run_with_seed(mask_cells(x, 0.2))
  expect_equal(
    run_with_seed(cp_als(x, 2, weights = !is.na(incomplete)))$factors,
    run_with_seed(cp_als(incomplete, 2))$factors,
    tolerance = 1e-5
  )
  dimnames(x) <- dimnames(weights) <- list(letters[1:7], NULL, NULL)
  expect_identical(
    run_with_seed(cp_als(x, 2, weights = weights[7:1, , ]))$factors,
    run_with_seed(cp_als(x, 2, weights = weights))$factors
  )
  expect_rankfold_error(cp_als(x, 2, weights = -weights), "data", "`weights` has -2 at [1, 1, 1]")
})

test_that("the absolute loss recovers exact data under 20% gross outliers", {
  for (size in c(10, 1e4)) {
    data <- run_with_seed(simulate_outliers(c(25, 20, 15), 3, 0.2, size = size))
    fit <- run_with_seed(cp_als(data$x, 3, loss = "absolute"))
    expect_lt(compute_relative_error(fitted(fit), data$truth), 1e-5)
    expect_non_increasing(fit$trace)
  }
})

test_that("exact data at too high a rank converges under the absolute loss", {
  for (seed in 1:4) {
    expect_true(
      run_with_seed(
        cp_als(draw_low_rank(c(30, 12, 5), 1, stats::rlnorm), 2, loss = "absolute"), seed
      )$converged
    )
  }
})

test_that("sparse and dense input agree", {
  x <- run_with_seed(round(draw_low_rank(c(12, 10, 8), 2, stats::rexp) / 2))
  start <- run_with_seed(draw_factors(dim(x), 2, stats::runif))
  for (loss in c("squares", "absolute")) {
    fit_data <- function(data) {
      unname(fitted(cp_als(
        data,
        2,
        init = start[seq_along(dim(data))],
        loss = loss,
        ridge = 0,
        max_iter = 8,
        tol = 0,
        accelerate = FALSE
      )))
    }
    incomplete <- run_with_seed(mask_cells(x, 0.3))
    expect_equal(fit_data(as_sparse(x, "zero")), fit_data(x))
    # A tensor's dense pass serves two modes with one set of weights, but a matrix's does not.
    input <- if (loss == "squares") incomplete else incomplete[, , 1]
    expect_equal(fit_data(as_sparse(input, "missing")), fit_data(input))
    expect_equal(fit_data(as_sparse(incomplete, "zero")), fit_data(incomplete))
  }
  finished <- lapply(
    list(incomplete, as_sparse(incomplete, "missing")), cp_als, 2, init = start, tol = 1e-14
  )
  fields <- c("weights", "ridge")
  expect_equal(finished[[1]][fields], finished[[2]][fields], tolerance = 1e-6)
})

test_that("bad arguments raise errors that name them", {
  expect_rankfold_error(cp_als(iris3), "argument", "`rank` is missing")
  expect_rankfold_error(
    cp_als(iris3, 1.5), "argument", "`rank` must be a whole number of at least 1, not 1.5"
  )
  expect_rankfold_error(cp_als(iris3, 2, TRUE), "argument", "by name")
  expect_rankfold_error(
    cp_als(iris3, 2, nonneg = c(TRUE, FALSE)), "argument", "each of the 3 modes"
  )
  expect_rankfold_error(cp_als(iris3, 2, fixed = 1), "argument", "`fixed` needs `init`")
  expect_rankfold_error(
    cp_als(iris3, 2, init = list(diag(2), diag(2), diag(2))), "argument", "require 50 x 2"
  )
})

test_that("constraints take modes by name or number", {
  x <- run_with_seed(simulate_eems()$x)
  flags <- c(FALSE, TRUE, TRUE)
  for (modes in list(c("excitation", "emission"), 2:3, c(emission = TRUE, excitation = TRUE))) {
    settings <- cp_als(x, 1, nonneg = modes, unimodal = modes)$settings
    expect_identical(unname(settings[c("nonneg", "unimodal")]), list(flags, flags))
  }
  expect_rankfold_error(cp_als(x, 1, nonneg = "time"), "argument", "\"emission\"")
})

test_that("a long run on large data is in single precision, but for its first and last sweeps", {
  withr::local_seed(1)
  counts <- array(stats::rpois(52e4, 2), c(13, 20, 25, 80))
  tensors <- list(1e150 * draw_noise(c(83, 79, 81)), counts, as_sparse(1e-150 + counts, "zero"))
  local_constant("max_sparse_fraction", 1)
  for (x in tensors) {
    init <- draw_factors(dim(x), 3)
    run_sweeps <- function(count) cp_als(x, 3, init = init, max_iter = count, tol = 0)
    expected <- run_sweeps(5)$trace
    for_each_kernel_path(function(...) {
      fit <- run_sweeps(9)
      expect_equal(fit$trace[1:3], expected[1:3], tolerance = 1e-12)
      expect_equal(fit$trace[4:5], expected[4:5], tolerance = 1e-5)
      expect_gt(abs(fit$trace[4] - expected[4]), 1e-12)
      expect_non_increasing(fit$trace)
      error <- compute_relative_error(fitted(fit) * fit$scale, as.array(x) * fit$scale)
      expect_equal(fit$trace[9], error^2, tolerance = 1e-11)
    })
  }
})
