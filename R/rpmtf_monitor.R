# RPMTF's part in the calibration of alarms (`calibration.R`). A *monitor* has a covariance of the
# records from each fold (`record_covariance.R`), and the null distribution of their statistics.

monitor_options <- list(
  # The reference sample has this many cells, within this range of record counts.
  reference_cell_count = 2e6,
  reference_count_range = c(100, 2000),
  # A flagged cell this many noise scales from the model is gross. The others may be the noise's own
  # tail.
  gross_residual = 10,
  # The records of a group mask each other, so groups are first sought by robust distances, at this
  # level.
  group_level = 0.001,
  # The fractions of the level for the statistics of `measure_records()`. The last is part of the
  # first, so it needs only enough for a gross deviation in a wide table.
  statistic_weights = c(0.475, 0.475, 0.05)
)

has_reference_records <- function(fit) !is.null(fit[["data"]]) || !is.null(fit[["stream"]])

get_monitor <- function(fit, mixture, arg, control) {
  key <- if (is.null(fit[["stream"]])) {
    mixture
  } else {
    list(mixture[c("variables", "centres", "scales")], fit$stream$reference$record_losses)
  }
  get_cached_calibration(key, {
    records <- get_reference_records(fit, mixture, arg, control)
    fit_monitor(specify_reference(records, mixture, control), control)
  })
}

# The records of `x` as columns, in units of the noise of `mixture`, without the variables that
# it has never seen. A value without a logarithm is below every other.
standardize_records <- function(transformed, mode, mixture) {
  x <- transformed$x
  x[transformed$nonpositive] <- log(.Machine$double.xmin)
  x <- orient_matrix(matrix(x, get_frame_matrix_dim(dim(x))[1]), 3 - mode)
  x <- (x - mixture$centres) / (mixture$scales / sqrt(mixture$precisions))
  if (max(x, -min(x, 0, na.rm = TRUE), na.rm = TRUE) > 1e100) {
    x <- pmin(pmax(x, -1e100), 1e100)
  }
  if (all(mixture$variables$observed > 0)) x else x[mixture$variables$observed > 0, , drop = FALSE]
}

get_fitted_records <- function(fit, arg) {
  apply_transform(get_rpmtf_data(fit, arg), fit[["transform"]], get_record_mode(fit))
}

# The `transformed` records that the null distributions come from, their `mode`, and their posterior
# and flags as `fitted`.
get_reference_records <- function(fit, mixture, arg, control) {
  stream <- fit[["stream"]]
  if (is.null(stream)) {
    transformed <- get_fitted_records(fit, arg)
    return(list(transformed = transformed, mode = get_record_mode(fit), fitted = mixture))
  }
  x <- do.call(cbind, stream$reference[["values"]] %||% stream$records)
  fitted <- core_fit_new_slices(as_frame_cells(x), mixture, 2, "records", control)
  list(transformed = list(x = x), mode = 2, fitted = fitted)
}

# Evenly spaced indices of the records that have `observed_counts` above 0.
sample_reference_indices <- function(observed_counts, variable_count) {
  range <- monitor_options$reference_count_range
  count <- min(max(monitor_options$reference_cell_count / variable_count, range[1]), range[2])
  indices <- which(observed_counts > 0)
  indices[unique(round(seq(1, length(indices), length.out = ceiling(count))))]
}

# A specification (`resampling.R`) of some of the `records`, with their `indices`. `x` has them with
# flagged and missing cells imputed, and `observed` as the null distributions see them.
specify_reference <- function(records, mixture, control) {
  fitted <- records$fitted
  mode <- records$mode
  is_seen <- mixture$variables$observed > 0
  indices <- sample_reference_indices(fitted$records$observed, sum(is_seen))
  observed <- standardize_records(records$transformed, mode, mixture)[, indices, drop = FALSE]
  loadings <- (mixture$variables$means * sqrt(mixture$precisions))[is_seen, , drop = FALSE]
  means <- core_multiply(loadings, t(fitted$records$means[indices, , drop = FALSE]), FALSE, control)
  dimensions <- get_frame_matrix_dim(dim(records$transformed$x))
  positions <- core_compute_positions(fitted$outliers, dimensions)
  flagged <- match(positions[, 3 - mode], which(is_seen)) +
    sum(is_seen) * (match(positions[, mode], indices) - 1)
  flagged <- flagged[!is.na(flagged)]
  is_imputed <- replace(is.na(observed), flagged, TRUE)
  x <- replace(observed, is_imputed, means[is_imputed])
  rank <- count_mixture_components(mixture)
  list(
    model = "rpmtf",
    x = x,
    is_imputed = is_imputed,
    observed = mask_gross_cells(observed, means, flagged),
    indices = indices,
    samples = seq_along(indices),
    is_suspect = flag_record_groups(x, rank, control),
    rank = rank
  )
}

# Masks the gross `flagged` cells, if they are in too many records for the forward search.
mask_gross_cells <- function(x, means, flagged) {
  cells <- flagged[abs(x[flagged] - means[flagged]) > monitor_options$gross_residual]
  clean_fraction <- 1 - length(unique((cells - 1) %/% nrow(x))) / ncol(x)
  if (clean_fraction < calibration_options$initial_fraction) replace(x, cells, NA) else x
}

