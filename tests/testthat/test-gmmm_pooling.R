test_that("a pooled block recovers its missing cells, in any pattern", {
  masks <- list(
    one = function(x) seq_along(x) == 77,
    scattered = function(x) stats::runif(length(x)) < 0.15,
    features = function(x) stats::runif(length(x)) < 0.9 * stats::rbeta(ncol(x), 0.3, 1.6)[col(x)],
    batch = function(x) row(x) <= 30 & col(x) > 10,
    corner = function(x) row(x) <= 80 & col(x) <= 40
  )
  for (create_mask in masks) {
    withr::local_seed(1)
    truth <- simulate_blocks(rows = 200, widths = c(120, 100, 150), sd = 0)
    blocks <- lapply(truth, function(x) replace(x + draw_noise(dim(x), 0.01), create_mask(x), NA))
    expect_true(is_poolable(dim(blocks$b), sum(!is.na(blocks$b))))
    fit <- gmmm(blocks)
    expect_block_usage(fit, three_block_usage)
    expect_non_increasing(fit$trace)
    expect_lt(sqrt(mean((unlist(fitted(fit)) - unlist(truth))[is.na(unlist(blocks))]^2)), 0.01)
  }
})

test_that("a pooled fit is close to the exact one, which one more missing cell selects", {
  withr::local_seed(1)
  x <- simulate_table(draw_noise(c(150, 4)), 60, 0.5)
  cells <- sample(length(x))
  last <- Position(function(count) !is_poolable(dim(x), length(x) - count), seq_along(x)) - 1
  fits <- lapply(last + 0:1, function(count) gmmm(list(replace(x, cells[seq_len(count)], NA))))
  expect_identical(fits[[1]]$rank, fits[[2]]$rank)
  expect_lt(compute_relative_error(fitted(fits[[1]])[[1]], fitted(fits[[2]])[[1]]), 0.01)
  expect_equal(gmmm_noise(fits[[1]])$value, gmmm_noise(fits[[2]])$value, tolerance = 0.01)
})

test_that("a pooled tensor keeps its constraint in ragged rows", {
  withr::local_seed(1)
  truth <- draw_low_rank(c(30, 25, 20), 2, stats::rexp)
  x <- mask_cells(truth + draw_noise(dim(truth), 0.05), 0.05)
  x[1:3, 1:20, ] <- NA
  fit <- gmmm(list(a = x), penalty = "nonneg")
  expect_gte(min(unlist(fit$factors)), 0)
  expect_lt(compute_relative_error(fitted(fit)$a[1:3, , ], truth[1:3, , ]), 0.02)
})

test_that("pooled ratings predict almost as well as exact ones", {
  withr::local_seed(8)
  fit_pooled <- function(block) {
    local_constant("min_pooled_sparse_cell_count", 0)
    gmmm(block)
  }
  truth <- draw_low_rank(c(700, 600), 3)
  noise <- draw_noise(dim(truth))
  cases <- list(
    list(truth + 0.02 * noise, family = "gaussian"),
    list(array(findInterval(truth + noise, c(-2, -0.5, 1, 2)), dim(truth)), family = "ordinal"),
    list(draw_binomial(truth / 2 + 1.5, 4), family = "binomial", size = 4)
  )
  for (case in cases) {
    x <- case[[1]]
    block <- do.call(gmmm_block, c(list(mask_cells(x, 0.89)), case[-1]))
    exact <- gmmm(block)
    pooled <- fit_pooled(block)
    expect_identical(c(exact$path$method, pooled$path$method), c("weighted", "pooled"))
    expect_identical(pooled$rank, exact$rank)
    expect_non_increasing(pooled$trace)
    errors <- vapply(
      list(exact, pooled),
      function(fit) compute_relative_error(fitted(fit)[[1]], x),
      1
    )
    expect_equal(errors[2], errors[1], tolerance = 0.01)
    cells <- cbind(1:20, 1:20)
    expect_equal(
      predict(pooled, at = cells, se = TRUE),
      predict(exact, at = cells, se = TRUE),
      tolerance = 0.1
    )
  }
})

test_that("a sparse block under a constraint is not pooled, and keeps exact zeros", {
  withr::local_seed(9)
  local_constant("min_pooled_sparse_cell_count", 0)
  factors <- draw_factors(c(600, 600), 2)
  factors[[2]][1:300, ] <- 0
  x <- mask_cells(compute_naive_kruskal(factors) + draw_noise(c(600, 600), 0.3), 0.89)
  fit <- gmmm(list(a = x), 2, penalty = c(a = "lasso"))
  expect_identical(fit$path$method, "weighted")
  expect_gt(mean(fit$factors[[2]][1:300, ] == 0), 0.8)
})
