#' The unobserved cells with the highest predictions
#'
#' For some levels of the first mode, such as users, finds the cells that were not
#' observed and that have the highest predictions, such as films to recommend.
#'
#' A level that is not in the fit, or has no data, is treated as an average level.
#' For [gmmm()] that leaves the offsets, so a new user gets the films with the highest
#' ratings. For the other models it is the mean of the levels.
#'
#' @inheritParams cp_als
#' @param fit Any fit that holds its data; see [rankfold_fit].
#' @param level Labels of the first mode, or positions if it has none.
#' @param n Whole number: how many cells for each level.
#' @param block For [gmmm()], number or string: the block.
#' @param zeros `TRUE` to count zeros as unobserved, as for purchases and clicks.
#' @return A data frame with a column for each mode and the `.fitted` value: for each
#'   level, in descending order. A level with fewer than `n` unobserved cells has fewer rows.
#' @examples
#' ratings <- replace(as.matrix(USJudgeRatings), seq(1, 516, 5), NA)
#' top_cells(gmmm(ratings), c("AARONSON,L.H.", "NEWCOMER,A."), 2)
#' @export
top_cells <- function(
  fit,
  level,
  n = 10,
  block = NULL,
  ...,
  zeros = FALSE,
  threads = getOption("rankfold.threads", 2)
) {
  check_dots(...)
  check_required(fit)
  check_required(level)
  fit <- check_fit(fit, "fit")
  control <- new_control(threads)
  slices <- get_solver(fit)$slices(fit, block)
  slice_cell_count <- prod(slices$size[-1])
  check_cell_count(slice_cell_count, limits$work_cells, "A slice of `fit`")
  n <- min(check_count(n, "n"), slice_cell_count)
  requested <- find_levels(level, slices)
  rows <- unique(requested$rows)
  check_cell_count(
    n * length(requested$rows),
    limits$work_cells,
    "The table of `n` cells for each `level`"
  )
  observed <- find_observed_cells(slices, rows, check_flag(zeros, "zeros"))
  top <- find_top_cells(slices, rows, observed, n, control)
  top_by_level <- lapply(top, function(part) part[, match(requested$rows, rows)])
  filled <- which(top_by_level$cells > 0)
  columns <- c(
    stats::setNames(list(requested$labels[(filled - 1) %/% n + 1]), slices$titles[1]),
    tabulate_labels(
      core_compute_positions(top_by_level$cells[filled], slices$size[-1]),
      slices$labels[-1]
    ),
    list(.fitted = top_by_level$values[filled])
  )
  create_value_table(stats::setNames(columns, c(slices$titles, ".fitted")))
}

# The `rows` of the first mode, which are NA for new levels, and the `labels` to show for them.
find_levels <- function(level, slices) {
  level <- as_keys(level)
  fit_labels <- slices$labels[[1]]
  if (!is.atomic(level) || is.null(level) || anyNA(level) || is.complex(level) || is.raw(level)) {
    abort_argument("level", "labels of the first mode", level)
  }
  if (is.null(fit_labels)) {
    if (!is_whole(level) || any(level < 1)) {
      abort_argument("level", "positions, since the first mode has no labels", level)
    }
    return(list(rows = match(level, seq_len(slices$size[1])), labels = as.vector(level)))
  }
  labels <- as_labels(level)
  rows <- match(labels, fit_labels)
  if (anyNA(rows)) {
    keys <- list("`level`" = as_label_keys(labels), `the fit` = as_label_keys(fit_labels))
    check_similar_labels(keys, slices$titles[1])
    rows[is.na(rows)] <- match(keys[[1]], keys[[2]])[is.na(rows)]
  }
  check_distinct_labels(
    fit_labels[fit_labels %in% fit_labels[rows]],
    paste("the fit's", slices$titles[1])
  )
  list(rows = rows, labels = ifelse(is.na(rows), labels, fit_labels[rows]))
}

# The observed cells of `rows`, as a matrix of the index in `rows` and the index within the slice.
find_observed_cells <- function(slices, rows, zeros) {
  x <- slices$x
  data_rows <- match(rows, slices$rows[[1]])
  present <- which(!is.na(data_rows))
  x <- take_levels(x, 1, data_rows[present])
  if (has_absent_zeros(x) && !zeros) {
    check_cell_count(prod(dim(x)), limits$work_cells, "The zeros of `fit$data` at `level`")
    x <- as_dense(x)
  }
  cells <- extract_observed_cells(x)
  positions <- cells$positions[!zeros | cells$values != 0, , drop = FALSE]
  slice_positions <- map_to_factor_rows(positions[, -1, drop = FALSE], list(rows = slices$rows[-1]))
  cbind(present[positions[, 1]], compute_linear_indices(slice_positions, slices$size[-1]))
}

