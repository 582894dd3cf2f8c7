# GMMM's test of whether blocks are related.

draw_series <- function(size, coefficients) {
  apply(draw_noise(size), 2, stats::filter, coefficients, "recursive")
}

# A Gaussian block with the components `scores`, and one more.
draw_scored_block <- function(scores, column_count = 15) {
  scores <- cbind(scores, stats::rnorm(NROW(scores)))
  x <- scores %*% draw_noise(c(ncol(scores), column_count))
  `rownames<-`(x + draw_noise(dim(x), 0.4), paste0("row", seq_len(nrow(x))))
}

count_shared_components <- function(fit) sum(fit$components$type != "individual")

test_that("independent autocorrelated blocks are neither shared nor correlated", {
  withr::local_seed(1)
  for (coefficients in list(0.8, 1, c(1.6, -0.7))) {
    fit <- gmmm(replicate(2, draw_series(c(100, 12), coefficients), simplify = FALSE))
    expect_identical(count_shared_components(fit), 0L)
    expect_equal(fit$priors[[1]], diag(fit$rank))
  }
})

test_that("decoupled blocks respect `rank`, and both keep components", {
  withr::local_seed(2)
  fit <- gmmm(replicate(2, draw_series(c(100, 12), 0.95), simplify = FALSE), 4)
  expect_identical(fit$components$type, rep("individual", 4))
  expect_true(all(rowSums(fit$weights != 0) > 0))
})

test_that("related blocks stay related in few, sorted, alternating or autocorrelated rows", {
  withr::local_seed(3)
  cases <- list(
    few = stats::rnorm(15),
    sorted = rep(c(-1, 1), each = 10),
    alternating = rep(c(-1, 1), 20),
    trend = seq(-2, 2, length.out = 50),
    walk = cumsum(stats::rnorm(80))
  )
  for (name in names(cases)) {
    fit <- gmmm(replicate(2, draw_scored_block(cases[[name]]), simplify = FALSE))
    expect_gte(count_shared_components(fit), 1, label = name)
  }
  expect_gte(count_shared_components(gmmm(list(iris[1:4], iris[5]))), 1)
})

test_that("blocks are compared in their common rows, and only the unrelated one is decoupled", {
  withr::local_seed(4)
  walks <- draw_series(c(120, 4), 1)
  fit <- gmmm(list(
    a = draw_scored_block(walks[, 1])[1:80, ],
    b = draw_scored_block(walks[, 1])[120:41, ],
    c = draw_scored_block(walks[, 2:4])
  ))
  expect_setequal(fit$components$blocks, c("a, b", "a", "b", "c"))
})
