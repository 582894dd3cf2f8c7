compute_coverage <- function(fit, block, truth, rows = TRUE) {
  found <- predict(fit, block = block, se = TRUE)
  mean((abs(found$fit - truth) < 1.96 * found$se)[rows, ])
}

test_that("95% intervals cover the true means, in a missing assay too", {
  coverages <- vapply(1:3, FUN.VALUE = numeric(2), function(seed) {
    withr::local_seed(seed)
    truth <- simulate_blocks(sd = 0)
    truth$b <- t(t(truth$b) * 10^stats::runif(25, -3, 3) + 50)
    blocks <- lapply(truth, function(x) x + t(t(draw_noise(dim(x), 0.5)) * apply(x, 2, stats::sd)))
    blocks$b[1:30, ] <- NA
    fit <- gmmm(blocks)
    c(compute_coverage(fit, "b", truth$b, -(1:30)), compute_coverage(fit, "b", truth$b, 1:30))
  })
  expect_true(all(rowMeans(coverages) > 0.9 & rowMeans(coverages) < 0.98))
})

test_that("they cover the means of counts, and the chances of categories", {
  withr::local_seed(1)
  links <- simulate_blocks(rows = 200, sd = 0)
  rates <- exp(1 + links$a / 3)
  chances <- stats::plogis(links$b)
  measured <- links$c + draw_noise(c(200, 25))
  fit <- gmmm(list(a = draw_counts(rates), b = draw_binomial(links$b), c = measured))
  expect_equal(compute_coverage(fit, "a", rates), 0.94, tolerance = 0.045)
  expect_equal(compute_coverage(fit, "b", chances), 0.94, tolerance = 0.045)
  kinds <- predict(gmmm(iris), se = TRUE)
  expect_true(all(kinds$se > 0) && all(kinds$se[, 5:7] < 0.5))
})

test_that("cells, whole blocks and scores have their errors", {
  blocks <- run_with_seed(simulate_blocks())
  blocks$c[1:10, ] <- NA
  fit <- gmmm(blocks)
  whole <- predict(fit, block = "c", se = TRUE)
  at <- cbind(c(3, 50), c(7, 2))
  expect_equal(predict(fit, block = "c", at = at, se = TRUE), list2DF(lapply(whole, `[`, at)))
  individual <- fit$components$component[fit$components$blocks == "c"]
  errors <- subset(tidy(fit), mode == "sample" & component == individual)$std.error
  expect_equal(errors[1:10], rep(1, 10), tolerance = 0.1)
  expect_lt(max(errors[-(1:10)]), 0.3)
  expect_rankfold_error(
    predict(fit, blocks["a"], se = TRUE),
    "argument",
    "`se = TRUE` cannot be combined"
  )
  penalized <- gmmm(blocks, 3, lambda = 5)
  expect_rankfold_error(predict(penalized, block = "a", se = TRUE), "argument", "lambda = NULL")
  expect_true(all(is.na(tidy(penalized)$std.error)))
})
