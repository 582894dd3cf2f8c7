# The methods of a PARAFAC2 fit.

# The dimensions and labels of the fit's slices, as one array.
describe_parafac2_array <- function(fit) {
  row_labels <- unique(lapply(fit$profiles, rownames))
  labels <- c(list(if (length(row_labels) == 1) row_labels[[1]]), get_cp_labels(fit))
  names(labels)[1] <- fit$row_title
  describe_array(c(max(vapply(fit$profiles, nrow, 1L)), get_cp_dim(fit)), labels)
}

compute_fitted_slices <- function(fit) {
  columns <- fit$factors[[1]]
  slices <- Map(fit$profiles, seq_along(fit$profiles), f = function(profile, index) {
    profile <- scale_columns(profile, fit$weights * fit$factors[[2]][index, ])
    build_kruskal_array(list(profile, columns), rep(1, fit$rank), "A slice of the fitted values")
  })
  structure(slices, titles = c(fit$row_title, names(fit$factors)))
}

# `slices` in the format of the input data: an array, or a plain list.
restore_slice_format <- function(slices, fit) {
  titles <- attr(slices, "titles")
  titles[titles == get_slice_titles(NULL)] <- ""
  set_titles <- function(x) {
    labels <- stats::setNames(get_mode_labels(x), titles[seq_along(dim(x))])
    structure(x, dimnames = drop_empty_dimnames(labels))
  }
  if (fit$was_array) set_titles(stack_padded_slices(slices)) else lapply(slices, set_titles)
}

get_parafac2_data <- function(fit, arg) {
  array <- describe_parafac2_array(fit)
  data <- get_stored_data(fit, arg)
  x <- if (fit$was_array) data else stack_padded_slices(as_slice_list(data, paste0(arg, "$data")))
  as_bare_array(as_fitted_data(x, array$size, array$labels, fit[["scaling"]], arg))
}

predict_parafac2_cells <- function(fit, positions, control) {
  row_counts <- vapply(fit$profiles, nrow, 1L)
  is_in_bounds <- positions[, 1] <= row_counts[positions[, 3]]
  positions[, 1] <- ifelse(
    is_in_bounds,
    positions[, 1] + c(0L, cumsum(row_counts))[positions[, 3]],
    1L
  )
  factors <- c(list(do.call(rbind, fit$profiles)), fit$factors)
  replace(core_evaluate_kruskal(factors, fit$weights, positions, control), !is_in_bounds, NA)
}

# Each slice regressed on its profiles, which leaves a CP model whose first factor is the identity.
align_parafac2_slices <- function(fit, x) {
  models <- compute_fitted_slices(fit)
  aligned <- vapply(seq_along(models), FUN.VALUE = matrix(0, fit$rank, dim(x)[2]), function(index) {
    model <- replace_na_with_zero(models[[index]])
    slice <- matrix(x[seq_len(nrow(model)), , index], nrow(model))
    compute_pseudo_inverse(replace_na_with_zero(fit$profiles[[index]])) %*%
      ifelse(is.na(slice), model, slice)
  })
  array(aligned, c(fit$rank, dim(x)[-1]))
}

as_aligned_cp <- function(fit, x) {
  aligned <- align_parafac2_slices(fit, x)
  fit$factors <- c(list(diag(fit$rank)), fit$factors)
  list(fit = fit, x = aligned)
}

# A component that shifts has rank 1 among the rows of all slices.
compute_parafac2_residuals <- function(fit, x, control) {
  t(tensor_unfold(x - stack_padded_slices(compute_fitted_slices(fit), dim(x)), 2))
}

describe_parafac2 <- function(fit) {
  row_range <- paste(unique(range(vapply(fit$profiles, nrow, 1L))), collapse = " to ")
  title <- paste0(
    "PARAFAC2 decomposition of ", format_count(length(fit$profiles), "slice"), " of ", row_range,
    " x ",
    get_cp_dim(fit)[1], " at rank ", fit$rank
  )
  list(
    summary_lines = c(
      paste(c(title, describe_constraints(fit$settings)), collapse = ", "),
      describe_error(describe_explained_squares(fit$error), fit$error),
      describe_weights(fit$weights)
    ),
    advice = if (fit$degenerate) format_degeneracy_advice(fit$diverging, NULL)
  )
}

summarize_parafac2_components <- function(fit) {
  fit$factors <- c(list(compute_cross_product_root(fit)), fit$factors)
  summarize_cp_components(fit)
}

# The profiles follow the factors, and have a `slice` column.
tidy_parafac2 <- function(fit) {
  profiles <- tabulate_factors(fit$profiles)
  cell_counts <- vapply(fit$profiles, length, 1L)
  profiles$slice <- rep(names(fit$profiles) %||% as.character(seq_along(cell_counts)), cell_counts)
  profiles$mode <- fit$row_title
  rbind(cbind(tabulate_factors(fit$factors), slice = NA_character_), profiles)
}

augment_parafac2 <- function(fit) {
  augment_cp(fit, get_parafac2_data(fit, "x"), describe_parafac2_array(fit)$labels)
}

#' @rdname rankfold_fit
#' @export
fitted.rankfold_parafac2 <- function(object, ...) {
  check_dots(...)
  object <- check_fit(object, "object")
  restore_slice_format(compute_fitted_slices(object), object)
}

#' @rdname rankfold_fit
#' @export
residuals.rankfold_parafac2 <- function(object, ...) {
  check_dots(...)
  object <- check_fit(object, "object")
  x <- get_parafac2_data(object, "object")
  slices <- compute_fitted_slices(object)
  for (index in seq_along(slices)) {
    slices[[index]][] <- x[seq_len(nrow(slices[[index]])), , index] - slices[[index]]
  }
  restore_slice_format(slices, object)
}
