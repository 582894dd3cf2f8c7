# Dense reference formulas for variational bounds.

# Independent Gaussian rows. `covariances` has a matrix for each row, over the leading columns of
# `means`; any later columns are known constants.
create_posterior <- function(means, covariances = rep(list(matrix(0, 0, 0)), nrow(means))) {
  list(means = means, covariances = covariances)
}

# Row i holds vec(M E[f_i f_i'] M'), where M is `map`.
compute_second_moments <- function(posterior, map = diag(ncol(posterior$means))) {
  do.call(rbind, lapply(seq_along(posterior$covariances), function(row) {
    moments <- tcrossprod(posterior$means[row, ])
    free <- seq_len(nrow(posterior$covariances[[row]]))
    moments[free, free] <- moments[free, free] + posterior$covariances[[row]]
    c(map %*% moments %*% t(map))
  }))
}

# The mean and the variance of each cell of U A V', where A is `coupling`.
compute_link_moments <- function(rows, columns, coupling = diag(ncol(rows$means))) {
  mean <- rows$means %*% coupling %*% t(columns$means)
  squares <- tcrossprod(compute_second_moments(rows), compute_second_moments(columns, coupling))
  list(mean = mean, variance = squares - mean^2)
}

# Each row's posterior precision over the columns of `prior_covariance`. Row i of `grams` holds the
# vectorized Gram matrix of row i.
add_prior_precision <- function(grams, prior_covariance) {
  free <- seq_len(nrow(prior_covariance))
  prior_precision <- solve(prior_covariance)
  lapply(seq_len(nrow(grams)), function(row) {
    matrix(grams[row, ], sqrt(ncol(grams)))[free, free, drop = FALSE] + prior_precision
  })
}

invert_each <- function(matrices) lapply(matrices, solve)

compute_log_determinant <- function(x) c(determinant(x)$modulus)

# KL(posterior || N(prior_mean, prior_covariance)), summed over the rows.
compute_gaussian_kl <- function(posterior, prior_covariance, prior_mean = 0) {
  free <- seq_len(nrow(prior_covariance))
  prior_precision <- solve(prior_covariance)
  sum(vapply(seq_along(posterior$covariances), FUN.VALUE = 1, function(row) {
    ratio <- prior_precision %*% posterior$covariances[[row]]
    deviation <- posterior$means[row, free] - prior_mean
    distance <- sum(deviation * prior_precision %*% deviation)
    (sum(diag(ratio)) + distance - length(free) - compute_log_determinant(ratio)) / 2
  }))
}

# What one mode's noise precisions add to the negative bound: -E[log precision] / 2 for each cell.
# If `inverse_shape` is 0 they are point estimates. Otherwise each has a gamma posterior with mean
# `precisions` and a gamma prior with shape 1 / `inverse_shape` and mean 1 / `variance`, which add
# their KL divergence and a penalty of 4 nats for the shape parameter.
compute_precision_cost <- function(precisions, cell_counts, inverse_shape, variance) {
  if (inverse_shape == 0) {
    return(-sum(cell_counts * log(precisions)) / 2)
  }
  prior_shape <- 1 / inverse_shape
  prior_rate <- prior_shape * variance
  shape <- prior_shape + cell_counts / 2
  rate <- shape / precisions
  gamma_kl <- (shape - prior_shape) * digamma(shape) - lgamma(shape) + lgamma(prior_shape) +
    prior_shape * log(rate / prior_rate) + shape * (prior_rate - rate) / rate
  sum(gamma_kl - cell_counts * (digamma(shape) - log(rate)) / 2) + 4
}
