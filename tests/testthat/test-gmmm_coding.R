# Factors and measurements that depend on one trait.
simulate_survey <- function(rows = 400) {
  trait <- stats::rnorm(rows)
  draw_categories <- function(slopes) {
    utilities <- outer(trait, slopes) - log(stats::rexp(rows * length(slopes)))
    factor(c("%s", "{x}", "c", "d")[max.col(utilities)])
  }
  data.frame(
    outer(trait, 1:4) + draw_noise(c(rows, 4)),
    kind = draw_categories(c(-3, 0, 3)),
    other = draw_categories(c(2, 0, 0, -2)),
    grade = cut(trait + stats::rnorm(rows, sd = 0.4), c(-9, -1, 0, 1, 9), ordered_result = TRUE),
    flag = factor(trait + stats::rnorm(rows) > 0, labels = c("no", "yes"))
  )
}

test_that("categories get probabilities that add up to 1, at any cell and for new rows", {
  table <- run_with_seed(simulate_survey())
  fit <- gmmm(replace(table, "kind", list(replace(table$kind, 1:100, NA))))
  means <- fitted(fit)[[1]]
  kinds <- paste0("kind=", levels(table$kind))
  expect_identical(fit$rank, 1L)
  expect_equal(rowSums(means[, kinds]), rep(1, 400))
  expect_gt(mean(max.col(means[1:100, kinds]) == as.integer(table$kind[1:100])), 0.65)
  expect_equal(predict(fit, at = arrayInd(seq_along(means), dim(means))), as.vector(means))
  expect_equal((residuals(fit)[[1]] + means)[101:400, "kind=c"], +(table$kind[101:400] == "c"))
  new <- transform(table[101:110, 8:1], kind = as.character(kind))
  expect_equal(unname(predict(fit, new)$fitted[[1]]), unname(means[101:110, ]), tolerance = 0.01)
  expect_rankfold_error(predict(fit, transform(new, kind = "z")), "label", "\"z\"")
})

test_that("the order of levels changes nothing, and unrelated factors are no component", {
  table <- run_with_seed(simulate_survey())
  means <- fitted(gmmm(table))[[1]]
  table$other <- factor(table$other, rev(levels(table$other)))
  expect_equal(fitted(gmmm(table))[[1]][, colnames(means)], means, tolerance = 1e-3)
  codes <- run_with_seed(matrix(sample(4, 2400, TRUE, 1:4), 200))
  expect_identical(gmmm(gmmm_block(codes, family = "categorical"))$rank, 0L)
})

test_that("scaled binomial values of any range are predicted inside it", {
  withr::local_seed(2)
  link <- 2 * draw_low_rank(c(200, 15), 2)
  steps <- mask_cells(draw_binomial(link, 5), 0.2)
  expected <- fitted(gmmm(gmmm_block(steps, family = "binomial", size = 5)))[[1]]
  for (scale in list(c(1, 1), c(-3, 1), c(0.5, 0.5))) {
    fit <- gmmm(gmmm_block(scale[1] + scale[2] * steps, family = "scaled_binomial"))
    expect_equal(fitted(fit)[[1]], scale[1] + scale[2] * expected, tolerance = 1e-6)
  }
  expect_identical(fit$rank, 2L)
  expect_true(all(expected >= 0 & expected <= 5))
  expect_rankfold_error(predict(fit, matrix(4, 1, 15)), "data", "scale runs from 0.5 to 3")
})

test_that("the penalized likelihood takes the new families too", {
  table <- run_with_seed(simulate_survey(60))
  expect_non_increasing(run_with_seed(gmmm(table, 2, lambda = 2))$trace)
  expect_s3_class(run_with_seed(gmmm(table, 2, lambda = "cv"))$cv, "data.frame")
  counts <- run_with_seed(draw_log_link_counts(draw_low_rank(c(40, 12), 1)))
  block <- gmmm_block(counts, family = "negative_binomial", size = 3, offsets = FALSE)
  fit <- run_with_seed(gmmm(block, 1, lambda = 2))
  compute_log_likelihood <- function(mu) sum(stats::dnbinom(counts, 3, mu = mu, log = TRUE))
  penalty <- sum(unlist(fit$factors)^2) + 2 * sum(abs(fit$weights))
  expect_equal(
    min(fit$trace),
    compute_log_likelihood(counts) - compute_log_likelihood(fitted(fit)[[1]]) + penalty
  )
  expect_rankfold_error(
    gmmm(gmmm_block(counts, family = "negative_binomial"), lambda = 2), "argument", "`size`"
  )
})

test_that("columns that cannot be coded say why", {
  expect_rankfold_error(
    gmmm(data.frame(id = factor(c(1, 1:49)), x = 1:50)), "label", "but repeats \"1\""
  )
  expect_rankfold_error(gmmm_block(iris, family = "gaussian"), "data", "\"Species\"")
  expect_rankfold_error(gmmm_block(iris3, family = "categorical"), "argument", "for tables")
})
