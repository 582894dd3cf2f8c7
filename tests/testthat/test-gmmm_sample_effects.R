test_that("a level that recurs across blocks is a component, which predict() carries over", {
  withr::local_seed(1)
  level <- stats::rnorm(220)
  simulate_block <- function(width) level + draw_noise(c(220, width), 0.7)
  blocks <- list(
    a = simulate_block(10), b = simulate_block(10), c = draw_binomial(2 * matrix(level, 220, 100))
  )
  fit <- gmmm(lapply(blocks, utils::head, 200))
  expect_block_usage(fit, matrix(1, 3, 1))
  predicted <- predict(fit, list(a = blocks$a[201:220, ]))$fitted
  expect_gt(stats::cor(rowMeans(predicted$b), level[201:220]), 0.9)
  expect_gt(stats::cor(rowMeans(predicted$c), level[201:220]), 0.9)
})

test_that("a library size is no component, as counts or on the log scale", {
  withr::local_seed(2)
  links <- simulate_blocks(matrix(1, 2, 1), widths = c(60, 80), sd = 0)
  size <- stats::rnorm(120)
  expect_block_usage(
    gmmm(lapply(links, function(x) draw_log_link_counts(x / 2 + size + 1))), matrix(1, 2, 1)
  )
  logs <- lapply(links, function(x) x + draw_noise(dim(x), 0.4) + stats::rnorm(120))
  expect_block_usage(gmmm(logs), matrix(1, 2, 1))
})

test_that("scale() does not change what is shared", {
  use <- cbind(1, diag(2))
  expect_block_usage(
    gmmm(lapply(run_with_seed(simulate_blocks(use, 200, c(20, 20), 0.5)), scale)), use
  )
})
