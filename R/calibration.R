# P-values of records and slices, for every model. A statistic is compared with those of training
# records that were held out of the fit, in contiguous folds.
#
# Its null distribution is a generalized gamma, which ranges from the chi-squared through the
# lognormal to a power law. The tail probability is averaged over the posterior of that shape, and
# allows for the estimated location and scale as Student's t does.

calibration_options <- list(
  # The shapes, in Prentice's parameterization: sqrt(2) has one degree of freedom, and -1 is the
  # Frechet distribution.
  shapes = c(-1, -0.75, -0.5, -0.25, 0.05, 0.25, 0.5, 0.75, 1, sqrt(2)),
  # A forward search keeps outliers out of the null distribution. It starts from this fraction of
  # the values, and has this false discovery rate.
  initial_fraction = 0.6,
  false_discovery_rate = 0.01,
  # The standardized logarithms at which tail probabilities are tabulated.
  grid = sinh(seq(-3, 8, 0.1)),
  # The calibrations of this many fits are kept for later calls.
  cache_size = 4
)

check_level <- function(level) {
  if (!is_finite_numeric(level, 1) || level <= 0 || level >= 1) {
    abort_argument("level", "a number between 0 and 1", level)
  }
  as.double(level)
}

# `statistics` has a row for each held-out record, and a column for each kind, which is larger for
# an outlier. `cell_counts` are the degrees of freedom of the first column's sums of squares, and
# `weights` the kinds' relative fractions of the level.
fit_calibration <- function(statistics, cell_counts, weights = rep(1, ncol(statistics))) {
  is_valid <- !is.na(statistics[, 1])
  # The floor keeps exact zeros finite.
  floors <- apply(statistics[is_valid, , drop = FALSE], 2, stats::median) * 1e-8 + 1e-300
  logs <- take_floored_logs(statistics[is_valid, , drop = FALSE], floors)
  counts <- pmax(cell_counts[is_valid], 1)
  sampling <- list(
    centre = stats::median(logs[, 1]),
    count = stats::median(counts),
    variance = max(stats::mad(logs[, 1])^2 - stats::median(trigamma(counts / 2)), 0)
  )
  logs[, 1] <- adjust_for_cell_counts(logs[, 1], counts, sampling)
  nulls <- lapply(seq_len(ncol(logs)), function(column) fit_null(logs[, column]))
  list(floors = floors, sampling = sampling, nulls = nulls, fractions = weights / sum(weights))
}

# By Sidak's correction of the smallest p-value among the kinds of statistics, each of which gets a
# fraction of the level. `role` is "fitted" or "new".
compute_p_values <- function(calibration, statistics, cell_counts, role) {
  logs <- take_floored_logs(statistics, calibration$floors)
  logs[, 1] <- adjust_for_cell_counts(logs[, 1], pmax(cell_counts, 1), calibration$sampling)
  exponents <- lapply(seq_len(ncol(logs)), function(column) {
    tails <- evaluate_tail(calibration$nulls[[column]], logs[, column], role)
    log1p(-tails) / calibration$fractions[column]
  })
  -expm1(do.call(pmax, exponents))
}

take_floored_logs <- function(statistics, floors) {
  log(pmin(pmax(statistics, rep(floors, each = nrow(statistics))), .Machine$double.xmax))
}

# Gives the logarithm of a mean square over `counts` cells the mean and the variance that it would
# have over a typical count. `sampling$variance` is the part that does not depend on the count.
adjust_for_cell_counts <- function(logs, counts, sampling) {
  compute_bias <- function(count) digamma(count / 2) - log(count / 2)
  compute_variance <- function(count) sampling$variance + trigamma(count / 2)
  deviations <- logs - sampling$centre - compute_bias(counts) + compute_bias(sampling$count)
  sampling$centre + deviations * sqrt(compute_variance(sampling$count) / compute_variance(counts))
}

# For standardized `logs`, the logarithm of the gamma variable with this `shape`, and its `order`.
as_log_gamma <- function(logs, shape) {
  order <- shape^-2
  list(order = order, logs = digamma(order) + sign(shape) * sqrt(trigamma(order)) * logs)
}

# The predictive tail probabilities after `count` values, with a column for each shape.
tabulate_tails <- function(count) {
  grid <- calibration_options$grid
  vapply(calibration_options$shapes, FUN.VALUE = grid, function(shape) {
    gamma <- as_log_gamma(grid, shape)
    log_tails <- stats::pgamma(exp(gamma$logs), gamma$order, lower.tail = shape < 0, log.p = TRUE)
    compute_predictive_tails(stats::qnorm(log_tails, log.p = TRUE), count)
  })
}

