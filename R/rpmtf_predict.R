#' The low-rank part of new records
#'
#' Fits each new record, with the variables' parameters fixed, and returns it
#' without its outliers and its noise. Subtract the result from new frames to
#' get their foreground. The Laplace model fits them under the absolute loss.
#'
#' @inheritParams predict.rankfold_cp
#' @param object A fit from [rpmtf()].
#' @param newdata New records, shaped like the fitted data, or a single one. It
#'   may hold `NA`, and labelled variables are matched by label. A matrix that
#'   matches the data's records, and not its variables, holds new variables.
#' @return For `newdata`, its low-rank part, in its shape; a record with no
#'   observed cell is `NA`. For `at`, a number per row. With neither, the fitted
#'   values. All are in the data's units: for a log variable, the lognormal mean.
#' @examples
#' fit <- rpmtf(iris[c(TRUE, FALSE), 1:4])
#' predict(fit, transform(iris[c(2, 102), 1:4], Petal.Width = NA))
#' @export
predict.rankfold_rpmtf <- function(
  object,
  newdata = NULL,
  ...,
  at = NULL,
  threads = getOption("rankfold.threads", 2)
) {
  check_dots(...)
  object <- check_fit(object, "object")
  control <- new_control(threads)
  if (is_cell_request(newdata, at)) {
    return(predict_rpmtf_cells(
      object,
      locate_cells(at, object$dim, get_rpmtf_labels(object)),
      control
    ))
  }
  if (is.null(newdata)) {
    return(fitted(object))
  }
  newdata <- unwrap_rpmtf_newdata(object, newdata)
  aligned <- align_rpmtf_newdata(object, newdata, control)
  restore_newdata_layout(predict_low_rank(object, aligned, control), newdata, aligned$array_mode)
}

unwrap_rpmtf_newdata <- function(fit, newdata) {
  unwrap_newdata(newdata, get_rpmtf_labels(fit), length(fit$dim), fit[["schema"]])
}

# Returns `newdata` as the array `x`, with its `labels`. Its new levels are in `array_mode` of the
# array, which is `mode` of the frame matrix. `transformed` is from `apply_transform()`.
align_rpmtf_newdata <- function(fit, newdata, control) {
  labels <- get_rpmtf_labels(fit)
  newdata <- unwrap_rpmtf_newdata(fit, newdata)
  array_mode <- if (length(labels) > 2) length(labels) else infer_newdata_mode(fit, newdata)
  x <- prepare_newdata(newdata, fit$dim, labels, array_mode, fit$scaling, control)
  x <- as_dense(x, "newdata")
  labels[array_mode] <- list(dimnames(x)[[array_mode]])
  mode <- min(array_mode, 2)
  record_mode <- get_record_mode(fit)
  transform <- if (mode == record_mode) {
    fit[["transform"]]
  } else {
    choose_new_transform(fit, x, control)
  }
  list(
    x = x,
    labels = drop_empty_dimnames(labels),
    array_mode = array_mode,
    mode = mode,
    transform = transform,
    transformed = apply_transform(x, transform, record_mode)
  )
}

align_records <- function(fit, newdata, control) {
  aligned <- align_rpmtf_newdata(fit, newdata, control)
  if (aligned$mode != get_record_mode(fit)) {
    abort(
      "data", "`newdata` must hold new records (", get_record_noun(fit), "s), not ",
      get_mode_nouns(fit)[aligned$mode], "s."
    )
  }
  aligned
}

# The mode in which a matrix `newdata` has new levels: the record mode, unless the length and the
# labels of that mode match the fit's better than those of the variable mode.
infer_newdata_mode <- function(fit, newdata) {
  if (is.data.frame(newdata)) {
    newdata <- as_dense(newdata, "newdata")
  }
  is_single_slice <- length(dim(newdata)) < 2
  score_match <- function(shared_mode) {
    labels <- if (is_single_slice) names(newdata) else dimnames(newdata)[[shared_mode]]
    level_count <- if (is_single_slice) length(newdata) else dim(newdata)[shared_mode]
    has_equal_length <- level_count == fit$dim[shared_mode]
    fit_labels <- fit$dimnames[[shared_mode]]
    if (is.null(labels) || is.null(fit_labels)) {
      return(3 * has_equal_length)
    }
    if (all(as_label_keys(labels) %in% as_label_keys(fit_labels))) 2 + has_equal_length else 1
  }
  mode <- get_record_mode(fit)
  if (score_match(mode) > score_match(3 - mode)) 3 - mode else mode
}

