# A block's mean is `shift + scale * inverse_link(z)`, with a shift and a scale for the block or for
# each of its features.

# A feature's centre and scale are estimated without shrinkage once it is observed this many times,
# or in half of the samples.
min_unshrunk_value_count <- 30

# Returns the `LevelSummary` of each level of dimension `position`: see `src/models/gmmm/levels.h`.
# `units = TRUE` also computes the robust `centre` and `unit`.
summarize_levels <- function(x, control, position = length(dim(x)), units = FALSE) {
  x <- move_mode_last(x, position)
  stored_counts <- count_stored_per_level(x)
  implicit_zero_counts <- has_absent_zeros(x) *
    (prod(dim(x)) / length(stored_counts) - stored_counts)
  table <- core_summarize_levels(
    get_stored_values(x), stored_counts, implicit_zero_counts, units, control
  )
  names <- c(
    "observed", "smallest", "largest", "whole", "zeros", "majority_count", "step", "mean", "sd",
    "centre", "unit"
  )
  level_stats <- stats::setNames(lapply(seq_along(names), function(column) table[, column]), names)
  replace(level_stats, "whole", list(level_stats$whole == 1))
}

is_mostly_zeros <- function(level_stats) sum(level_stats$zeros) > sum(level_stats$observed) / 2

# Whether the link of every cell is the mean of its value or of its logarithm. Loadings that other
# blocks share cannot carry the units of several families.
is_gaussian <- function(block) {
  all(block$family %in% c("gaussian", "lognormal")) &&
    (length(block$family) == 1 || block$has_unshared_features)
}

# `level_stats` summarizes the features. Returns the `shift` and the `scale`, and also the magnitude
# of a `effect_scale` effect on the link, the variance floors and the indices of the constant
# features.
estimate_block_transform <- function(block, level_stats, variational) {
  gaussian_mask <- is_continuous_family(block$family)
  transform <- if (is_gaussian(block) && !block$has_feature_units) {
    estimate_common_transform(block, level_stats, variational)
  } else if (any(gaussian_mask) && variational) {
    units <- estimate_feature_units(
      level_stats,
      gaussian_mask,
      block$offsets,
      compute_excess_sampling_variance(level_stats, block)
    )
    gaussian_mask <- rep_len(gaussian_mask, length(units$unit))
    list(
      shift = ifelse(gaussian_mask, units$centre, block$lowest),
      scale = ifelse(gaussian_mask, units$unit, block$step),
      effect_scale = 1
    )
  } else {
    count <- max(length(block$lowest), length(block$step))
    list(shift = rep_len(block$lowest, count), scale = rep_len(block$step, count), effect_scale = 1)
  }
  transform$constants <- which(
    variational & block$offsets & are_constant_features(block, level_stats)
  )
  transform$constant_values <- invert_log_transform(level_stats$mean, block$family)[
    transform$constants
  ]
  transform$max_count_mean <- if (variational) {
    compute_max_count_mean(block, level_stats)
  } else {
    .Machine$double.xmax
  }
  transform$cell_deviances <- compute_cell_deviances(block, level_stats)
  is_undersampled <- compute_excess_sampling_variance(level_stats, block) > 0
  transform$is_undersampled <- isTRUE(mean(is_undersampled[level_stats$observed > 0]) > 0.25)
  transform$ordinal_scales <- estimate_ordinal_scales(block, transform$is_undersampled)
  transform$min_variances <- compute_min_variances(block, level_stats, transform)
  transform$sample_effects <- has_sample_effects(block, transform$is_undersampled)
  transform
}

# The likelihood of overdispersed counts barely penalizes a mean that is far too high, and the log
# link amplifies extrapolation errors. So means are capped at twice the largest count.
compute_max_count_mean <- function(block, level_stats) {
  2 * max(level_stats$largest[get_family_field(block$family, "counts")], 1)
}

# Returns each feature's relative sampling variance, 1 / n, in excess of that of a feature with
# `min_unshrunk_value_count` observations, or with half of the samples if that is fewer.
compute_excess_sampling_variance <- function(level_stats, block) {
  sample_count <- prod(dim(block$x)) / length(level_stats$observed)
  pmax(1 / level_stats$observed - 1 / min(min_unshrunk_value_count, sample_count / 2), 0)
}

# Returns the expected deviance of one cell of each feature, which is 1 except for binomial features
# with an estimated dispersion.
compute_cell_deviances <- function(block, level_stats) {
  has_trials <- get_dispersion_kinds(block$family, block$size) == "precision" &
    get_family_field(block$family, "loss") == "binomial"
  if (!any(has_trials)) {
    return(1)
  }
  size <- rep_len(ifelse(has_trials, block$size, 1), length(level_stats$mean))
  mean_successes <- (level_stats$mean - block$lowest) / block$step
  probability <- (level_stats$observed * mean_successes + 0.5) / (level_stats$observed * size + 1)
  deviances <- compute_expected_deviance(pmin(pmax(probability, 0), 1), size)
  ifelse(rep_len(has_trials, length(size)), deviances, 1)
}

estimate_common_transform <- function(block, level_stats, variational) {
  weights <- level_stats$observed / sum(level_stats$observed)
  mean <- sum(weights * level_stats$mean)
  magnitudes <- if (block$offsets) level_stats$sd else c(level_stats$sd, level_stats$mean)
  unit <- c(compute_column_norms(cbind(sqrt(weights) * magnitudes)), abs(mean), 1)
  unit <- unit[unit > 1e-13 * abs(mean)][1]
  list(
    shift = if (block$offsets && !has_absent_zeros(block$x)) mean else 0,
    scale = if (variational) unit else 1,
    effect_scale = if (variational) 1 else unit
  )
}

