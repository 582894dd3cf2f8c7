# Conversion of the result of either RPMTF model to the fields of a fit.

# `result` has `u`, `s` and `v` for the data divided by its `unit`.
build_rpmtf_fields <- function(result, x, summary, settings, control) {
  rank <- max(settings$rank, ncol(result$u))
  pad_factor <- function(factor, row_count = nrow(factor)) {
    padded <- matrix(0, row_count, rank)
    padded[seq_len(nrow(factor)), seq_len(ncol(factor))] <- factor * result$unit^(1 / 3)
    padded
  }
  loss <- visit_cells(
    as_frame_cells(x, 1 / result$unit),
    list(result$u %*% result$s, result$v),
    control,
    new_cell_rules("absolute", width = 1e-12)
  )$loss
  labels <- get_frame_labels(x)
  observed_counts <- if (!summary$complete) core_compute_slice_weights(as_frame_cells(x), control)
  empty <- lapply(1:2, function(mode) which(observed_counts[[mode]] == 0))
  fields <- list(
    u = pad_factor(result$u),
    s = pad_factor(result$s, rank),
    v = pad_factor(result$v),
    rank = rank,
    records = record_orientations[result$mode],
    transform = stats::setNames(result$transform, labels[[3 - result$mode]]),
    robust_scale = result$unit,
    observed = summary$observed,
    dim = unname(dim(x)),
    dimnames = dimnames(x),
    empty = empty,
    mean_residual = loss / max(summary$observed, 1) * result$unit,
    scaling = get_valid_scaling(x)
  )
  fields$u[empty[[1]], ] <- NA
  fields$v[empty[[2]], ] <- NA
  rownames(fields$u) <- labels$rows
  rownames(fields$v) <- labels$columns
  if (!is.null(result$deviations)) {
    variance <- reconstruct_frames(result$deviations$variance, fields)
    fields$sd <- sqrt(abs(variance)) * result$deviations$units
  }
  fields <- c(fields, result$fields)
  if (has_log_variables(fields$transform)) convert_log_statistics(fields, x) else fields
}

# Replaces `mean_residual` and `sd` by their values in the data's units.
convert_log_statistics <- function(fields, x) {
  means <- compute_rpmtf_means(fields)
  fields$mean_residual <- replace_na_with_zero(mean(abs(as_bare_array(x) - means), na.rm = TRUE))
  if (!is.null(fields[["sd"]])) {
    is_log <- is_log_variable(fields$transform)[slice.index(means, 3 - get_record_mode(fields))]
    fields$sd[is_log] <- means[is_log] * sqrt(expm1(fields$sd[is_log]^2))
  }
  fields
}

# U, S and V from an SVD, each scaled by the cube roots of the singular `values`.
balance_tri_factors <- function(left, values, right) {
  roots <- values^(1 / 3)
  list(
    u = scale_columns(left, roots),
    s = diag(roots, length(roots)),
    v = scale_columns(right, roots)
  )
}
