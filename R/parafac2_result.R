# Converts the core's PARAFAC2 result to the fields of a fit.

build_parafac2_fields <- function(result, problem, slices, settings) {
  model <- normalize_parafac2(result, settings)
  rank <- settings$rank
  scores <- matrix(NA_real_, length(slices), rank)
  scores[problem$slice_indices, ] <- model$scores
  model$columns[problem$is_empty_column & !settings$smooth[2], ] <- NA
  list(
    weights = model$weights / problem$scale * (problem$norm > 0),
    factors = list(model$columns, scores),
    profiles = expand_profiles(model$profiles, problem, slices, rank),
    cross_product = model$cross_product,
    rank = rank,
    error = if (problem$norm > 0) compute_parafac2_error(result, problem, settings) else 0,
    degenerate = length(result$diverging) > 0,
    diverging = sort(match(result$diverging, model$order)),
    observed = problem$observed
  )
}

# Expands `core_profiles` to the rows of `slices`. Rows without data are NA.
expand_profiles <- function(core_profiles, problem, slices, rank) {
  profiles <- lapply(slices, function(slice) {
    matrix(NA_real_, nrow(slice), rank, dimnames = drop_empty_dimnames(list(rownames(slice), NULL)))
  })
  for (index in seq_along(problem$slice_indices)) {
    rows <- problem$rows[[index]]
    core_rows <- match(rows$observed, rows$modelled)
    profiles[[problem$slice_indices[index]]][rows$observed, ] <- core_profiles[[index]][core_rows, ]
  }
  profiles
}

# The objective is the squared error, unless it includes a penalty or comes from ADMM.
compute_parafac2_error <- function(result, problem, settings) {
  if (!any(problem$ridge_per_loss > 0, settings$smooth, settings$nonneg[1], settings$unimodal[1])) {
    return(sqrt(result$trace[length(result$trace)]))
  }
  sqrt(sum(vapply(seq_along(problem$values), FUN.VALUE = 1, function(slice) {
    profile <- scale_columns(result$profiles[[slice]], result$factors[[3]][slice, ])
    model <- tcrossprod(profile, result$factors[[1]])
    sum((problem$values[[slice]] * problem$scale - model)^2, na.rm = TRUE)
  })))
}

# Unit columns and descending weights. Where no constraint fixes the signs, each column's largest
# entry is positive, and so is the sum of each component's and each slice's scores.
normalize_parafac2 <- function(result, settings) {
  has_fixed_sign <- (settings$nonneg | settings$unimodal)[parafac2_mode_order]
  factors <- result$factors
  profiles <- result$profiles
  compute_mean_gram <- function(profiles) {
    Reduce(`+`, lapply(profiles, crossprod)) / length(profiles)
  }
  norms <- sqrt(diag(compute_mean_gram(profiles)))
  # A diagonal proxy for the profiles records their permutation and signs under normalization.
  factors[[2]] <- diag(norms, length(norms))
  slice_signs <- rep(1, length(profiles))
  if (!any(has_fixed_sign[2:3])) {
    leading_scores <- factors[[3]][, which.max(Reduce(`*`, lapply(factors, compute_column_norms)))]
    slice_signs <- ifelse(
      factors[[3]] %*% sign(crossprod(factors[[3]], leading_scores)) < 0,
      -1,
      1
    )[, 1]
  }
  factors[[3]] <- factors[[3]] * slice_signs
  model <- normalize_kruskal(factors[parafac2_mode_order], has_fixed_sign[parafac2_mode_order])
  scales <- diag(model$factors[[1]][model$order, , drop = FALSE])
  scales <- ifelse(norms > 0, 1 / norms, 0)[model$order] * sign(scales)
  profiles <- Map(profiles, slice_signs, f = function(profile, slice_sign) {
    scale_columns(profile[, model$order, drop = FALSE], slice_sign * scales)
  })
  list(
    weights = model$weights,
    order = model$order,
    columns = model$factors[[2]],
    scores = model$factors[[3]],
    cross_product = compute_mean_gram(profiles),
    profiles = profiles
  )
}
