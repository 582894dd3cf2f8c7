run_naive_hooi <- function(x, ranks) {
  get_leading_vectors <- function(y, mode) svd(compute_naive_unfolding(y, mode), nu = ranks[mode])$u
  factors <- lapply(seq_along(ranks), get_leading_vectors, y = x)
  for (mode in rep(seq_along(ranks), 100)) {
    factors[[mode]] <- get_leading_vectors(
      compute_naive_tucker(x, replace(lapply(factors, t), mode, list(NULL))), mode
    )
  }
  compute_naive_tucker(x, lapply(factors, tcrossprod))
}

test_that("the fit is that of plain orthogonal iteration, at any order, dense or sparse", {
  withr::local_seed(1)
  cases <- list(c(9, 7, 2, 2), c(12, 3, 8, 4, 3, 2), c(6, 5, 7, 4, 2, 3, 2, 2))
  for (case in lapply(cases, matrix, ncol = 2)) {
    x <- round(draw_tucker(case[, 1], case[, 2]) + draw_noise(case[, 1], 0.5))
    expected <- run_naive_hooi(x, case[, 2])
    for (data in list(x, `storage.mode<-`(x, "integer"), as_sparse(x, "zero"))) {
      fit <- tucker_als(data, case[, 2], tol = 1e-15)
      expect_equal(unname(fitted(fit)), expected, tolerance = 1e-6)
      expect_equal(compute_naive_tucker(fit$core, fit$factors), unname(fitted(fit)))
      expect_equal(fit$error, compute_relative_error(expected, x))
      expect_equal(augment(fit)$.fitted, fitted(fit)[!is_sparse(data) | x != 0])
      expect_non_increasing(fit$trace)
    }
    for (mode in seq_along(fit$rank)) {
      expect_equal(crossprod(fit$factors[[mode]]), diag(fit$rank[mode]))
      slices <- tcrossprod(compute_naive_unfolding(fit$core, mode))
      expect_equal(slices, diag(sort(diag(slices), decreasing = TRUE)))
    }
  }
})

test_that("exact data is recovered with half or most of its cells missing, centred or not", {
  withr::local_seed(2)
  x <- draw_tucker(c(25, 20, 15), c(4, 3, 2))
  for (data in list(mask_cells(x, 0.5), as_sparse(mask_cells(x, 0.85), "missing"))) {
    expect_lt(compute_relative_error(fitted(tucker_als(data, c(4, 3, 2))), x), 1e-9)
  }
  expect_lt(
    compute_relative_error(fitted(tucker_als(mask_cells(x + 1000, 0.5), 5:3)) - 1000, x), 1e-8
  )
  noisy <- mask_cells(x + draw_noise(dim(x)), 0.5)
  noisy[3, , ] <- NA
  fit <- tucker_als(noisy, c(4, 3, 2), init = "random")
  expect_non_increasing(fit$trace)
  expect_identical(is.na(fitted(fit)), slice.index(x, 1) == 3)
  expect_equal(fit$error^2, sum(residuals(fit)^2, na.rm = TRUE) / sum(noisy^2, na.rm = TRUE))
  expect_equal(update(fit, init = fit)$core, fit$core, tolerance = 1e-4)
})

test_that("each mode's rank is chosen", {
  withr::local_seed(3)
  for (ranks in list(c(4L, 3L, 2L), c(10L, 9L, 3L))) {
    x <- draw_tucker(c(30, 25, 20), ranks)
    noisy <- x + draw_noise(dim(x), 0.2 * stats::sd(x))
    for (data in list(x, noisy, mask_cells(noisy, 0.5), mask_cells(x, 0.5))) {
      expect_identical(tucker_als(data)$rank, ranks)
    }
  }
  expect_output(print(tucker_als(draw_noise(c(12, 10, 8)))), "No component exceeds the noise level")
})

test_that("hard numbers give finite fits", {
  for (rank in c(2, 5)) {
    expect_lt(tucker_als(array(1, 2:4), rank)$error, 1e-12)
  }
  zero <- tucker_als(array(0, 2:4), 2)
  expect_identical(c(zero$error, zero$core), numeric(9))
  expect_identical(tucker_als(iris3, c(9, 9, 1))$rank, c(4L, 4L, 1L))
  expect_identical(dim(fitted(tucker_als(iris3[, 1, , drop = FALSE], 2))), c(50L, 1L, 3L))
  core <- run_with_seed(tucker_als(iris3, 2))$core
  for (scale in c(1e-150, 1e150)) {
    expect_equal(run_with_seed(tucker_als(iris3 * scale, 2))$core / scale, core, tolerance = 1e-6)
  }
  expect_rankfold_error(tucker_als(iris3, 1:2), "argument", "each of the 3 modes")
  expect_rankfold_error(tucker_als(iris3, 1e6), "limit", "`rank`")
  expect_rankfold_error(tucker_als(replace(iris3, 2, Inf)), "data", "[2, 1, 1]")
  expect_rankfold_error(tucker_als(iris3 * NA), "data", "no observed cell")
})

