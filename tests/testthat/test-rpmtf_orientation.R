test_that("a wide matrix has its variables in the columns if their units differ", {
  withr::local_seed(1)
  for (case in list(c(30, 200, 1), c(30, 200, 0.6), c(12, 60, 1))) {
    x <- simulate_table(draw_noise(c(case[1], 2)), case[2], 0.3)
    expect_identical(rpmtf(x)$records, "columns")
    x <- scale_columns(x, 10^stats::runif(case[2], -case[3], case[3]))
    fit <- rpmtf(x)
    expect_identical(fit$records, "rows")
    expect_lt(mean(rpmtf_outliers(fit)), 0.01)
  }
})

test_that("a skewed matrix is read as its data frame is", {
  x <- run_with_seed(exp(2 * stats::rnorm(200) + draw_noise(c(200, 8), 0.4)))
  expect_identical(propose_record_modes(x, new_control()), 2L)
  fit <- rpmtf(x)
  expect_identical(fit$records, "rows")
  expect_equal(fitted(fit), unname(fitted(rpmtf(as.data.frame(x)))))
})
