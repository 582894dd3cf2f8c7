# The covariance of records, shrunk towards their noise, and the distances under it. Unlike the
# low-rank part, it keeps the weak directions, in which a broken correlation shows. Matrices have a
# column for each record.

# All directions are kept up to this many variables. Beyond it, the cost per record stays the same.
max_full_covariance_order <- 200
# The logarithms of the ridges that are tried, in units of the noise variance.
log_ridge_range <- c(-18, 4)
# The fit's noise bounds a variable's estimate, since it allows for rounding and ties.
min_relative_noise_variance <- 0.1

# `x` is in units of about its noise, and has imputed cells where `is_imputed`. The result still
# needs a `ridge`.
fit_record_covariance <- function(x, is_imputed, rank, control) {
  centres <- rowMeans(x)
  centred <- x - centres
  scales <- estimate_residual_scales(centred, is_imputed, rank, control)
  standardized <- centred / scales
  if (nrow(x) <= max_full_covariance_order) {
    transposed <- t(standardized)
    vectors <- eigen(core_multiply(transposed, transposed, TRUE, control), symmetric = TRUE)$vectors
  } else {
    count <- max(get_oversampled_rank(rank), max_full_covariance_order^2 %/% nrow(x))
    vectors <- core_compute_leading_vectors(as_cells(standardized), min(count, dim(x)), control)
  }
  variances <- colMeans(core_multiply(standardized, vectors, TRUE, control)^2)
  list(centres = centres, scales = scales, vectors = vectors, variances = variances, rank = rank)
}

# Each variable's noise, from these records alone: the fit's own has seen the held-out ones.
estimate_residual_scales <- function(centred, is_imputed, rank, control) {
  count <- min(rank, dim(centred) - 1)
  vectors <- if (count > 0) {
    core_compute_leading_vectors(as_cells(centred), count, control)
  } else {
    centred[, 0, drop = FALSE]
  }
  projections <- core_multiply(vectors, centred, TRUE, control)
  residuals <- centred - core_multiply(vectors, projections, FALSE, control)
  residuals[is_imputed] <- NA
  freedom_fractions <- (1 - rowSums(vectors^2)) * (1 - (count + 1) / ncol(centred))
  variances <- rowMeans(residuals^2, na.rm = TRUE) / pmax(freedom_fractions, 1e-6)
  sqrt(pmax(replace(variances, is.na(variances), 1), min_relative_noise_variance))
}

# What the likelihood of the complete records `x` depends on: their `count`, their sum of `squares`
# along each direction, and the `remainder`.
summarize_held_out_records <- function(covariance, x, control) {
  standardized <- (x - covariance$centres) / covariance$scales
  squares <- colSums(core_multiply(standardized, covariance$vectors, TRUE, control)^2)
  list(
    count = ncol(x),
    squares = c(squares, max(sum(standardized^2) - sum(squares), 0)),
    variances = c(covariance$variances, 0),
    multiplicities = c(rep(1, length(squares)), nrow(x) - length(squares))
  )
}

# The ridge with the highest likelihood of the held-out records' `summaries`.
choose_covariance_ridge <- function(summaries) {
  collect <- function(get) unlist(lapply(summaries, get))
  squares <- collect(function(summary) summary$squares)
  variances <- collect(function(summary) summary$variances)
  counts <- collect(function(summary) summary$count * summary$multiplicities)
  compute_deviance <- function(log_ridge) {
    totals <- variances + exp(log_ridge)
    sum(squares / totals + counts * log(totals))
  }
  # A smaller ridge would be lost in the rounding error of the largest variance.
  max(exp(stats::optimize(compute_deviance, log_ridge_range)$minimum), 1e-11 * max(variances))
}

# For the observed cells of each record: the `cell_counts`; each variable's signed `contributions`,
# which is its standardized residual given all other variables; and the `statistics`. These are the
# squared Mahalanobis distance per cell, the largest squared contribution, and the squared distance
# along the model's components.
measure_records <- function(covariance, x, control) {
  totals <- covariance$variances + covariance$ridge
  # The precision is (I - factor factor') / ridge.
  factor <- scale_columns(covariance$vectors, sqrt(covariance$variances / totals))
  standardized <- (x - covariance$centres) / covariance$scales
  missing_cells <- if (anyNA(x)) which(is.na(x))
  if (length(missing_cells) > 0) {
    standardized <- core_impute_conditional_means(standardized, factor, control)
  }
  projections <- core_multiply(factor, standardized, TRUE, control)
  gradients <- standardized - core_multiply(factor, projections, FALSE, control)
  gradients[missing_cells] <- 0
  cell_counts <- nrow(x) - tabulate((missing_cells - 1) %/% nrow(x) + 1, ncol(x))
  contributions <- gradients / sqrt(covariance$ridge * pmax(1 - rowSums(factor^2), 1e-14))
  components <- which(seq_along(totals) <= covariance$rank & covariance$variances > 0)
  statistics <- cbind(
    pmax(colSums(standardized * gradients), 0) / covariance$ridge / cell_counts,
    contributions[cbind(find_largest_rows(contributions), seq_len(ncol(x)))]^2,
    if (covariance$rank > 0) {
      colSums(projections[components, , drop = FALSE]^2 / covariance$variances[components])
    }
  )
  statistics[cell_counts == 0, ] <- NA
  contributions[missing_cells] <- NA
  list(cell_counts = cell_counts, contributions = contributions, statistics = statistics)
}

# For each column, the row of the largest magnitude.
find_largest_rows <- function(x) max.col(t(abs(replace_na_with_zero(x))), "first")