# The slices are predicted in batches of about this many cells, which stay in the cache.
batch_cell_count <- 2.5e5

# The top `cells`, as indices within a slice or 0, and their `values`: a column for each of `rows`.
find_top_cells <- function(slices, rows, observed, n, control) {
  batch_size <- ceiling(max(batch_cell_count / prod(slices$size[-1]), 16))
  batches <- split(seq_along(rows), (seq_along(rows) - 1) %/% batch_size)
  sorted <- order(observed[, 1])
  ends <- c(0, cumsum(tabulate(observed[, 1], length(rows))))
  top <- list(cells = matrix(0L, n, length(rows)), values = matrix(0, n, length(rows)))
  for (batch in batches) {
    values <- slices$predict(rows[batch])
    in_batch <- sorted[seq.int(
      ends[batch[1]] + 1,
      length.out = ends[max(batch) + 1] - ends[batch[1]]
    )]
    values[observed[in_batch, 1] - batch[1] + 1 + length(batch) * (observed[in_batch, 2] - 1)] <- NA
    cells <- core_find_top_k_in_rows(values, length(batch), n, control)
    top$cells[, batch] <- cells
    top$values[, batch] <- values[c(col(cells) + length(batch) * (pmax(cells, 1) - 1))]
  }
  top
}

# The view of a fit that `top_cells()` reads: the fields of `describe_array()`, the data `x`, the
# fit's `rows` for each level of `x`, and a function to `predict` slices of the first mode, where NA
# is an average level.
new_slice_view <- function(fit, block, x, predict) {
  if (!is.null(block)) {
    abort("argument", "`block` must be NULL unless `fit` is a fit from `gmmm()`.")
  }
  array <- get_solver(fit)$arrays(fit)[[1]]
  c(array, list(x = x, rows = lapply(array$size, seq_len), predict = predict))
}

# Returns a function that selects rows of `x`, with the column means for NA and all-NA rows.
create_row_selector <- function(x) {
  column_means <- colMeans(x, na.rm = TRUE)
  function(rows) {
    selected <- x[rows, , drop = FALSE]
    is_empty <- rowSums(!is.na(selected)) == 0
    selected[is_empty, ] <- rep(column_means, each = sum(is_empty))
    selected
  }
}

create_cp_slice_view <- function(fit, block) {
  select_rows <- create_row_selector(fit$factors[[1]])
  new_slice_view(fit, block, get_cp_data(fit, "fit"), function(rows) {
    core_expand_kruskal(
      replace(fit$factors, 1, list(select_rows(rows))),
      fit$weights,
      new_control()
    )
  })
}

# For the models whose data is dense, and so no smaller than their fitted values.
create_dense_slice_view <- function(fit, block, x, fitted = stats::fitted(fit)) {
  new_slice_view(fit, block, x, create_row_selector(matrix(fitted, dim(x)[1])))
}

create_gmmm_slice_view <- function(fit, block) {
  name <- select_block_name(fit, block)
  block_fit <- fit$blocks[[name]]
  array <- describe_gmmm_arrays(fit)[[name]]
  array$titles <- names(get_standardized_loadings(fit))[match(block_fit$modes, names(fit$factors))]
  x <- get_gmmm_data(fit, "fit", name)[[1]]
  model <- append_prior_mean_row(build_block_model(fit, name))
  variance_model <- build_link_variance_model(append_prior_scores(fit, block_fit$modes[1]), name)
  rows <- lapply(array$size, seq_len)
  unobserved <- c(NA, fit$unobserved[[block_fit$modes[1]]])
  predict <- function(levels) {
    levels[levels %in% unobserved] <- array$size[1] + 1L
    predict_block_grid(fit, name, replace(rows, 1, list(levels)), model, variance_model)
  }
  c(array, list(x = x, rows = block_fit$rows, predict = predict))
}

# Appends a row with the prior's mean and standard deviation to the factor of `mode`.
append_prior_scores <- function(fit, mode) {
  fit$factors[[mode]] <- rbind(fit$factors[[mode]], matrix(0, 1, fit$rank))
  if (!is.null(fit$standard_errors)) {
    fit$standard_errors[[mode]] <- rbind(fit$standard_errors[[mode]], matrix(1, 1, fit$rank))
  }
  fit
}

# Appends a row at the prior mean to the first mode of a block's model.
append_prior_mean_row <- function(model) {
  model$factors <- lapply(model$factors, unname)
  model$factors[[1]] <- rbind(model$factors[[1]], as.double(model$ones[[1]]))
  model
}
