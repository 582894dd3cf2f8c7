get_printout <- function(x) paste(utils::capture.output(print(x)), collapse = "\n")

test_that("individual components are reported if they correlate, and only then", {
  withr::local_seed(1)
  fit_score_blocks <- function(scores) {
    gmmm(lapply(list(a = 1, b = 2), function(index) simulate_table(cbind(scores[, index]), 50)))
  }
  scores <- draw_noise(c(100, 2))
  expect_no_match(get_printout(summary(fit_score_blocks(scores))), "correlat")
  fit <- fit_score_blocks(scores %*% chol(0.8 + 0.2 * diag(2)))
  expect_identical(fit$components$type, rep("individual", 2))
  correlation <- sprintf("%.2f", stats::cor(fit$factors$sample)[2])
  expected <- paste0("correlate:\n  C1 \\([ab]\\) and C2 \\([ab]\\)  ", correlation, " over sample")
  expect_match(get_printout(fit), expected)
  expect_match(get_printout(summary(fit)), expected)
})

test_that("the test of correlations keeps its level for autocorrelated and heavy-tailed scores", {
  withr::local_seed(1)
  noise <- draw_noise(c(150, 60))
  cases <- list(
    noise,
    apply(noise, 2, stats::filter, 0.9, "recursive"),
    rbind(noise[-1, ], 100)
  )
  for (scores in cases) {
    p_values <- test_rank_correlations(scores, matrix(150, 60, 60))[upper.tri(diag(60))]
    expect_lt(abs(mean(p_values < 0.05) - 0.05), 0.03)
  }
})

test_that("a shared component that explains little of a block is reported", {
  fit <- gmmm(run_with_seed(simulate_blocks(matrix(1, 2, 2), widths = c(30, 30))))
  expect_no_match(get_printout(fit), "little")
  fit$explained_fractions["b", "C2"] <- 0.002
  expect_match(get_printout(fit), "little of a block:\n  C2  global  only 0.2% of b")
  expect_identical(summary(fit)$components$min_deviance[2], 0.002)
})
