# The methods of an RPMTF fit.

get_rpmtf_data <- function(fit, arg) {
  as_dense(as_fitted_data(
    get_stored_data(fit, arg),
    fit$dim,
    get_rpmtf_labels(fit),
    fit$scaling,
    arg
  ))
}

get_rpmtf_factors <- function(fit) {
  list(replace_na_with_zero(fit$u) %*% fit$s, replace_na_with_zero(fit$v))
}

compute_rpmtf_means <- function(fit) {
  low_rank <- reconstruct_frames(get_rpmtf_factors(fit), fit)
  invert_transform(low_rank, fit[["transform"]], fit[["log_offsets"]], get_record_mode(fit))
}

compute_rpmtf_svd <- function(fit) {
  factors <- get_rpmtf_factors(fit)
  decomposition <- core_compute_product_svd(
    factors[[1]] / fit$robust_scale^(2 / 3),
    factors[[2]] / fit$robust_scale^(1 / 3),
    new_control()
  )
  decomposition$values <- decomposition$values * fit$robust_scale
  decomposition
}

get_rpmtf_mode_factors <- function(fit) {
  titles <- get_mode_nouns(fit)
  mode_names <- if (length(fit$dim) == 2) names(fit$dimnames)
  titles[nzchar(mode_names)] <- mode_names[nzchar(mode_names)]
  stats::setNames(list(fit$u, fit$v), titles)
}

describe_rpmtf <- function(fit) {
  nonzero_count <- sum(colSums(fit$s != 0) > 0)
  is_video <- length(fit$dim) > 2
  outlier_count <- length(fit$mixture$outliers)
  list(
    summary_lines = c(
      paste0(
        "Robust tri-factorization (", fit$settings$method, ") of a ", format_dimensions(fit$dim),
        if (is_video) " video" else " matrix", " at rank ", fit$rank,
        if (nonzero_count < fit$rank) paste0(", of which ", nonzero_count, " non-zero")
      ),
      if (is.null(fit$mixture)) {
        paste0(
          "Mean absolute residual ", format(fit$mean_residual, digits = 3), "; lambda ",
          format(fit$lambda, digits = 3), "."
        )
      } else {
        paste0(
          "The records are its ", get_record_noun(fit), "s. Outliers: ",
          format_count(outlier_count, "cell"),
          " (", format_percent(outlier_count / max(fit$observed, 1)), ")",
          if (is_video) ", each by itself", "."
        )
      },
      if (!is.null(fit$stream)) {
        paste0(
          "They are the latest of ", format_count(fit$stream$seen, get_record_noun(fit)),
          " in the stream (", format_count(fit$stream$refits, "refit"), ")."
        )
      },
      describe_transform(fit)
    ),
    advice = if (nonzero_count == 0) "No component exceeds the noise level: the low-rank part is 0."
  )
}

get_record_noun <- function(fit) get_mode_nouns(fit)[get_record_mode(fit)]

get_mode_nouns <- function(fit) if (length(fit$dim) > 2) c("pixel", "frame") else c("row", "column")

summarize_rpmtf_components <- function(fit) {
  values <- compute_rpmtf_svd(fit)$values
  table <- list2DF(list(component = get_component_names(fit$rank), singular_value = values))
  if (is.null(fit$mixture)) {
    table$share <- divide_by_squares(values)
  } else {
    table$share <- compute_mixture_fractions(fit)
    table$explained <- compute_explained_variances(fit)
  }
  table
}

glance_rpmtf <- function(fit) {
  list(nobs = fit$observed, mean_residual = fit$mean_residual, lambda = fit$lambda %||% NA_real_)
}

augment_rpmtf <- function(fit) {
  cells <- extract_observed_cells(get_rpmtf_data(fit, "x"))
  table <- tabulate_cells(cells$positions, fit$dimnames, cells$values, fitted(fit)[cells$index])
  table$.outlier <- rpmtf_outliers(fit)[cells$index]
  table
}

#' @rdname rankfold_fit
#' @export
fitted.rankfold_rpmtf <- function(object, ...) {
  check_dots(...)
  object <- check_fit(object, "object")
  compute_rpmtf_means(object)
}

#' @rdname rankfold_fit
#' @export
residuals.rankfold_rpmtf <- function(object, ..., newdata = NULL) {
  check_dots(...)
  object <- check_fit(object, "object")
  if (is.null(newdata)) {
    return(as_bare_array(get_rpmtf_data(object, "object")) - fitted(object))
  }
  control <- new_control()
  newdata <- unwrap_rpmtf_newdata(object, newdata)
  aligned <- align_rpmtf_newdata(object, newdata, control)
  residuals <- as.vector(aligned$x) - predict_low_rank(object, aligned, control)
  restore_newdata_layout(residuals, newdata, aligned$array_mode)
}

#' @rdname rankfold_fit
#' @export
augment.rankfold_rpmtf <- function(x, data = NULL, ..., newdata = NULL) {
  if (is.null(newdata)) {
    return(augment.rankfold_fit(x, data, ...))
  }
  check_dots(...)
  if (!is.null(data)) {
    abort_argument("data", "NULL if `newdata` is given", data)
  }
  fit <- check_fit(x, "x")
  control <- new_control()
  aligned <- align_records(fit, newdata, control)
  cells <- extract_observed_cells(aligned$x)
  fitted <- predict_low_rank(fit, aligned, control)[cells$index]
  table <- tabulate_cells(cells$positions, aligned$labels, cells$values, fitted)
  table$.outlier <- flag_new_cells(fit, aligned, NULL, check_spatial(NULL, fit, NULL), control)[
    cells$index
  ]
  if (has_reference_records(fit)) {
    tested <- monitor_records(fit, get_or_fit_mixture(fit, "x", control), aligned, "x", control)
    table$.contribution <- orient_matrix(tested$contributions, 3 - aligned$mode)[cells$index]
  }
  table
}