# `logs` are in their order of time. Their autocorrelation makes the null distribution less certain
# for `new` records than for these `fitted` ones, which share its run.
fit_null <- function(logs) {
  logs <- logs[logs >= compute_lower_bound(logs)]
  logs <- logs[find_regular_values(logs)]
  null <- estimate_moments(logs)
  likelihoods <- vapply(calibration_options$shapes, FUN.VALUE = 1, function(shape) {
    gamma <- as_log_gamma((logs - null$centre) / null$scale, shape)
    sum(gamma$order * gamma$logs - exp(gamma$logs)) +
      length(logs) * (log(trigamma(gamma$order)) / 2 - lgamma(gamma$order))
  })
  null$log_tails <- lapply(c(fitted = 1, new = estimate_design_effect(logs)), function(effect) {
    weights <- exp((likelihoods - max(likelihoods)) / effect)
    probabilities <- drop(tabulate_tails(length(logs) / effect) %*% weights) / sum(weights)
    log(pmin(pmax(probabilities, 1e-300), 1))
  })
  null
}

# Values far below the rest, as of blank samples, would inflate the scale and hide every outlier.
# Under the shape with the longest lower tail, one sample in five has a value below this bound.
compute_lower_bound <- function(logs) {
  probabilities <- c(1 / (4 * length(logs) + 1), 0.25, 0.5, 0.75)
  quantiles <- log(stats::qgamma(probabilities, max(calibration_options$shapes)^-2))
  scale <- stats::IQR(logs) / (quantiles[4] - quantiles[2])
  stats::median(logs) + scale * (quantiles[1] - quantiles[3])
}

# Ties, as from exact fits, must not give a scale of 0.
estimate_moments <- function(values) {
  list(centre = mean(values), scale = max(stats::sd(values), 1e-3, na.rm = TRUE))
}

# The factor by which autocorrelation raises the variance of a mean, from the means of batches.
estimate_design_effect <- function(values) {
  size <- floor(sqrt(length(values)))
  batches <- matrix(utils::head(values, length(values) %/% size * size), size)
  max(size * stats::var(colMeans(batches)) / stats::var(values), 1, na.rm = TRUE)
}

# The search takes the admitted values for the lower part of a sample whose logarithms or cube roots
# are normal, whichever is more likely. A power law would admit any outlier.
find_regular_values <- function(logs) {
  is_regular <- logs <= stats::quantile(logs, calibration_options$initial_fraction, type = 1)
  while (!all(is_regular)) {
    # With this centre, both transforms have the same Jacobian.
    roots <- 3 * exp(pmin(logs - mean(logs[is_regular]), 700) / 3)
    is_chi_squared <- isTRUE(stats::sd(roots[is_regular]) < stats::sd(logs[is_regular]))
    values <- if (is_chi_squared) roots else logs
    moments <- estimate_moments(values[is_regular])
    quantile <- stats::qnorm(mean(is_regular))
    shift <- stats::dnorm(quantile) / mean(is_regular)
    scores <- (values - moments$centre) /
      moments$scale *
      sqrt(1 - shift * (quantile + shift)) -
      shift
    is_admitted <- !flag_discoveries(compute_predictive_tails(-scores, sum(is_regular)))
    if (!any(is_admitted & !is_regular)) {
      break
    }
    is_regular <- is_regular | is_admitted
  }
  is_regular
}

# The lower tail at normal `quantiles`, if their mean and scale were estimated from `count` values.
compute_predictive_tails <- function(quantiles, count) {
  stats::pt(quantiles / sqrt(1 + 1 / count), max(count - 1, 1))
}

# By Benjamini and Hochberg's procedure, under which a group is easier to detect than one outlier.
flag_discoveries <- function(p_values) {
  (stats::p.adjust(p_values, "BH") < calibration_options$false_discovery_rate) %in% TRUE
}

evaluate_tail <- function(null, logs, role) {
  standardized <- (logs - null$centre) / null$scale
  exp(stats::approx(calibration_options$grid, null$log_tails[[role]], standardized, rule = 2)$y)
}

calibration_cache <- new.env(parent = emptyenv())

# Returns `calibration`, which is evaluated only if that of `key` is not in the cache. `key` must
# hold all that it depends on.
get_cached_calibration <- function(key, calibration) {
  hash <- rlang::hash(key)
  entries <- calibration_cache$entries
  entry <- stats::setNames(list(entries[[hash]] %||% calibration), hash)
  calibration_cache$entries <- utils::head(
    c(entry, entries[names(entries) != hash]),
    calibration_options$cache_size
  )
  entry[[1]]
}
