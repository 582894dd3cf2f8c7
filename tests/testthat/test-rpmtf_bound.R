# The objectives of RPMTF's default model, recomputed with dense matrices from its definition.
#
# A standardized cell is regular, with Student's t noise about its record's scores times its
# variable's loadings, or an outlier. `fit$mixture$bound` is the evidence lower bound (ELBO) of that
# mixture. `fit$trace` is the negative ELBO of the Gaussian model that the cells' weights define,
# without the terms that depend only on those weights.

degrees_of_freedom <- 15

# A Cauchy density with 90% of its peak removed; it still integrates to 1.
compute_outlier_density <- function(x, scale) {
  stats::dcauchy(x, scale = scale) * (1.9 - 1.8 / (1 + (x / scale)^2))
}

# Each cell's outlier probability and weight, from its leave-one-out predictive distribution.
# `residual` and `variance` are in units of `noise_sd`, from a fit with the given `weights`.
classify_cells <- function(residual, variance, weights, noise_sd, outlier_terms) {
  leverage_complement <- pmax(1 - weights * variance, 0.02)
  predictive_variance <- 1 + variance / leverage_complement
  statistic <- residual / leverage_complement / sqrt(predictive_variance)
  regular_terms <- stats::dt(statistic, degrees_of_freedom) / noise_sd / sqrt(predictive_variance)
  probability <- outlier_terms / (outlier_terms + regular_terms)
  # The expected squared noise of the cell, given that it is regular.
  squares <- 1 + (statistic^2 - 1) / predictive_variance
  weights <- (1 - probability) * (degrees_of_freedom + 1) / (degrees_of_freedom + squares)
  list(probability = probability, weights = replace(weights, is.na(weights), 0))
}

# The negative log prior of the rows' or columns' outlier odds, relative to its mode: a beta
# distribution that is worth 20 cells, or 0.4 outliers if that is more.
compute_odds_cost <- function(relative_odds, common_odds) {
  common <- common_odds / (1 + common_odds)
  fractions <- 1 - 1 / (1 + relative_odds * common_odds)
  bernoulli_kl <- common * log(common / fractions) +
    (1 - common) * log((1 - common) / (1 - fractions))
  max(20, 0.4 / common) * sum(bernoulli_kl)
}

# `x` has a row for each record. A fit stores neither its cells' weights nor its rows' covariances,
# so their fixed-point equations are iterated with the means held.
compute_mixture_terms <- function(mixture, x) {
  x <- t((t(x) - mixture$centres) / mixture$scales)
  noise_sd <- matrix(1 / sqrt(mixture$precisions), nrow(x), ncol(x), byrow = TRUE)
  odds <- mixture$outlier_odds * outer(mixture$records$odds, mixture$variables$odds)
  outlier_terms <- odds * compute_outlier_density(x, mixture$outlier_scale)
  components <- seq_len(ncol(mixture$records$means) - 1)
  record_prior <- mixture$records$prior_covariance[components, components, drop = FALSE]
  variable_prior <- mixture$variables$prior_covariance
  records <- create_posterior(mixture$records$means)
  variables <- create_posterior(mixture$variables$means)
  cells <- list(weights = 0 * !is.na(x))
  for (iteration in 1:60) {
    link <- compute_link_moments(records, variables)
    residual <- (x - link$mean) / noise_sd
    variance <- link$variance / noise_sd^2
    cells <- classify_cells(residual, variance, cells$weights, noise_sd, outlier_terms)
    curvature <- cells$weights / noise_sd^2
    grams <- curvature %*% compute_second_moments(variables)
    records$covariances <- invert_each(add_prior_precision(grams, record_prior))
    grams <- crossprod(curvature, compute_second_moments(records))
    variables$covariances <- invert_each(add_prior_precision(grams, variable_prior))
  }
  squares <- residual^2 + variance
  # By Jensen's inequality, the t density at the expected square bounds the expected log density.
  regular_terms <- stats::dt(sqrt(squares), degrees_of_freedom) / noise_sd
  regular_counts <- colSums(1 - cells$probability, na.rm = TRUE)
  precision_cost <- compute_precision_cost(
    mixture$precisions, regular_counts, mixture$inverse_shape, mixture$variance
  )
  divergences <- c(
    record_kl = compute_gaussian_kl(records, record_prior, mixture$records$prior_mean[components]),
    variable_kl = compute_gaussian_kl(variables, variable_prior, mixture$variables$prior_mean)
  )
  list(
    bound = c(
      likelihood = sum(log((regular_terms + outlier_terms) / (1 + odds)), na.rm = TRUE),
      -divergences,
      # `regular_terms` already has log(E[precision]) / 2 for each regular cell.
      noise = -precision_cost - sum(regular_counts * log(mixture$precisions)) / 2,
      odds = -compute_odds_cost(
        c(mixture$records$odds, mixture$variables$odds), mixture$outlier_odds
      )
    ),
    trace = c(sum(cells$weights * squares, na.rm = TRUE) / 2, precision_cost, divergences),
    flags = !is.na(x) & cells$probability > 2 / 3
  )
}

# `tolerance` is in nats. Each of `active_terms` must be large enough for its omission to show.
expect_mixture_bound <- function(x, rank, active_terms, records = "rows", tolerance = 1e-4) {
  orient <- if (records == "rows") identity else t
  fit <- rpmtf(orient(x), records = records, tol = 1e-13, max_iter = 5000)
  testthat::expect_true(fit$converged)
  testthat::expect_equal(ncol(fit$mixture$records$means) - 1, rank)
  reference <- compute_mixture_terms(fit$mixture, x)
  testthat::expect_lt(abs(sum(reference$bound) - fit$mixture$bound), tolerance)
  # The core's weights come from an inverse square root with a relative error of 5e-6. They enter
  # the trace to first order, and each cell adds about half a nat.
  testthat::expect_lt(abs(sum(reference$trace) - utils::tail(fit$trace, 1)), 2.5e-6 * length(x))
  testthat::expect_gt(min(abs(reference$bound[active_terms])), 100 * tolerance)
  testthat::expect_equal(sort(fit$mixture$outliers), which(orient(reference$flags)))
}

all_terms <- c("likelihood", "record_kl", "variable_kl", "noise", "odds")

test_that("the bound and the trace of a table with outliers are its ELBO", {
  expect_mixture_bound(
    run_with_seed(simulate_outliers(c(60, 20), 2, 0.05, sd = 0.2)$x), 2, all_terms
  )
})

test_that("the bound and the trace with missing cells are the ELBO of the observed cells", {
  x <- run_with_seed(mask_cells(simulate_outliers(c(70, 30), 3, 0.05, sd = 0.2)$x, 0.2), 2)
  expect_mixture_bound(x, 3, all_terms)
})

test_that("the bound and the trace are the ELBO for records in columns, and for few records", {
  x <- run_with_seed(simulate_outliers(c(25, 40), 2, 0.05, sd = 0.2)$x, 3)
  expect_mixture_bound(x, 2, all_terms)
  expect_mixture_bound(x, 2, all_terms, records = "columns")
})

test_that("the bound and the trace are the ELBO where all variables have one noise precision", {
  withr::local_seed(4)
  x <- outer(stats::rnorm(60), rep(c(-1, 1), 6)) + draw_noise(c(60, 12), 0.3)
  expect_identical(rpmtf(x, records = "rows")$mixture$inverse_shape, 0)
  expect_mixture_bound(replace(x, c(5, 200, 431), 9), 1, setdiff(all_terms, "noise"))
})
