#' Detect outlying cells
#'
#' Flags the cells that are at least twice as likely to be outliers as to be
#' regular, under the default model of [rpmtf()]. In a log variable, those include every value
#' of 0 or less.
#'
#' In a video, neighbouring pixels share their class through an Ising prior. Its coupling is
#' estimated from the frames being classified, so isolated spikes are still flagged where they
#' occur. The channels of a colour frame get one mask, which any of them can set.
#'
#' The Laplace model has no outlier class. Each of its residuals is divided by
#' the median residual of its row or its column, whichever is larger. The
#' threshold is where the density of the noise falls to that of the outliers,
#' and never below 3.1 standard deviations of Gaussian noise. Its `newdata` is
#' classified by the default model, initialized from the Laplace fit.
#'
#' @inheritParams predict.rankfold_rpmtf
#' @param fit A fit from [rpmtf()]. Without `newdata`, it must hold its data.
#' @param threshold Number: flag absolute residuals above this, in the data's
#'   units. `NULL` uses the model's classification.
#' @param spatial Flag: whether neighbouring pixels share their class. `NULL` is `TRUE` for an array
#'   of frames, under the default model and without a `threshold`.
#' @return A logical array in the shape of the data, or of `newdata`, and `NA`
#'   in missing cells.
#' @seealso [rpmtf_diagnostics()] for whole records.
#' @examples
#' fit <- rpmtf(iris[c(TRUE, FALSE), 1:4])
#' flower <- iris[2, 1:4]
#' flower$Petal.Length <- 14
#' rpmtf_outliers(fit, newdata = flower)
#' @export
rpmtf_outliers <- function(fit, threshold = NULL, newdata = NULL, spatial = NULL) {
  check_required(fit)
  fit <- check_fit(fit, "fit", "rpmtf")
  if (!is.null(threshold)) {
    threshold <- check_number(threshold, "threshold")
  }
  spatial <- check_spatial(spatial, fit, threshold)
  control <- new_control()
  if (!is.null(newdata)) {
    aligned <- align_rpmtf_newdata(fit, newdata, control)
    flags <- flag_new_cells(fit, aligned, threshold, spatial, control)
    return(restore_newdata_layout(flags, newdata, aligned$array_mode))
  }
  if (spatial) {
    flag_foreground(get_rpmtf_data(fit, "fit"), fit$mixture, fit$dimnames, control)
  } else if (!is.null(threshold)) {
    abs(residuals(fit)) > threshold
  } else if (is.null(fit$mixture)) {
    flag_laplace_outliers(fit, control)
  } else {
    create_flag_array(fit$mixture$outliers, get_rpmtf_data(fit, "fit"), fit$dimnames)
  }
}

check_spatial <- function(spatial, fit, threshold) {
  obstacle <- if (length(fit$dim) == 2) {
    "for the fit of a matrix"
  } else if (is.null(fit$mixture)) {
    "for the Laplace model"
  } else if (!is.null(threshold)) {
    "with a `threshold`"
  }
  spatial <- check_flag(spatial %||% is.null(obstacle), "spatial")
  if (spatial && !is.null(obstacle)) {
    abort_argument("spatial", paste("FALSE or NULL", obstacle), spatial)
  }
  spatial
}

# Up to four channels (RGBA) share a mask. Other planes, as of a volume, are separate images.
max_channel_count <- 4

# `mixture` has the frames of `x` as its records.
flag_foreground <- function(x, mixture, labels, control) {
  plane_count <- prod(dim(x)[-c(1, 2, length(dim(x)))])
  shape <- if (plane_count <= max_channel_count) {
    c(dim(x)[1:2], plane_count)
  } else {
    c(dim(x)[1], dim(x)[2] * plane_count, 1)
  }
  flags <- core_flag_foreground(as_frame_cells(x), shape, mixture, control)
  dim(flags) <- unname(dim(x))
  dimnames(flags) <- labels
  flags
}

flag_new_cells <- function(fit, aligned, threshold, spatial, control) {
  if (!is.null(threshold)) {
    return(abs(predict_low_rank(fit, aligned, control) - as.vector(aligned$x)) > threshold)
  }
  fitted <- fit_new_mixture_levels(aligned, get_or_fit_mixture(fit, "fit", control), fit, control)
  if (!spatial) {
    return(create_flag_array(fitted$outliers, aligned$x, aligned$labels))
  }
  mixture <- replace(fit$mixture, "records", fitted["records"])
  flag_foreground(aligned$x, mixture, aligned$labels, control)
}

create_flag_array <- function(outlier_indices, x, labels) {
  flags <- array(FALSE, unname(dim(x)), labels)
  flags[outlier_indices] <- TRUE
  if (anyNA(x)) {
    flags[is.na(x)] <- NA
  }
  flags
}

flag_laplace_outliers <- function(fit, control) {
  x <- get_rpmtf_data(fit, "fit")
  factors <- get_rpmtf_factors(fit)
  factors[[1]] <- factors[[1]] / fit$robust_scale
  scaled_residuals <- core_compute_scaled_residuals(
    as_frame_cells(x, 1 / fit$robust_scale),
    factors,
    1e-5,
    control
  )
  # The residuals underestimate the noise by the degrees of freedom that the fit uses per cell.
  parameter_count <- fit$rank * (sum(get_frame_matrix_dim(fit$dim)) - fit$rank)
  min_threshold <- 4.6 / (1 - 1.2 * min(parameter_count / fit$observed, 0.4))
  flags <- scaled_residuals > estimate_outlier_threshold(scaled_residuals, min_threshold)
  dim(flags) <- fit$dim
  dimnames(flags) <- fit$dimnames
  flags
}

# The magnitudes of outliers are about uniform, whereas the density of noise decays fast. At the
# threshold the total density is twice the uniform one, so both classes are equally probable.
estimate_outlier_threshold <- function(scaled_residuals, min_threshold) {
  upper_tail <- sort(scaled_residuals[which(scaled_residuals > min_threshold)])
  gross_errors <- upper_tail[upper_tail > 1.75 * min_threshold]
  if (length(gross_errors) == 0) {
    return(1.75 * min_threshold)
  }
  median_error <- stats::median(gross_errors)
  outlier_density <- sum(upper_tail > median_error / 2 & upper_tail <= median_error) /
    (median_error / 2)
  candidates <- c(min_threshold, upper_tail[upper_tail < median_error])
  candidates[which.max(seq_along(candidates) - 2 * outlier_density * candidates)]
}
