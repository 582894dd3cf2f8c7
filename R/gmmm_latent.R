# The families whose link is the mean of a latent normal value: a lognormal value is its
# exponential, a censored value is its maximum with a detection limit, and an ordinal value says
# between which thresholds it lies.

# Stands for an infinite threshold: see `kUnbounded` in the core.
unbounded_threshold <- 1e30
# A longer scale is reduced to this many of its values, which bounds the cost of a prediction.
max_ordinal_point_count <- 128

is_continuous_family <- function(family) get_family_field(family, "loss") == "gaussian"

has_latent_families <- function(block) any(block$family %in% c("lognormal", "ordinal"))

# Takes the logarithm of the `values` whose `family`, one or one for each value, is lognormal.
apply_log_transform <- function(values, family) {
  is_lognormal <- family == "lognormal"
  if (all(is_lognormal)) {
    return(log(values))
  }
  if (any(is_lognormal)) {
    values[is_lognormal] <- log(values[is_lognormal])
  }
  values
}

invert_log_transform <- function(values, family) {
  is_lognormal <- family == "lognormal"
  replace(values, is_lognormal, exp(values[is_lognormal]))
}

# The smallest positive value of each level of dimension `position`, or 1 if there is none.
find_min_positive <- function(x, position, control) {
  values <- get_stored_values(x)
  x <- set_stored_values(x, replace(values, which(values <= 0), NA))
  if (is_sparse(x)) {
    x$absent <- "missing"
  }
  level_stats <- summarize_levels(x, control, position)
  ifelse(level_stats$observed > 0, level_stats$smallest, 1)
}

# A zero among continuous, non-negative values is one that was too small to measure, and must not
# rule out the logarithm. So the family is chosen as if it were the smallest positive value.
raise_continuous_zeros <- function(x, control) {
  level_stats <- summarize_levels(x, control)
  has_zeros <- !level_stats$whole & level_stats$smallest == 0
  if (!any(has_zeros) || is_mostly_zeros(level_stats)) {
    return(x)
  }
  x <- if (has_absent_zeros(x)) as_dense(x) else x
  floors <- ifelse(has_zeros, find_min_positive(x, length(dim(x)), control), -Inf)
  set_stored_values(x, pmax(get_stored_values(x), broadcast_to_cells(floors, x, length(dim(x)))))
}

# The data of `block` on the scale of its latent values, if those are continuous.
transform_continuous_values <- function(block, arg) {
  x <- block$x
  if (is.null(block[["detection_limit"]]) && !"lognormal" %in% block$family) {
    return(x)
  }
  if (has_absent_zeros(x)) {
    x <- as_dense(x, arg)
  }
  per_cell <- function(values) broadcast_to_cells(values, x, block$features)
  set_stored_values(x, transform_cell_values(get_stored_values(x), block, per_cell))
}

# `per_cell` expands a field of `block` from its features to the `values`.
transform_cell_values <- function(values, block, per_cell) {
  if (!is.null(block[["detection_limit"]])) {
    values <- pmax(
      values,
      per_cell(replace(block$detection_limit, is.na(block$detection_limit), -Inf))
    )
  }
  # Where the family was chosen, a value that has no logarithm stands for the smallest that has.
  if (!is.null(block[["min_positive"]])) {
    is_invalid <- which(values <= 0 & per_cell(block$family == "lognormal"))
    values[is_invalid] <- rep_len(per_cell(block$min_positive), length(values))[is_invalid]
  }
  apply_log_transform(values, per_cell(block$family))
}

# The detection limits on the scale of `transform_continuous_values()`, or NA.
get_latent_limits <- function(block) {
  count <- max(length(block$family), length(block$detection_limit))
  apply_log_transform(rep_len(block$detection_limit, count), block$family)
}

