test_that("p-values keep their level from a chi-squared to a power law, despite outliers", {
  withr::local_seed(1)
  draws <- list(
    function(count) stats::rchisq(count, 2),
    function(count) stats::rlnorm(count, 0, 1.5),
    function(count) stats::rf(count, 30, 10)
  )
  for (draw in draws) {
    for (outlier_count in c(0, 40)) {
      rates <- replicate(8, {
        values <- sample(c(draw(200 - outlier_count), 1e7 * stats::runif(outlier_count, 1, 2)))
        calibration <- fit_calibration(cbind(values), rep(1, 200))
        p_values <- compute_p_values(calibration, cbind(draw(2000)), 1, "new")
        c(mean(p_values < 0.05), mean(p_values < 0.001))
      })
      expect_equal(mean(rates[1, ]) / 0.05, 1, tolerance = 0.35)
      expect_lt(mean(rates[2, ]), 0.004)
    }
  }
})

test_that("values far below the rest do not hide an outlier", {
  withr::local_seed(1)
  for (low in list(0, 1e-3, numeric(5))) {
    values <- c(stats::rchisq(40, 100) / 100, low)
    calibration <- fit_calibration(cbind(values), rep(100, length(values)))
    expect_identical(compute_p_values(calibration, cbind(c(1.2, 3)), 100, "new") < 0.001, 1:2 == 2)
  }
})

test_that("a mean square over few cells is not taken for an outlier", {
  withr::local_seed(1)
  calibration <- fit_calibration(cbind(stats::rchisq(500, 200) / 200), rep(200, 500))
  p_values <- compute_p_values(calibration, cbind(stats::rchisq(2000, 20) / 20), 20, "new")
  expect_lt(mean(p_values < 0.05), 0.07)
})

test_that("autocorrelation widens the null distribution of new records", {
  withr::local_seed(1)
  logs <- c(stats::arima.sim(list(ar = 0.8), 2500))
  expect_equal(estimate_design_effect(logs), (1 + 0.8) / (1 - 0.8), tolerance = 0.3)
  null <- fit_null(logs)
  expect_gt(evaluate_tail(null, 7, "new"), 1.2 * evaluate_tail(null, 7, "fitted"))
})

test_that("folds of samples are consecutive, and a calibration is computed once", {
  expect_identical(lapply(create_sample_folds(11:20), `[[`, "samples")[[2]], 13:14)
  expect_identical(get_cached_calibration("a key", 1), 1)
  expect_identical(get_cached_calibration("a key", stop("computed again")), 1)
  expect_identical(get_cached_calibration("another key", 2), 2)
})