test_that("new slices are scored by least squares, and matched by label", {
  fit <- run_with_seed(tucker_als(tensor_scale(iris3, scale = 2), c(3, 2, 2), tol = 1e-15))
  expect_equal(predict(fit, iris3[, 4:1, ]), fit$factors[[1]], tolerance = 1e-6)
  new <- replace(iris3[1:2, , ], c(1, 2 * 1:12), NA)
  basis <- compute_naive_unfolding(
    compute_naive_tucker(fit$core, replace(fit$factors, 1, list(NULL))), 1
  )
  expected <- qr.solve(t(basis)[-1, ], c(fit$data[1, , ])[-1])
  expect_equal(predict(fit, new), rbind(expected, NA, deparse.level = 0))
  expect_equal(predict(fit, at = data.frame(2, "Petal L.", "Setosa")), fitted(fit)[2, 3, 1])
  expect_identical(nrow(tidy(fit)), 50L * 3L + 4L * 2L + 3L * 2L)
})

test_that("rotation finds a simple core, and keeps the fitted values", {
  withr::local_seed(4)
  core <- replace(array(0, c(3, 3, 3)), c(1, 14, 27), 10)
  factors <- lapply(c(9, 8, 7), function(size) qr.Q(qr(draw_noise(c(size, 3)))))
  fit <- tucker_als(compute_naive_tucker(core, factors), 3)
  simple <- tucker_rotate(fit)
  expect_equal(fitted(simple), fitted(fit))
  expect_lt(tucker_core(fit, 3)$cumulative[3], 0.9)
  table <- tucker_core(simple, 4)
  expect_equal(abs(table$value), c(10, 10, 10, 0), tolerance = 1e-6)
  expect_equal(table$cumulative, c(1:3, 3) / 3)
})

test_that("a missing cell at a peak costs no small component, in doubles or integers", {
  for (seed in 1:3) {
    withr::local_seed(seed)
    x <- round(100 * simulate_weighted_cp(c(100, 10, 1), c(50, 40, 30), stats::rexp))
    incomplete <- replace(x, c(which.max(x), sample(length(x), seed^3)), NA)
    expect_lt(stats::sd(residuals(tucker_als(incomplete, 3)), na.rm = TRUE), 10.1)
  }
  whole <- `storage.mode<-`(incomplete, "integer")
  expect_equal(tucker_als(whole, 3)$core, tucker_als(incomplete, 3)$core)
})

test_that("many missing cells cost no small component", {
  cases <- list(
    list(dim = c(20, 15, 60), weights = c(100, 10, 1), fraction = 0.8, modes = 1:3),
    list(dim = c(20, 15, 60), weights = c(1000, 30, 1), fraction = 0.9, modes = 1:3),
    list(dim = c(20, 15, 60), weights = c(100, 10, 1), fraction = 0.6, modes = 1:2),
    list(dim = c(12, 10, 8, 15), weights = c(100, 10, 1), fraction = 0.85, modes = 1:4)
  )
  withr::local_seed(5)
  for (case in rep(cases, 2)) {
    truth <- tensor_kruskal(lapply(Map(c, case$dim, 3), draw_noise), case$weights)
    mask <- array(stats::runif(prod(case$dim[case$modes])) < case$fraction, case$dim[case$modes])
    is_missing <- mask[arrayInd(seq_along(truth), case$dim)[, case$modes]]
    fit <- tucker_als(replace(truth + draw_noise(case$dim, 0.1), is_missing, NA), 3, starts = 1)
    expect_true(fit$converged)
    expect_lt(stats::sd(fitted(fit) - truth), 0.2)
  }
})

test_that("row solves and imputation have the same optimum, for any storage", {
  withr::local_seed(6)
  ranks <- c(3, 2, 4)
  x <- round(draw_tucker(c(14, 12, 16), ranks) + draw_noise(c(14, 12, 16), 0.5))
  for (fraction in c(0.5, 0.89)) {
    incomplete <- mask_cells(x, fraction)
    integers <- `storage.mode<-`(incomplete, "integer")
    for (data in list(incomplete, integers, as_sparse(incomplete, "missing"))) {
      fit <- tucker_als(data, ranks, starts = 1, tol = 1e-15)
      is_dense <- fraction == 0.5 && !is_sparse(data)
      expect_identical(fit$path$method, if (is_dense) "imputed" else "weighted")
      expect_non_increasing(fit$trace, 1e-13)
      # The fixed point of EM: the model is the shrunk HOOI fit of the data that it imputes.
      ridge <- fit$error^2 *
        compute_model_ridge(fit$observed, length(x), count_tucker_parameters(dim(x), ranks))
      imputed <- ifelse(is.na(incomplete), fitted(fit), x)
      expect_equal(
        unname(fitted(fit)), run_naive_hooi(imputed, ranks) / (1 + ridge), tolerance = 1e-5
      )
    }
  }
})

test_that("evenly missing cells are imputed, and solved by rows where that stalls", {
  withr::local_seed(1)
  x <- mask_cells(draw_tucker(c(30, 25, 20), c(3, 3, 3)) + draw_noise(c(30, 25, 20), 0.1), 0.5)
  expect_identical(unique(tucker_als(x, 3)$path$method), "imputed")
  # Heavy-tailed factors put most of a component in a few cells.
  set.seed(1)
  truth <- tensor_kruskal(draw_factors(dim(x), 3, function(count) stats::rnorm(count)^3))
  fit <- tucker_als(mask_cells(truth + draw_noise(dim(x), 0.01), 0.7), 3)
  expect_identical(unique(fit$path$method), "weighted")
  expect_lt(compute_relative_error(fitted(fit), truth), 0.01)
})