predict_low_rank <- function(fit, aligned, control) {
  mode <- get_record_mode(fit)
  offsets <- NULL
  if (is.null(fit$mixture)) {
    x <- matrix(aligned$x, get_frame_matrix_dim(dim(aligned$x))[1])
    factors <- score_laplace_slices(fit, x, aligned$mode, control)
    is_empty <- is.na(rowSums(factors[[aligned$mode]]))
  } else {
    fitted <- fit_new_mixture_levels(aligned, fit$mixture, fit, control)
    factors <- orient_pair(compute_mixture_factors(fitted, fit$mixture), mode)
    is_empty <- orient_pair(fitted[c("records", "variables")], mode)[[aligned$mode]]$observed == 0
    if (has_log_variables(aligned$transform)) {
      # The cells of new variables do not contribute to the scores.
      is_unused <- if (aligned$mode == mode) {
        find_unused_cells(aligned$x, fitted$outliers, mode)
      } else {
        matrix(FALSE, fit$dim[mode], fit$dim[-mode])
      }
      offsets <- compute_log_offsets(fitted, aligned$transform, is_unused, fit$mixture)
    }
  }
  empty <- replace(fit$empty, aligned$mode, list(which(is_empty)))
  low_rank <- reconstruct_frames(lapply(factors, replace_na_with_zero), fit, empty, aligned$labels)
  invert_transform(low_rank, aligned$transform, offsets, mode)
}

get_rpmtf_labels <- function(fit) fit$dimnames %||% vector("list", length(fit$dim))

predict_rpmtf_cells <- function(fit, positions, control) {
  order <- length(fit$dim)
  rows <- as.integer(compute_linear_indices(positions[, -order, drop = FALSE], fit$dim[-order]))
  values <- core_evaluate_kruskal(
    get_rpmtf_factors(fit),
    rep(1, fit$rank),
    cbind(rows, positions[, order]),
    control
  )
  values <- invert_cell_transform(values, positions, fit)
  replace(values, rows %in% fit$empty[[1]] | positions[, order] %in% fit$empty[[2]], NA)
}

# The two factors of a matrix `x` with new levels in `mode`, under the Laplace model. The CP core's
# objective is the Laplace objective divided by `sqrt(observed)`.
score_laplace_slices <- function(fit, x, mode, control) {
  if (fit$rank == 0) {
    is_observed <- apply(!is.na(x), mode, any)
    return(orient_pair(list(cbind(ifelse(is_observed, 0, NA)), matrix(0, dim(x)[-mode])), mode))
  }
  factor_scale <- fit$robust_scale^(1 / 3)
  core <- fit$s / factor_scale
  basis <- if (mode == 1) (fit$v / factor_scale) %*% t(core) else (fit$u / factor_scale) %*% core
  penalty_weight <- if (mode == 1) fit$settings$lambda_u else fit$settings$lambda_v
  model <- list(
    scale = 1 / fit$robust_scale,
    nonneg = FALSE,
    width = fit$eps / fit$robust_scale,
    observed = length(x),
    ridge = fit$lambda / factor_scale * penalty_weight / 2 / sqrt(length(x))
  )
  scores <- score_slices(x, orient_pair(list(NULL, basis), mode), mode, control, model)
  orient_pair(list(scores * fit$robust_scale, basis), mode)
}

# Restores the level order of `newdata`, and drops `array_mode` if `newdata` is a single slice.
restore_newdata_layout <- function(values, newdata, array_mode) {
  order <- length(dim(values))
  is_single_slice <- max(length(dim(newdata)), 1) < order
  labels <- if (is.data.frame(newdata)) {
    dimnames(as.matrix(newdata))
  } else {
    dimnames(newdata) %||% list(names(newdata))
  }
  if (is_single_slice) {
    labels <- append(labels, list(NULL), array_mode - 1)
  }
  for (mode in setdiff(seq_along(labels), array_mode)) {
    fit_labels <- dimnames(values)[[mode]]
    if (is.null(fit_labels) || is.null(labels[[mode]]) || identical(fit_labels, labels[[mode]])) {
      next
    }
    indices <- match(as_label_keys(labels[[mode]]), as_label_keys(fit_labels))
    values <- take_levels(values, mode, indices)
  }
  if (!is_single_slice) {
    return(values)
  }
  if (order > 2) {
    return(array(values, dim(values)[-array_mode], dimnames(values)[-array_mode]))
  }
  stats::setNames(as.vector(values), dimnames(values)[[3 - array_mode]])
}