# Replaces the moments of censored features by those of the normal distribution that has their
# fraction of censored values and their mean. Where few values exceed the limit, the standard
# deviation is shrunk towards the other features'.
uncensor_level_stats <- function(level_stats, block, control) {
  if (is.null(block[["detection_limit"]])) {
    return(level_stats)
  }
  limits <- rep_len(get_latent_limits(block), length(level_stats$mean))
  is_censored <- get_stored_values(block$x) <= broadcast_to_cells(limits, block$x, block$features)
  censored_counts <- sum_by_level(block$x, is_censored + 0, block$features, control)
  exact_counts <- level_stats$observed - censored_counts
  fractions <- (censored_counts + 0.5) / (level_stats$observed + 1)
  quantiles <- stats::qnorm(fractions)
  has_censored <- censored_counts > 0
  excess <- (level_stats$centre - limits) / (stats::dnorm(quantiles) - quantiles * (1 - fractions))
  units <- ifelse(has_censored, excess, level_stats$unit)
  is_valid <- !is.na(limits) & exact_counts > 0 & units > 0
  if (!any(is_valid)) {
    return(level_stats)
  }
  units <- exp(shrink_to_mean(log(ifelse(is_valid, units, 1)), 1 / exact_counts, is_valid))
  level_stats$unit[has_censored] <- level_stats$sd[has_censored] <- units[has_censored]
  level_stats$centre[has_censored] <- (limits - quantiles * units)[has_censored]
  level_stats$majority_count[has_censored] <- 0
  level_stats
}

# Returns the `points` and the `thresholds` of each feature's scale, or of one for all features, or
# NULL. The thresholds are those of a standard normal latent value (Olsson's two-step estimate).
estimate_ordinal_scales <- function(block, is_undersampled) {
  if (!"ordinal" %in% block$family) {
    return(NULL)
  }
  x <- block$x
  has_own_scales <- has_families_by_level(block) ||
    block$has_feature_units && !is_undersampled && block$features == length(dim(x))
  stored_counts <- if (has_own_scales) count_stored_per_level(x) else length(get_stored_values(x))
  zero_counts <- has_absent_zeros(x) * (prod(dim(x)) / length(stored_counts) - stored_counts)
  tables <- core_tabulate_levels(
    get_stored_values(x),
    stored_counts,
    zero_counts,
    rep_len(block$family == "ordinal", length(stored_counts))
  )
  lapply(tables, function(table) {
    if (length(table) > 0) estimate_ordinal_scale(table[, 1], table[, 2])
  })
}

# `counts` are the frequencies of the ascending `points`.
estimate_ordinal_scale <- function(points, counts) {
  if (length(points) > max_ordinal_point_count) {
    values <- points
    points <- points[round(seq(1, length(points), length.out = max_ordinal_point_count))]
    counts <- c(rowsum(counts, encode_ordinal_values(values, points)))
  }
  list(points = points, thresholds = stats::qnorm(cumsum(counts)[-length(counts)] / sum(counts)))
}

# The zero-based index of the nearest of the `points`.
encode_ordinal_values <- function(values, points) {
  findInterval(values, points[-1] / 2 + points[-length(points)] / 2)
}

# Replaces the ordinal values of `x` by their indices on the scales of `block`.
encode_ordinal_cells <- function(x, block, arg) {
  scales <- block[["ordinal_scales"]]
  if (is.null(scales)) {
    return(x)
  }
  # An absent cell has the index 0.
  if (has_absent_zeros(x) && any(unlist(lapply(scales, `[[`, "points")) < 0)) {
    x <- as_dense(x, arg)
  }
  values <- get_stored_values(x)
  cells <- if (length(scales) == 1) list(seq_along(values)) else list_level_cells(x)
  for (level in which(lengths(scales) > 0)) {
    values[cells[[level]]] <- encode_ordinal_values(values[cells[[level]]], scales[[level]]$points)
  }
  set_stored_values(x, values)
}

get_ordinal_bounds <- function(scale) c(-unbounded_threshold, scale$thresholds, unbounded_threshold)

# The variance of the latent value within its category: the quantization variance of the `scale`.
compute_category_variance <- function(scale) {
  if (is.null(scale)) {
    return(0)
  }
  1 - compute_explained_variance(get_ordinal_bounds(scale))
}

# The variance of a standard normal value's mean between consecutive `bounds`.
compute_explained_variance <- function(bounds) {
  upper <- bounds[-1]
  lower <- bounds[-length(bounds)]
  sum((stats::dnorm(upper) - stats::dnorm(lower))^2 / (stats::pnorm(upper) - stats::pnorm(lower)))
}

# The `bounds` of the core's rules, for the block or for each feature, and NULL where there are
# none.
build_latent_bounds <- function(block) {
  bounds <- lapply(block[["ordinal_scales"]] %||% list(NULL), function(scale) {
    if (!is.null(scale)) get_ordinal_bounds(scale)
  })
  if (is.null(block[["detection_limit"]])) {
    return(bounds)
  }
  # By the same arithmetic as the cells, so that a value at the limit stays there.
  limits <- get_latent_limits(block) - block$shift
  limits <- if (length(block$scale) == 1) limits * (1 / block$scale) else limits / block$scale
  unname(Map(function(limit, bounds) if (is.na(limit)) bounds else limit, limits, bounds))
}

