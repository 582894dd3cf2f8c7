simulate_tests <- function(row_count, test_count = 4) {
  is_ill <- stats::runif(row_count) < 0.5
  as.data.frame(replicate(test_count, xor(is_ill, stats::runif(row_count) < 0.05)))
}

test_that("diagnostic tests get the probabilities of their latent classes", {
  withr::local_seed(1)
  x <- simulate_tests(1500)
  x$V1[1:500] <- NA
  fit <- gmmm(x)
  expect_equal(fit$classes$proportions, c(0.5, 0.5), tolerance = 0.1)
  probabilities <- tapply(fitted(fit)[[1]][1:500, 1], rowSums(x[1:500, -1]), mean)
  expect_lt(max(abs(probabilities - c(0.05, 0.095, 0.905, 0.95))), 0.06)
  expect_output(print(fit), "2 latent classes")
  expect_equal(predict(fit, x)$scores, fit$factors[[1]])
  fit$classes$proportions <- 1
  expect_error(predict(fit, x), "classes\\$proportions", class = "rankfold_error_fit")
})

test_that("scores are the posterior means of Bayes' rule, also from one of several blocks", {
  withr::local_seed(2)
  x <- as.matrix(simulate_tests(1500, 6)) + 0
  fit <- gmmm(list(a = x[, 1:3], b = x[, 4:6]))
  block <- fit$blocks$b
  loadings <- scale_columns(fit$factors[[block$modes[2]]], fit$weights["b", ])
  links <- tcrossprod(loadings, fit$classes$scores) + block$intercept + block$effects[[2]]
  outcomes <- c(1, NA, 0)
  likelihoods <- apply(stats::plogis(links), 2, function(probabilities) {
    prod(stats::dbinom(outcomes, 1, probabilities), na.rm = TRUE)
  })
  expected <- proportions(likelihoods * fit$classes$proportions) %*% fit$classes$scores
  expect_equal(c(predict(fit, list(b = matrix(outcomes, 1)))$scores), c(expected))
})

test_that("continuous traits get no latent classes", {
  withr::local_seed(3)
  for (size in list(c(800, 8, 1), c(300, 100, 6))) {
    links <- draw_noise(size[c(1, 3)]) %*% draw_noise(size[3:2])
    fit <- gmmm((stats::runif(length(links)) < stats::plogis(links)) + 0)
    expect_gt(fit$rank, 0)
    expect_null(fit$classes)
  }
})
