test_that("scores are each component's peak in the data's units, whatever was scaled", {
  data <- run_with_seed(simulate_eems(sd = 0))
  for (scale in list(NULL, 1, 2, c(1, 3))) {
    fit <- run_with_seed(cp_als(tensor_scale(data$x, scale = scale), 3, nonneg = TRUE))
    amounts <- unname(cp_scores(fit))
    order <- max.col(stats::cor(amounts, data$truth$sample))
    expect_equal(amounts, data$truth$sample[, order], tolerance = 1e-6)
    diluted <- cp_scores(fit, data$x[c(2, 2), , ] * c(1, 0.1))
    expect_equal(unname(diluted), outer(c(1, 0.1), amounts[2, ]), tolerance = 1e-6)
    expect_equal(cp_scores(fit, fit$data), cp_scores(fit), tolerance = 1e-6)
  }
  transposed <- run_with_seed(cp_als(tensor_scale(aperm(data$x), scale = "sample"), 3))
  expect_equal(sort(cp_scores(transposed, mode = "sample")), sort(amounts), tolerance = 1e-6)
})
