# GMMM's decisions on small tables, and on blocks that are predicted almost surely.

test_that("a component is found in 12 rows with missing cells", {
  withr::local_seed(1)
  ranks <- replicate(15, {
    signal <- scale(stats::rnorm(12))[, 1] %o% sample(c(-1, 1), 8, TRUE)
    x <- signal + 0.6 * stats::rnorm(12) %o% stats::rnorm(8) + draw_noise(c(12, 8), 0.6)
    gmmm(replace(x, sample(96, 19), NA))$rank
  })
  expect_gte(min(ranks), 1)
})

test_that("small tables of noise seldom have a component", {
  withr::local_seed(2)
  sizes <- rep(list(c(12, 8), c(8, 2), c(40, 3), c(30, 15), c(10, 60)), 4)
  ranks <- vapply(sizes, function(size) gmmm(draw_noise(size))$rank, 1L)
  expect_lte(sum(ranks), 1)
})

test_that("a binary block keeps a component that separates its classes", {
  withr::local_seed(3)
  class <- rep_len(0:1, 100)
  for (draw in 1:4) {
    x <- draw_noise(c(100, 10)) %*% draw_noise(c(10, 100)) + draw_noise(c(100, 100))
    x[, 1:10] <- x[, 1:10] + 10 * class
    fit <- gmmm(list(x = gmmm_block(x, family = "gaussian"), y = cbind(class)))
    expect_lt(mean(abs(fitted(fit)$y - class)), 0.05)
  }
})