# The records whose leading 1, 2, 4 or more principal components are far from the concentrated
# ones'. There are more than `rank`, since a group need not have got a component of the fit.
flag_record_groups <- function(x, rank, control) {
  centred <- x - rowMeans(x)
  max_count <- min(get_oversampled_rank(rank), nrow(x), ncol(x) %/% 4)
  is_flagged <- logical(ncol(x))
  if (max_count == 0) {
    return(is_flagged)
  }
  vectors <- core_compute_leading_vectors(as_cells(centred), max_count, control)
  scores <- core_multiply(centred, vectors, TRUE, control)
  for (count in unique(pmin(2^(0:ceiling(log2(max_count))), max_count))) {
    leading <- scores[, seq_len(count), drop = FALSE]
    distances <- compute_robust_distances(
      leading,
      leading,
      diag(min_relative_noise_variance, count),
      control
    )
    limit <- stats::qchisq(monitor_options$group_level, count, lower.tail = FALSE)
    # The regular records must remain the majority.
    if (mean(is_flagged | distances > limit) < 1 - calibration_options$initial_fraction) {
      is_flagged <- is_flagged | distances > limit
    }
  }
  is_flagged
}

# The suspects are left out of every fit.
take_reference_records <- function(specification, indices) {
  regular <- indices[!specification$is_suspect[indices]]
  columns <- if (length(regular) > 0) regular else indices
  for (field in c("x", "is_imputed")) {
    specification[[field]] <- specification[[field]][, columns, drop = FALSE]
  }
  specification
}

fit_fold_covariance <- function(partition, fold, control) {
  training <- partition$training
  covariance <- fit_record_covariance(training$x, training$is_imputed, training$rank, control)
  list(
    covariance = covariance,
    summary = summarize_held_out_records(covariance, partition$held_out$x, control)
  )
}

# Fits once without the suspects of `reference`, and again if the outliers turn out to be others.
fit_monitor <- function(reference, control) {
  monitor <- calibrate_reference(reference, control)
  is_outlying <- flag_discoveries(monitor$p_values)
  if (any(is_outlying != reference$is_suspect)) {
    reference$is_suspect <- is_outlying
    monitor <- calibrate_reference(reference, control)
  }
  all <- take_reference_records(reference, reference$samples)
  covariance <- fit_record_covariance(all$x, all$is_imputed, all$rank, control)
  c(monitor, list(covariance = c(covariance, monitor$covariances[[1]]["ridge"])))
}

calibrate_reference <- function(reference, control) {
  folds <- create_sample_folds(reference$samples)
  fits <- run_cross_fitting(reference, folds, fit_fold_covariance, control = control)
  ridge <- choose_covariance_ridge(lapply(fits, `[[`, "summary"))
  covariances <- lapply(fits, function(fit) c(fit$covariance, ridge = ridge))
  columns <- lapply(folds, `[[`, "samples")
  held_out <- measure_by_fold(covariances, reference$observed, columns, control)
  weights <- utils::head(monitor_options$statistic_weights, ncol(held_out$statistics))
  calibration <- fit_calibration(held_out$statistics, held_out$cell_counts, weights)
  list(
    covariances = covariances,
    fold_starts = vapply(folds, function(fold) reference$indices[fold$samples[1]], 1),
    calibration = calibration,
    p_values = compute_p_values(calibration, held_out$statistics, held_out$cell_counts, "fitted")
  )
}

# `measure_records()` of all of `x`, with each of the `covariances` on its own `columns`.
measure_by_fold <- function(covariances, x, columns, control) {
  parts <- Map(covariances, columns, f = function(covariance, columns) {
    measure_records(covariance, x[, columns, drop = FALSE], control)
  })
  collect <- function(bind, field) do.call(bind, lapply(parts, `[[`, field))
  list(
    cell_counts = collect(c, "cell_counts"),
    contributions = collect(cbind, "contributions"),
    statistics = collect(rbind, "statistics")
  )
}

# The `p_values` and the `contributions` of the records of `fit` or, if given, of the `aligned` new
# ones. A fitted record is measured by the fold that held it out, and a new one by all records.
monitor_records <- function(fit, mixture, aligned, arg, control) {
  monitor <- get_monitor(fit, mixture, arg, control)
  transformed <- aligned$transformed %||% get_fitted_records(fit, arg)
  x <- standardize_records(transformed, get_record_mode(fit), mixture)
  role <- if (is.null(aligned) && is.null(fit[["stream"]])) "fitted" else "new"
  if (role == "fitted") {
    folds <- split(seq_len(ncol(x)), pmax(findInterval(seq_len(ncol(x)), monitor$fold_starts), 1))
    measured <- measure_by_fold(monitor$covariances, x, folds, control)
  } else {
    measured <- measure_records(monitor$covariance, x, control)
  }
  contributions <- matrix(NA_real_, length(mixture$centres), ncol(x))
  contributions[mixture$variables$observed > 0, ] <- measured$contributions
  list(
    p_values = compute_p_values(
      monitor$calibration,
      measured$statistics,
      measured$cell_counts,
      role
    ),
    contributions = contributions
  )
}
