test_that("the shares are those of a PCA of the standardized low-rank part", {
  fit <- rpmtf(mtcars[1:7], transform = "none")
  low_rank <- scale(fitted(fit), scale = FALSE)
  deviations <- sqrt(colMeans(low_rank^2) + fit$noise^2)
  pca <- svd(scale_columns(low_rank, 1 / deviations))
  shares <- summary(fit)$components$share
  expect_gt(shares[2], 0.01)
  expect_equal(shares, pca$d[seq_len(fit$rank)]^2 / sum(pca$d^2), tolerance = 1e-3)
  expect_equal(
    summary(fit)$components$explained[1],
    pca$d[1]^2 / length(low_rank),
    tolerance = 1e-3
  )
  expect_equal(unname(get_explained_fractions(fit)[1, ]), shares)
  expect_gt(abs(stats::cor(fit$u[, 1], pca$u[, 1])), 0.999)
})

test_that("the shares and the scores ignore the units and the centres", {
  x <- run_with_seed(simulate_table(draw_noise(c(100, 3)), 10, 0.2))
  fit <- rpmtf(x)
  moved <- rpmtf(scale_columns(x + 100 * col(x), 10^(1:10)))
  expect_identical(moved$rank, fit$rank + 1L)
  expect_equal(
    summary(moved)$components$share, c(summary(fit)$components$share, 0), tolerance = 1e-3
  )
  expect_gt(min(abs(diag(stats::cor(moved$u[, 1:3], fit$u)))), 0.999)
})
