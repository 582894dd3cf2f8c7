# Pooling of an incomplete block: missing cells are treated as evenly distributed, so that
# all rows share one Gram matrix, as in a complete block, and need no separate covariances.

# The error of pooling is about the odds that a cell is missing, divided by the observed cells per
# row. Up to this value, held-out errors on real data were within 1% of the exact fit's.
max_pooling_error <- 0.005
# Rows with up to this many cells are solved exactly at little extra cost.
short_row_cell_count <- 20

is_poolable <- function(dimensions, observed_count) {
  density <- observed_count / prod(dimensions)
  cells_per_row <- density * (prod(dimensions) / max(dimensions) - short_row_cell_count)
  density > max_sparse_fraction && (1 - density) / density <= max_pooling_error * cells_per_row
}

# Ratings. Below this many cells, an exact fit takes only seconds. Most cells must be in rows
# that are much longer than a usual rank.
min_pooled_sparse_cell_count <- 3e5
min_pooled_sparse_row_length <- 50

is_sparse_poolable <- function(x, noise, control) {
  has_long_rows <- function(counts) {
    sum(counts[counts >= min_pooled_sparse_row_length]) > sum(counts) / 2
  }
  is_sparse(x) &&
    x$absent == "missing" &&
    length(x$values) >= min_pooled_sparse_cell_count &&
    (all(noise$rules$loss %in% c("gaussian", "robust", "censored", "ordinal")) ||
      has_several_trials(noise$rules)) &&
    all(vapply(count_observed_per_level(x, control), has_long_rows, NA))
}

has_several_trials <- function(rules) identical(rules$loss, "binomial") && rules$size > 1

# A level is ragged, and gets an exact Gram matrix, if more than this fraction of its cells is
# missing, or if a binomial test rejects uniform missingness at the significance level below.
# Clustered missing cells can hide most of a component.
max_pooled_missing_fraction <- 0.3
ragged_significance_level <- 1e-4

# Returns, for each dimension: `coverage`, each level's factor in the rank-1 model of the
# probability that a cell is observed, times its curvature; the indices of the `high_missing_levels`
# levels; and their `cells`. A sparse block has no such levels.
summarize_missingness <- function(x, scale, noise, control) {
  counts <- count_observed_per_level(x, control)
  density <- sum(counts[[1]]) / prod(dim(x))
  curvatures <- estimate_curvatures(x, scale, noise, counts, control)
  lapply(seq_along(counts), function(mode) {
    observed_counts <- counts[[mode]]
    cells_per_level <- prod(dim(x)[-mode])
    critical_count <- stats::qbinom(
      ragged_significance_level,
      cells_per_level,
      1 - density,
      lower.tail = FALSE
    )
    max_missing_count <- min(max_pooled_missing_fraction * cells_per_level, critical_count)
    ragged <- which(cells_per_level - observed_counts > max_missing_count & !is_sparse(x))
    list(
      coverage = observed_counts /
        mean(observed_counts) *
        density^(1 / length(counts)) *
        curvatures[[mode]],
      high_missing_levels = ragged,
      cells = if (length(ragged) > 0) as_cells(take_levels(x, mode, ragged))
    )
  })
}

# For each mode, its factor in the rank-1 model of the cells' curvatures, relative to Gaussian ones.
# An ordinal value says less than its latent value would.
estimate_curvatures <- function(x, scale, noise, counts, control) {
  rules <- noise$rules
  if (has_several_trials(rules)) {
    return(estimate_binomial_curvatures(x, scale, rules$size, counts, control))
  }
  is_ordinal <- rules$loss == "ordinal"
  curvatures <- rep(1, length(is_ordinal))
  curvatures[is_ordinal] <- vapply(rules$bounds[is_ordinal], compute_explained_variance, 1)
  replace(as.list(rep(1, length(counts))), noise$features, list(curvatures))
}

# A level's mean is shrunk to the block's by this many cells.
curvature_prior_cell_count <- 10

# x (size - x) / (size - 1) is unbiased for size p (1 - p).
estimate_binomial_curvatures <- function(x, scale, size, counts, control) {
  curvatures <- x$values * scale * (size - x$values * scale) / (size - 1)
  mean <- max(mean(curvatures), 1e-3)
  lapply(seq_along(counts), function(mode) {
    sums <- sum_by_level(x, curvatures, mode, control) / mean + curvature_prior_cell_count
    sums / (counts[[mode]] + curvature_prior_cell_count) * mean^(1 / length(counts))
  })
}
