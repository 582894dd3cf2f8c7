#' Score new slices, or predict single cells, with a PARAFAC2 model
#'
#' Each new slice gets its own profiles and scores. The columns' loadings and the
#' profiles' cross-product are fixed, and columns are matched by name.
#'
#' @inheritParams predict.rankfold_cp
#' @param object A fit from [parafac2_als()].
#' @param newdata New slices, as for [parafac2_als()], or one matrix.
#' @return For `newdata`, a matrix on the scale of `object$factors[[2]]`, with a
#'   row per slice, and their profiles as the attribute `"profiles"`. For `at`, a
#'   number per row. With neither, the fitted values.
#' @examples
#' fit <- parafac2_als(iris3, 2)
#' predict(fit, iris3[1:30, , "Setosa"])[1, ]
#' @export
predict.rankfold_parafac2 <- function(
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
    array <- describe_parafac2_array(object)
    return(predict_parafac2_cells(object, locate_cells(at, array$size, array$labels), control))
  }
  if (is.null(newdata)) {
    return(fitted(object))
  }
  scored <- score_parafac2_samples(object, newdata, 3, control)
  structure(scored$rows, profiles = scored$fit$profiles)
}

score_parafac2_samples <- function(fit, newdata, mode, control, covariates = NULL) {
  check_slice_mode(mode)
  if (length(dim(newdata)) == 2) {
    newdata <- list(newdata)
  }
  slices <- prepare_new_slices(
    as_slice_list(newdata, "newdata"),
    fit,
    is.null(get_scaling(newdata))
  )
  scored <- score_shifted_slices(fit, slices, control)
  fit$factors[[2]] <- scored$rows
  fit$profiles <- scored$profiles
  list(fit = fit, rows = scored$rows, x = slices, steps = attr(slices, "scaling"))
}

check_slice_mode <- function(mode) {
  if (mode != 3) {
    abort_argument("mode", "3, the slice mode", mode)
  }
}

# `slices` with the columns of `fit`. If `is_unscaled`, the fit's scaling is applied too.
prepare_new_slices <- function(slices, fit, is_unscaled) {
  columns <- fit$factors[[1]]
  first_slice <- slices[[1]]
  column_indices <- align_levels(
    colnames(first_slice), ncol(first_slice), rownames(columns), nrow(columns),
    names(fit$factors)[1]
  )
  slices[] <- lapply(
    slices, function(slice) slice[, match(seq_len(nrow(columns)), column_indices), drop = FALSE]
  )
  if (!is_unscaled || is.null(fit[["scaling"]])) {
    return(slices)
  }
  array <- describe_parafac2_array(fit)
  x <- stack_padded_slices(slices)
  names(dimnames(x)) <- NULL
  split_array_slices(
    prepare_newdata(x, array$size, array$labels, 3, fit$scaling, new_control()), "newdata"
  )
}

score_shifted_slices <- function(fit, slices, control) {
  is_fitted_column <- !is.na(fit$factors[[1]][, 1])
  slices <- lapply(slices, function(slice) slice[, is_fitted_column, drop = FALSE])
  columns <- fit$factors[[1]][is_fitted_column, , drop = FALSE]
  problem <- build_parafac2_problem(slices, fit$rank, control, "newdata")
  is_incomplete <- vapply(slices, anyNA, NA)
  if (!any(is_incomplete)) {
    return(score_slice_group(slices, problem, fit, columns, control))
  }
  # The ridge follows the loss, so a slice that needs one is scored alone: another's noise would
  # shrink it.
  groups <- unname(split(seq_along(slices), seq_along(slices) * is_incomplete))
  results <- lapply(groups, function(group) {
    problem <- build_parafac2_problem(slices[group], fit$rank, control, "newdata")
    score_slice_group(slices[group], problem, fit, columns, control)
  })
  order <- order(unlist(groups))
  list(
    rows = do.call(rbind, lapply(results, `[[`, "rows"))[order, , drop = FALSE],
    profiles = do.call(c, lapply(results, `[[`, "profiles"))[order]
  )
}

score_slice_group <- function(slices, problem, fit, columns, control) {
  scores <- matrix(NA_real_, length(slices), fit$rank)
  rownames(scores) <- names(slices)
  result <- NULL
  if (length(problem$slice_indices) > 0) {
    result <- fit_slice_scores(fit, columns, problem, control)
    inverse_scales <- ifelse(fit$weights > 0, 1 / (fit$weights * problem$scale), 0)
    scores[problem$slice_indices, ] <- scale_columns(result$factors[[3]], inverse_scales)
  }
  list(rows = scores, profiles = expand_profiles(result$profiles, problem, slices, fit$rank))
}

# Fits the scores and profiles with `columns` and F fixed, starting from the mean fitted scores.
fit_slice_scores <- function(fit, columns, problem, control) {
  slice_count <- length(problem$slice_indices)
  mean_scores <- colMeans(fit$factors[[2]], na.rm = TRUE) * fit$weights / max(fit$weights, 1e-300)
  unit_scores <- normalize_columns(cbind(replace_na_with_zero(mean_scores)))
  scores <- matrix(unit_scores, slice_count, fit$rank, byrow = TRUE) / sqrt(slice_count)
  start <- list(columns, compute_cross_product_root(fit), scores)
  constraints <- as_core_constraints(list(), 1:3, NULL)
  constraints$fixed_columns <- replace(start, 3, list(scores[, 0, drop = FALSE]))
  constraints$nonneg[2:3] <- fit$settings$nonneg[c(1, 3)]
  constraints$unimodal[2] <- fit$settings$unimodal[1]
  settings <- list(rank = fit$rank, max_iter = 2000, tol = 1e-12)
  problem <- with_parafac2_options(problem, constraints, settings)
  with_core_errors(
    run_successive_halving(get_solver(fit), problem, list(new_given_start(start)), list(), control),
    "newdata"
  )
}