# Estimates each feature's `centre` and `unit`. Features with positive sampling `variances` are
# shrunk towards the others by empirical Bayes. The rest are not shrunk, so the fit is invariant to
# their units.
estimate_feature_units <- function(level_stats, is_selected, centred, variances) {
  unit <- if (centred) {
    level_stats$unit
  } else {
    compute_hypotenuse(level_stats$unit, level_stats$centre)
  }
  is_observed <- is_selected & level_stats$observed > 0
  is_varying <- is_observed & unit > 1e-14 * abs(level_stats$centre)
  fallback <- replace(abs(level_stats$centre), level_stats$centre == 0, 1)
  if (any(is_varying)) {
    log_units <- log(ifelse(is_varying, unit, 1))
    # The log standard deviation of a small sample is biased, and its variance exceeds `variances`.
    shrunk <- shrink_to_mean(
      log_units + 1.5 * variances,
      ifelse(is_varying, variances, Inf),
      is_varying
    )
    unit <- ifelse(is_varying & variances == 0, unit, exp(shrunk))
  } else {
    unit <- fallback
  }
  max_unit <- max(unit[is_observed], 1e-300)
  centre <- max_unit *
    shrink_to_mean(level_stats$centre / max_unit, variances * (unit / max_unit)^2, is_observed)
  centre <- ifelse(is_observed & variances == 0, level_stats$centre, centre)
  list(centre = centred * centre, unit = unit)
}

compute_hypotenuse <- function(a, b) Mod(complex(real = a, imaginary = b))

# Empirical Bayes shrinkage of `estimates`, with sampling `variances`, towards the mean of those
# where `is_valid` is TRUE. The others are replaced by that mean.
shrink_to_mean <- function(estimates, variances, is_valid) {
  centre <- mean(c(estimates[is_valid], if (!any(is_valid)) 0))
  excess_squares <- sum((estimates[is_valid] - centre)^2 - variances[is_valid])
  prior_variance <- max(excess_squares / max(sum(is_valid), 1), 1e-300)
  shrunk <- centre + (estimates - centre) * prior_variance / (prior_variance + variances)
  ifelse(is_valid, shrunk, centre)
}

# A well-observed constant feature carries no information on the components, and would bias the
# block's noise estimate downwards. It is excluded from the fit, and predicted as its constant.
are_constant_features <- function(block, level_stats) {
  sample_count <- prod(dim(block$x)) / length(level_stats$mean)
  min_observed <- max(sample_count / 2, if (block$has_feature_units) 2 else 10)
  level_stats$sd <= 1e-14 * abs(level_stats$mean) & level_stats$observed >= min_observed &
    block$family != "categorical"
}

# Returns the floor of each feature's noise variance, which is at least the quantization variance. A
# feature that nearly always has one value would otherwise get zero noise, with its other values
# fitted as outliers or by extra components. So as that value's frequency rises from 80% to 100%,
# the floor rises from 0 to half of the feature's variance.
compute_min_variances <- function(block, level_stats, transform) {
  gaussian_mask <- is_continuous_family(block$family)
  rescale <- function(magnitude) pmin(magnitude / transform$scale, 1e100)
  magnitude <- rescale(compute_hypotenuse(level_stats$centre - transform$shift, level_stats$unit))
  majority_fraction <- (level_stats$majority_count - 1) / pmax(level_stats$observed - 1, 1)
  tie_weight <- pmax(majority_fraction - 0.8, 0) / 0.2
  tie_floor <- pmax(rescale(level_stats$step)^2 / 12, tie_weight * rescale(level_stats$unit)^2 / 2)
  family_floor <- apply_family_function(
    "min_variance",
    block$family,
    rep_len(block$size, length(magnitude))
  )
  category_floor <- vapply(
    transform[["ordinal_scales"]] %||% list(NULL),
    compute_category_variance,
    1
  )
  family_floor * transform$effect_scale^2 + category_floor / 2 +
    gaussian_mask * (1e-12 * max(magnitude[gaussian_mask], 0)^2 + tie_floor)
}

# A fitted Gaussian block stores its link in the data's units. Its weights include this common unit,
# and its feature loadings the units relative to it.
compute_common_unit <- function(block, scale, active_levels = TRUE) {
  if (is_gaussian(block)) compute_root_mean_square(select_level_values(scale, active_levels)) else 1
}

compute_root_mean_square <- function(values) {
  compute_column_norms(cbind(values)) / sqrt(length(values))
}

# Returns the factor that converts each row of the feature loadings from the core's units to the
# fit's.
compute_relative_units <- function(block, row_count) {
  if (!is_gaussian(block) || length(block$scale) == 1) {
    return(1)
  }
  replace(rep(1, row_count), block$rows[[block$features]], block$scale / block$unit)
}

# Shifts and scales `x` for the core. A scalar `block$scale` is not applied here: the core applies
# it as it reads the cells.
standardize_block_values <- function(x, block) {
  shift <- if (has_absent_zeros(x)) 0 else block$shift
  if (all(shift == 0) && length(block$scale) == 1) {
    return(x)
  }
  values <- get_stored_values(x) - broadcast_to_cells(shift, x, block$features)
  if (length(block$scale) > 1) {
    values <- values / broadcast_to_cells(block$scale, x, block$features)
  }
  if (is_sparse(x)) set_stored_values(x, values) else values
}
