# GMMM's objective, recomputed with dense matrices from the model's definition. For matrices that
# share their rows, the last value of `fit$trace` is the negative evidence lower bound (ELBO) of the
# standardized data, without the Gaussian constant log(2 pi) / 2 of each cell, plus the penalties
# for model complexity.
#
# Block b has the link U A_b V_b'. The rows of U and V_b have Gaussian posteriors, and both matrices
# end in a known column of ones, so `coupling` (A_b) holds weights, main effects and intercept.

# The fit's posterior means and noise estimates, in standardized units.
standardize_gmmm_fit <- function(fit, data) {
  has_sample_effect <- vapply(fit$blocks, `[[`, NA, "sample_effects")
  means <- unname(cbind(fit$factors[[1]], matrix(0, nrow(data[[1]]), sum(has_sample_effect)), 1))
  blocks <- list()
  for (index in seq_along(data)) {
    block <- fit$blocks[[index]]
    by_feature <- length(block$scale) > 1
    used <- which(fit$weights[index, ] != 0)
    effect_weights <- block$effect_sd / block$unit
    coupling <- matrix(0, ncol(means), length(used) + 2)
    coupling[cbind(used, seq_along(used))] <- fit$weights[index, used] / block$unit
    coupling[ncol(means), length(used) + 1:2] <- c(
      effect_weights[2], if (by_feature) 0 else (block$intercept - block$shift) / block$scale
    )
    if (block$sample_effects) {
      stopifnot(!by_feature)
      column <- fit$rank + sum(has_sample_effect[seq_len(index)])
      means[, column] <- block$effects[[1]] / block$effect_sd[1]
      coupling[column, ncol(coupling)] <- effect_weights[1]
    }
    loadings <- fit$factors[[block$modes[2]]][, used, drop = FALSE] * block$unit / block$scale
    effects <- (block$effects[[2]] - by_feature * block$shift) / block$scale / effect_weights[2]
    x <- t((t(data[[index]]) - block$shift) / block$scale)
    blocks[[index]] <- list(
      x = x,
      family = block$family,
      robust = block$robust,
      dispersion = block$dispersion,
      coupling = coupling,
      means = unname(cbind(loadings, effects, 1)),
      weight_count = length(used),
      variance_weights = 1 * !is.na(x)
    )
  }
  prior <- diag(ncol(means) - 1)
  prior[seq_len(fit$rank), seq_len(fit$rank)] <- fit$priors[[1]]
  list(
    means = means, prior = prior, blocks = blocks, rank = fit$rank,
    block_counts = colSums(fit$weights != 0)
  )
}

# Knowles and Minka's bound on E[log(1 + exp(z))], minimized over its tilt.
bound_softplus <- function(mean, variance) {
  tilt <- stats::plogis(mean)
  for (iteration in 1:50) {
    tilt <- (tilt + stats::plogis(mean + (0.5 - tilt) * variance)) / 2
  }
  list(
    value = tilt^2 * variance / 2 + log1p(exp(mean + (0.5 - tilt) * variance)),
    curvature = tilt * (1 - tilt)
  )
}

# The expected negative log likelihood of a block, without the log precisions, and each cell's
# `curvature`, which is twice its derivative in the variance of the cell's link.
compute_expected_loss <- function(block, link) {
  if (block$family == "bernoulli") {
    softplus <- bound_softplus(link$mean, link$variance)
    return(list(
      value = sum(softplus$value - block$x * link$mean, na.rm = TRUE),
      curvature = softplus$curvature * block$variance_weights
    ))
  }
  precision <- outer(block$dispersion[[1]]$scales, block$dispersion[[2]]$scales)
  squares <- precision * (block$x - link$mean)^2
  if (block$robust) {
    # Beyond 4 standard deviations, the loss grows logarithmically.
    squares <- ifelse(squares > 16, 16 * (1 + log(squares / 16)), squares)
  }
  curvature <- precision * block$variance_weights
  list(
    value = (sum(squares, na.rm = TRUE) + sum(curvature * link$variance)) / 2,
    curvature = curvature
  )
}

