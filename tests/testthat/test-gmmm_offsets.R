test_that("known offsets, by sample or by cell, are terms of the link", {
  withr::local_seed(1)
  link <- draw_low_rank(c(100, 30), 1) / 2 + 1
  for (offsets in list(stats::rnorm(100), draw_low_rank(c(100, 30), 2) / 2)) {
    counts <- draw_log_link_counts(link + offsets)
    fit <- gmmm(gmmm_block(counts, offsets = offsets))
    means <- fitted(fit)[[1]]
    expect_identical(fit$rank, 1L)
    expect_lt(max(abs(fit$blocks[[1]]$effects[[1]])), 0.1)
    expect_lt(compute_relative_error(log(means), link + offsets), 0.15)
    expect_equal(predict(fit, at = cbind(3:4, 7:8)), means[cbind(3:4, 7:8)])
    new <- gmmm_block(counts[1:5, ], offsets = utils::head(offsets, 5))
    expect_equal(predict(fit, new)$fitted[[1]], means[1:5, ], tolerance = 0.02)
    expect_rankfold_error(predict(fit, counts[1:5, ]), "argument", "needs its known offsets")

    x <- link + draw_noise(dim(link), 0.2)
    expect_equal(
      fitted(gmmm(gmmm_block(x + offsets, offsets = offsets)))[[1]], fitted(gmmm(x))[[1]] + offsets,
      tolerance = 1e-4
    )
  }
})

test_that("offsets go with their labels, and bad ones are rejected", {
  counts <- matrix(1:6, 3, dimnames = list(c("a", "b", "c"), NULL))
  expect_identical(gmmm_block(counts, offsets = c(c = 3, a = 1, b = 2))$offsets, c(1, 2, 3))
  square <- matrix(1:9, 3, dimnames = list(c("x", "y", "z"), c("a", "b", "c")))
  expect_identical(gmmm_block(square, offsets = c(c = 3, a = 1, b = 2))$offsets, c(1, 2, 3))
  expect_rankfold_error(gmmm_block(counts, offsets = 1:4), "argument", "each of the 3 samples")
  expect_rankfold_error(gmmm_block(counts, offsets = log(0:2)), "argument", "-Inf at [1]")
})
