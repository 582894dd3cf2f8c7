# One shared component, a batch and a trend with age.
simulate_cohort <- function(rows = 120) {
  covariates <- data.frame(
    batch = sample(c("x", "y", "z"), rows, TRUE),
    age = stats::rnorm(rows, 50, 10),
    row.names = paste0("s", seq_len(rows))
  )
  design <- stats::model.matrix(~ batch + I((age - 50) / 10), covariates)
  links <- lapply(
    simulate_blocks(matrix(1, 2, 1), rows, sd = 0), function(x) x + design %*% draw_noise(c(4, 25))
  )
  blocks <- list(
    a = 100 * (links$a + draw_noise(c(rows, 25), 0.3)), b = draw_log_link_counts(links$b / 3 + 2)
  )
  blocks <- lapply(blocks, `rownames<-`, rownames(covariates))
  list(blocks = blocks, covariates = covariates, links = links)
}

test_that("covariates are no components, and have the coefficients of a regression", {
  data <- run_with_seed(simulate_cohort())
  expect_identical(gmmm(data$blocks)$rank, 4L)
  fit <- gmmm(data$blocks, covariates = data$covariates[120:1, ])
  expect_block_usage(fit, matrix(1, 2, 1))
  regression <- stats::lm(data$blocks$a ~ batch + age + fit$factors$sample, data$covariates)
  expect_identical(colnames(fit$blocks$a$coefficients), c("batch=y", "batch=z", "age"))
  expect_equal(
    unname(fit$blocks$a$coefficients), unname(t(coef(regression)[2:4, ])), tolerance = 0.02
  )
  expect_equal(fitted(update(fit, init = fit)), fitted(fit), tolerance = 0.01)
  expect_non_increasing(gmmm(data$blocks[1], 2, covariates = data$covariates, lambda = 9)$trace)
})

test_that("new samples are predicted with their covariates", {
  data <- run_with_seed(simulate_cohort())
  fit <- gmmm(lapply(data$blocks, utils::head, 100), covariates = data$covariates)
  new <- list(b = data$blocks$b[101:120, ])
  predicted <- predict(fit, new, covariates = data$covariates)$fitted$a
  expect_lt(compute_relative_error(predicted, 100 * data$links$a[101:120, ]), 0.2)
  expect_rankfold_error(predict(fit, new), "argument", "`covariates` must be a data frame")
  expect_rankfold_error(predict(fit, new, covariates = data$covariates[1]), "argument", "\"age\"")
})

test_that("covariates that do not fit the samples are rejected", {
  data <- run_with_seed(simulate_cohort())
  expect_covariate_error <- function(table, ...) {
    expect_rankfold_error(gmmm(data$blocks, covariates = table), ...)
  }
  expect_covariate_error(data$covariates[-3, ], "label", "no row named \"s3\"")
  expect_covariate_error(data.frame(age = 1:119), "label", "each of the 120 levels")
  expect_covariate_error(data.frame(age = c(NA, 2:120)), "data", "\"age\"")
  expect_covariate_error(
    data.frame(id = rownames(data$covariates)), "data", "only key columns"
  )
  expect_covariate_error(diag(120), "argument", "no residual degrees of freedom")
  data$blocks$b <- data$blocks$b[120:1, ]
  expect_covariate_error(data.frame(age = 1:120), "label", "if all blocks agree")
})