# The optimal covariances of the form D_i C D_i, where D_i = diag(precision_i)^(-1/2).
invert_with_shared_correlation <- function(precisions) {
  core <- solve(Reduce(`+`, lapply(precisions, stats::cov2cor)) / length(precisions))
  lapply(precisions, function(precision) core / sqrt(tcrossprod(diag(precision))))
}

# For components that are each active in `counts` of `block_count` blocks.
compute_pattern_costs <- function(counts, block_count) {
  all_counts <- seq_len(block_count)
  costs <- lchoose(block_count - 1, all_counts - 1) + 10 * (1 - 1 / all_counts)
  cumsum(c(log(block_count), pmax(diff(costs), 0)))[counts]
}

# Iterates the fixed-point equations of the row covariances, which a fit does not store, with the
# means held. Returns the terms of the objective, and the samples' posterior standard deviations.
compute_gmmm_terms <- function(model, invert_samples = invert_each) {
  samples <- create_posterior(model$means)
  features <- lapply(model$blocks, function(block) create_posterior(block$means))
  for (iteration in 1:25) {
    losses <- Map(model$blocks, features, f = function(block, posterior) {
      compute_expected_loss(block, compute_link_moments(samples, posterior, block$coupling))
    })
    grams <- Map(model$blocks, features, losses, f = function(block, posterior, loss) {
      loss$curvature %*% compute_second_moments(posterior, block$coupling)
    })
    samples$covariances <- invert_samples(add_prior_precision(Reduce(`+`, grams), model$prior))
    features <- Map(model$blocks, losses, f = function(block, loss) {
      grams <- crossprod(loss$curvature, compute_second_moments(samples, t(block$coupling)))
      prior <- diag(ncol(block$means) - 1)
      create_posterior(block$means, invert_each(add_prior_precision(grams, prior)))
    })
  }
  sum_blocks <- function(compute) sum(vapply(model$blocks, compute, 1))
  prior_precision <- solve(model$prior)
  terms <- c(
    loss = sum(vapply(losses, `[[`, 1, "value")),
    sample_kl = compute_gaussian_kl(samples, model$prior),
    feature_kl = sum(vapply(features, FUN.VALUE = 1, function(posterior) {
      compute_gaussian_kl(posterior, diag(ncol(posterior$means) - 1))
    })),
    noise = sum_blocks(function(block) {
      if (block$family == "bernoulli") {
        return(0)
      }
      counts <- list(rowSums(!is.na(block$x)), colSums(!is.na(block$x)))
      sum(unlist(Map(block$dispersion, counts, f = function(mode, cell_counts) {
        compute_precision_cost(mode$scales, cell_counts, mode$inverse_shape, mode$variance)
      })))
    }),
    # The Wishart prior of the samples' precision matrix is worth one uncorrelated row per sample.
    wishart = nrow(model$means) / 2 *
      (sum(diag(prior_precision) - 1) - compute_log_determinant(prior_precision)),
    # Each non-zero weight costs its Occam factor, and each component the choice of its blocks.
    complexity = sum_blocks(function(block) {
      information <- sum(!is.na(block$x)) / sum(dim(block$x))
      block$weight_count * log1p(information / (2 * pi)) / 2
    }) + sum(compute_pattern_costs(model$block_counts, length(model$blocks)))
  )
  list(terms = terms, sample_sd = sqrt(do.call(rbind, lapply(samples$covariances, diag))))
}

fit_to_convergence <- function(data, ...) {
  gmmm(lapply(data, gmmm_block, ...), tol = 1e-13, max_iter = 5000)
}

# `tolerance` is in nats. Each of `active_terms` must be large enough for its omission to show.
expect_gmmm_bound <- function(fit, reference, active_terms, tolerance = 1e-4) {
  testthat::expect_true(fit$converged)
  testthat::expect_lt(abs(sum(reference$terms) - utils::tail(fit$trace, 1)), tolerance)
  testthat::expect_gt(min(abs(reference$terms[active_terms])), 100 * tolerance)
  testthat::expect_equal(
    unname(fit$standard_errors[[1]]), reference$sample_sd[, seq_len(fit$rank)], tolerance = 1e-3
  )
}

gaussian_terms <- c("loss", "sample_kl", "feature_kl", "noise", "complexity")

