test_that("explained fractions add up to the deviance that a plain formula gives", {
  withr::local_seed(1)
  links <- simulate_blocks(cbind(1, diag(2)), sd = 0)
  blocks <- list(
    a = 5 * links$a + draw_noise(c(120, 25)), b = draw_log_link_counts(links$b / 2 + 1)
  )
  fit <- gmmm(list(
    a = gmmm_block(blocks$a, offsets = FALSE),
    b = gmmm_block(blocks$b, family = "negative_binomial", size = 50, offsets = FALSE)
  ))
  fractions <- gmmm_variance(fit)
  expect_identical(fractions == 0, fit$weights == 0)
  expect_equal(rowSums(fractions), fit$explained)
  left <- colSums(residuals(fit)$a^2) / colSums(blocks$a^2)
  expect_equal(fit$explained[["a"]], 1 - mean(left), tolerance = 1e-5)
  compute_deviance <- function(mean) {
    compute_log_likelihood <- function(mu) sum(stats::dnbinom(blocks$b, 50, mu = mu, log = TRUE))
    compute_log_likelihood(blocks$b) - compute_log_likelihood(mean)
  }
  expect_equal(fit$explained[["b"]], 1 - compute_deviance(fitted(fit)$b) / compute_deviance(1))
})

test_that("components are ordered by explained fraction, which is their variance if uncorrelated", {
  withr::local_seed(2)
  x <- tensor_kruskal(draw_factors(c(400, 300), 3), c(0.5, 2, 1)) + draw_noise(c(400, 300))
  fit <- gmmm(x)
  expect_equal(
    unname(gmmm_variance(fit)[1, ]), svd(scale(x))$d[1:3]^2 / sum(scale(x)^2), tolerance = 0.03
  )
})

test_that("explained fractions lie in [0, 1], for cancelling components and extreme counts", {
  for (seed in 1:4) {
    withr::local_seed(seed)
    link <- 3 * draw_low_rank(c(40, 12, 5), 2) - 2
    counts <- array(stats::rnbinom(2400, 0.2, mu = exp(pmin(link, 8))), dim(link))
    fits <- list(gmmm(mask_cells(counts, 0.4)), gmmm(link, 3, lambda = 0.1, penalty = "nonneg"))
    for (fit in fits) {
      expect_gte(min(gmmm_variance(fit), 0), 0)
      expect_lte(sum(gmmm_variance(fit)), 1 + 1e-12)
    }
  }
})
