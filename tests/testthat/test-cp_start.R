test_that("small components are found beside large ones, in every kind of fit", {
  withr::local_seed(1)
  compute_residual_sd <- function(x, ...) {
    fit <- cp_als(x, ...)
    expect_false(fit$degenerate)
    stats::sd(residuals(fit), na.rm = TRUE)
  }
  for (trial in 1:3) {
    x <- simulate_weighted_cp(c(100, 10, 1))
    expect_lt(compute_residual_sd(x, 3), 0.11)
    expect_lt(compute_residual_sd(mask_cells(x, 0.3), 3), 0.11)
    expect_lt(compute_residual_sd(as_sparse(mask_cells(x, 0.7), "missing"), 3), 0.11)
    expect_lt(compute_residual_sd(x, 3, loss = "absolute"), 0.11)
    expect_lt(
      compute_residual_sd(
        simulate_weighted_cp(c(100, 10, 1), draw = stats::rexp), 3, nonneg = TRUE
      ),
      0.11
    )
    expect_lt(compute_residual_sd(simulate_weighted_cp(2^(7:0)), 8), 0.11)
    expect_lt(compute_residual_sd(simulate_weighted_cp(c(1, 1, 1)) + 100, 4), 0.11)
  }
})

test_that("a fit to other samples is a start", {
  x <- run_with_seed(simulate_eems()$x)
  first <- run_with_seed(cp_als(x[1:8, , ], 3))
  fit <- cp_als(x[9:20, , ], 3, init = first)
  expect_equal(fit$error, run_with_seed(cp_als(x[9:20, , ], 3))$error)
  expect_identical(nrow(fit$starts), 1L)
  expect_gt(cp_match(fit, first)$score, 0.999)
  expect_identical(colnames(cp_match(fit, first)$congruence), c("emission", "excitation"))
  expect_rankfold_error(
    cp_match(fit, run_with_seed(cp_als(x[1:8, -1, ], 3))), "argument", "Only their samples"
  )
})

test_that("known spectra are held while an interferent is fitted", {
  withr::local_seed(2)
  data <- simulate_eems()
  spectra <- lapply(data$truth[-1], function(factor) cbind(a = factor[, 3], b = factor[, 1]))
  for (x in list(data$x, mask_cells(data$x, 0.2))) {
    for (known in list(spectra, spectra["emission"])) {
      fit <- cp_als(x, 3, known = known, nonneg = TRUE)
      held <- fit$factors$emission[, fit$known[c("a", "b")]]
      expect_equal(unname(held), unname(normalize_columns(spectra$emission)))
      expect_gt(min(cp_match(fit, data$truth)$scores), 0.999)
      expect_equal(predict(fit, x), fit$factors$sample, tolerance = 1e-4)
    }
  }
  expect_identical(sum(summary(fit)$components$known), 2L)
  reversed <- list(emission = spectra$emission[26:1, ])
  expect_equal(fitted(cp_als(x, 3, known = reversed, nonneg = TRUE)), fitted(fit), tolerance = 1e-4)
  expect_identical(cp_select(data$x, known = spectra)$rank, 3L)
  expect_rankfold_error(cp_als(x, 1, known = spectra), "argument", "`rank`, which counts them")
  expect_rankfold_error(cp_als(x, 3, known = list(colour = diag(2))), "argument", "\"emission\"")
})