# Features with non-zero means, and noise whose scale differs by row and by column.
simulate_heteroscedastic_block <- function(scores, column_count) {
  size <- c(nrow(scores), column_count)
  scales <- outer(exp(stats::rnorm(size[1], sd = 0.6)), exp(stats::rnorm(size[2], sd = 0.5)))
  cbind(scores, 1) %*% draw_noise(c(ncol(scores) + 1, column_count)) + draw_noise(size, 0.3) *
    scales
}

test_that("the objective of a complete Gaussian block is its negative ELBO", {
  withr::local_seed(1)
  data <- list(a = simulate_heteroscedastic_block(draw_noise(c(50, 2)), 24))
  data$a[7, 3] <- data$a[7, 3] + 8
  for (noise_model in c("equal", "varying")) {
    fit <- fit_to_convergence(data, noise = noise_model)
    expect_gte(fit$rank, 2)
    inequalities <- vapply(fit$blocks$a$dispersion, `[[`, 1, "inverse_shape")
    expect_identical(inequalities > 0, rep(noise_model == "varying", 2))
    expect_gmmm_bound(fit, compute_gmmm_terms(standardize_gmmm_fit(fit, data)), gaussian_terms)
  }
})

test_that("the objective with missing cells is the negative ELBO of the observed cells", {
  withr::local_seed(2)
  data <- list(a = mask_cells(simulate_heteroscedastic_block(draw_noise(c(60, 2)), 16), 0.25))
  fit <- fit_to_convergence(data)
  expect_identical(fit$rank, 2L)
  expect_gmmm_bound(fit, compute_gmmm_terms(standardize_gmmm_fit(fit, data)), gaussian_terms)
})

test_that("a wide block with few missing cells takes its variance terms from a rank-1 mask", {
  withr::local_seed(3)
  data <- list(a = mask_cells(simulate_heteroscedastic_block(draw_noise(c(60, 2)), 50), 0.04))
  fit <- fit_to_convergence(data)
  model <- standardize_gmmm_fit(fit, data)
  exact_terms <- compute_gmmm_terms(model)$terms
  observed <- !is.na(data$a)
  model$blocks[[1]]$variance_weights <- outer(rowSums(observed), colSums(observed)) / sum(observed)
  expect_gmmm_bound(fit, compute_gmmm_terms(model), gaussian_terms)
  expect_lt(abs(sum(exact_terms) - utils::tail(fit$trace, 1)), 1)
})

test_that("the objective of two linked blocks includes the correlated prior of their samples", {
  withr::local_seed(4)
  scores <- draw_noise(c(60, 3))
  scores[, 3] <- 0.5 * scores[, 2] + scores[, 3]
  complete <- list(
    a = simulate_heteroscedastic_block(scores[, 1:2], 18),
    b = simulate_heteroscedastic_block(scores[, c(1, 3)], 14)
  )
  # The samples of complete blocks share their posterior correlations. That update is approximate,
  # and the core keeps an earlier one if it is better, so the bound can be slightly lower.
  cases <- list(
    list(data = complete, invert = invert_with_shared_correlation, tolerance = 1e-3),
    list(data = lapply(complete, mask_cells, 0.2), invert = invert_each, tolerance = 1e-4)
  )
  for (case in cases) {
    fit <- fit_to_convergence(case$data)
    expect_identical(sort(fit$components$type), c("global", "individual", "individual"))
    reference <- compute_gmmm_terms(standardize_gmmm_fit(fit, case$data), case$invert)
    expect_gmmm_bound(fit, reference, c(gaussian_terms, "wishart"), case$tolerance)
  }
})

test_that("the objective of a Bernoulli block uses the tilted bound on its log likelihood", {
  withr::local_seed(5)
  link <- cbind(draw_noise(c(80, 2)), 1) %*% draw_noise(c(3, 40)) - 0.5
  data <- list(a = mask_cells(draw_binomial(link), 0.1))
  fit <- fit_to_convergence(data, family = "bernoulli")
  expect_identical(fit$rank, 2L)
  reference <- compute_gmmm_terms(standardize_gmmm_fit(fit, data))
  expect_gmmm_bound(fit, reference, setdiff(gaussian_terms, "noise"))
})
