test_that("distances and contributions are those of the shrunk covariance of the observed cells", {
  withr::local_seed(1)
  for (size in list(c(8, 40), c(230, 12))) {
    x <- draw_low_rank(size, 2) + draw_noise(size)
    covariance <- c(fit_record_covariance(x, is.na(x), 2, new_control()), ridge = 0.3)
    new <- draw_noise(c(size[1], 3), 2)
    new[1, 2] <- new[-(1:3), 3] <- NA
    measured <- measure_records(covariance, new, new_control())
    standardize <- function(x) (x - covariance$centres) / covariance$scales
    shrunk <- tcrossprod(standardize(x)) / size[2] + diag(0.3, size[1])
    for (record in 1:3) {
      cells <- which(!is.na(new[, record]))
      expected <- stats::mahalanobis(standardize(new)[cells, record], 0, shrunk[cells, cells])
      expect_equal(measured$statistics[record, 1], expected / length(cells))
    }
    precision <- solve(shrunk)
    expected <- drop(precision %*% standardize(new)[, 1]) / sqrt(diag(precision))
    expect_equal(measured$contributions[, 1], expected)
    expect_identical(is.na(measured$contributions), is.na(new))
  }
})
