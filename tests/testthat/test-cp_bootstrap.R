test_that("a resample's fit is that of the data with its samples repeated", {
  withr::local_seed(1)
  x <- round(10 * simulate_eems(12, 2, sd = 0.1)$x)
  control <- new_control()
  drawn <- draw_uniform_integers(12, 12, 7)
  # A few missing cells are imputed; with many, each row gets a Gram matrix.
  cases <- lapply(c(0.2, 0.03, 0.5), function(fraction) rep(list(mask_cells(x, fraction)), 2))
  cases <- c(list(list(x, x), list(as_sparse(x, "zero"), x)), cases)
  for (case in cases) {
    fit <- cp_als(case[[1]], 2, ridge = 0)
    specification <- prepare_cp_bootstrap(specify_resampling(fit, 1, 3, control), fit, control)
    specification$problem$options$tol <- 1e-14
    resample <- lapply(fit_bootstrap_batch(7, specification, control)[[1]], normalize_columns)
    plain <- cp_als(case[[2]][drawn, , ], 2, ridge = 0, tol = 1e-14)$factors[-1]
    expect_equal(match_components(plain, resample)$score, 1, tolerance = 1e-9)
    expect_lt(match_components(fit$factors[-1], resample)$score, 1 - 1e-6)
  }
})

test_that("95% intervals cover about that fraction of the true loadings", {
  withr::local_seed(2)
  covered <- replicate(12, {
    truth <- draw_factors(c(40, 12, 10), 2)
    fit <- cp_als(tensor_kruskal(truth) + draw_noise(c(40, 12, 10)), 2)
    spectra <- lapply(truth[-1], normalize_columns)
    order <- match_components(fit$factors[-1], spectra)$order
    target <- unlist(align_factors(spectra, fit$factors[-1], order))
    intervals <- confint(cp_bootstrap(fit))
    mean(intervals$conf.low <= target & target <= intervals$conf.high)
  })
  expect_gt(mean(covered), 0.9)
  expect_lt(mean(covered), 0.98)
})

test_that("intervals are labelled, nested, and the same on any number of threads", {
  fit <- run_with_seed(cp_als(simulate_eems(sd = 0.1)$x, 3, nonneg = TRUE))
  resamples <- run_with_seed(cp_bootstrap(fit, times = 60))
  expect_identical(run_with_seed(cp_bootstrap(fit, times = 60, threads = 1)), resamples)
  wide <- confint(resamples, "excitation")
  narrow <- subset(tidy(resamples, conf.level = 0.5), mode == "excitation")
  expect_identical(wide$level, rep(rownames(fit$factors$excitation), 3))
  expect_identical(wide$estimate, c(fit$factors$excitation))
  expect_true(all(0 <= wide$conf.low & wide$conf.low <= narrow$conf.low))
  expect_true(all(narrow$conf.high <= wide$conf.high))
  expect_equal(
    compute_loading_quantiles(resamples$draws$emission, c(0.1, 0.7))[, 9],
    stats::quantile(resamples$draws$emission[9, 1, ], c(0.1, 0.7), type = 6, names = FALSE)
  )
  expect_output(print(resamples), "60 resamples of the 20 levels of sample")
  expect_rankfold_error(confint(resamples, 1), "argument", "not that of the samples")
  expect_rankfold_error(confint(resamples, level = 95), "argument", "`level`")
})