# The variance of the latent values at `levels`, in the core's units: their noise and the
# `link_variances`, which are in the units of the link.
compute_latent_variances <- function(block, levels, link_variances) {
  if (length(block$dispersion) == 0) {
    return(0)
  }
  fitted_variances <- 1 / block$dispersion[[block$features]]$scales
  # A feature that only other blocks have gets the average noise.
  noise_variances <- fitted_variances[levels]
  noise_variances[is.na(noise_variances)] <- replace_na_with_zero(mean(
    fitted_variances,
    na.rm = TRUE
  ))
  unit <- if (is_gaussian(block)) select_level_values(block$scale, levels) else 1
  noise_variances + link_variances / unit^2
}

# Converts the means of latent values, at `levels` of the features, to those in the data's units.
convert_latent_means <- function(means, block, levels, link_variances) {
  variances <- rep_len(compute_latent_variances(block, levels, link_variances), length(means))
  cells <- which(rep_len(select_level_values(block$family == "lognormal", levels), length(means)))
  log_variances <- variances[cells] * select_level_values(block$scale, levels[cells])^2
  means[cells] <- exp(pmin(means[cells] + log_variances / 2, 700))
  scales <- block[["ordinal_scales"]]
  groups <- group_cells_by_scale(scales, levels)
  for (index in which(lengths(scales) > 0)) {
    cells <- groups[[index]]
    means[cells] <- compute_ordinal_means(means[cells], sqrt(variances[cells]), scales[[index]])
  }
  means
}

group_cells_by_scale <- function(scales, levels) {
  if (length(scales) <= 1) {
    return(list(seq_along(levels)))
  }
  split(
    seq_along(levels),
    structure(as.integer(levels), levels = as.character(seq_along(scales)), class = "factor")
  )
}

compute_ordinal_means <- function(links, deviations, scale) {
  means <- scale$points[1] + 0 * links
  steps <- diff(scale$points)
  for (index in seq_along(steps)) {
    means <- means + steps[index] * stats::pnorm(links, scale$thresholds[index], deviations)
  }
  means
}

# For each of the `values`, at `levels` of the features: the latent value that is nearest to its
# mean, among those that it could have come from.
find_nearest_latent_values <- function(values, latent_means, block, levels) {
  per_cell <- function(field) select_level_values(field, levels)
  values <- transform_cell_values(values, block, per_cell)
  if (!is.null(block[["detection_limit"]])) {
    cells <- which(values <= per_cell(get_latent_limits(block)))
    values[cells] <- pmin(values[cells], latent_means[cells])
  }
  scales <- block[["ordinal_scales"]]
  groups <- group_cells_by_scale(scales, levels)
  for (index in which(lengths(scales) > 0)) {
    cells <- groups[[index]]
    bounds <- get_ordinal_bounds(scales[[index]])
    codes <- encode_ordinal_values(values[cells], scales[[index]]$points)
    values[cells] <- pmin(pmax(latent_means[cells], bounds[codes + 1]), bounds[codes + 2])
  }
  values
}

# A Kruskal model of the posterior variance of the components' part of the link. Only the samples'
# scores are taken to be correlated, and only in a matrix, where narrow blocks leave them uncertain.
build_link_variance_model <- function(fit, name) {
  block <- fit$blocks[[name]]
  # The penalized likelihood has no posterior.
  components <- if (is.null(fit$lambda)) which(fit$weights[name, ] != 0)
  select_columns <- function(matrices) {
    lapply(matrices[match(block$modes, names(fit$factors))], `[`, , components, drop = FALSE)
  }
  means <- select_columns(fit$factors)
  weights <- fit$weights[name, components]
  factors <- Map(
    means,
    select_columns(fit$standard_errors %||% fit$factors),
    f = function(means, errors) {
      cbind(means^2 + errors^2, means^2, 1)
    }
  )
  if (length(factors) == 2) {
    covariance <- fit$covariances[[block$modes[-block$features]]][
      components,
      components,
      drop = FALSE
    ]
    diag(covariance) <- 0
    loadings <- scale_columns(means[[block$features]], weights)
    factors[[block$features]][, 2 * length(weights) + 1] <- rowSums(
      loadings %*% covariance * loadings
    )
  }
  list(factors = factors, weights = c(weights^2, -weights^2, length(factors) == 2))
}
