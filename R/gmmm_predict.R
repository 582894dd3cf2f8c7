#' Predict cells, or new samples, with a joint factorization
#'
#' With `at`, gives the model's mean at cells of one block. With `newdata`,
#' scores new samples from the blocks that they have, and predicts every block
#' that has their mode, the others included.
#'
#' In a mode with `penalty = "smooth"` that is labelled by numbers or times, `newdata` and a data
#' frame `at` may have labels that were not fitted; see [rankfold_constraints]. The `fitted` means
#' of `newdata` have those levels after the fit's own.
#'
#' @inheritParams predict.rankfold_cp
#' @param object A fit from [gmmm()].
#' @param newdata A list, named by block, of new slices along `mode`. They may
#'   hold `NA`, and are joined with each other by label. Where a block has known
#'   offsets, give its new ones with [gmmm_block()]. Otherwise new counts have library sizes of
#'   their own.
#' @param covariates Data frame: those of the new samples, if the fit has any.
#' @param block Number or string: the block whose cells `at` names. Without `at`,
#'   that block's fitted values are returned.
#' @param mode Number or string: the mode that has new levels. By default it is
#'   the first mode that the blocks in `newdata` all have and share with others.
#' @param se `TRUE` for standard errors too, of the cells of `at` or of a whole `block`.
#' @section Standard errors:
#' They are those of a cell's mean, and exclude its noise; see [gmmm_noise()] for that.
#' `fit` plus or minus 1.96 `se` is a 95% interval, also for a sample absent from the
#' block. They come from the posterior, and so need `lambda = NULL` and the fit's data.
#' They are conditional on the selected components, and ignore any that were too weak to detect.
#' @return For `at`, a number per row; with `se = TRUE`, a data frame of `fit` and `se`,
#'   or for a whole block a list of those arrays. For `newdata`, a list of the new rows'
#'   `scores` and their `fitted` means, by block. A row with no observed cell is
#'   `NA`; a component that its blocks do not use is predicted from those that it
#'   is correlated with, and otherwise has a score of 0.
#' @examples
#' cars <- scale(mtcars)
#' fit <- gmmm(list(engine = cars[1:28, 2:4], road = cars[1:28, c(1, 6, 7)]))
#' predict(fit, newdata = list(engine = cars[29:32, 2:4]))$fitted$road
#' predict(fit, block = "road", at = data.frame("Valiant", "mpg"), se = TRUE)
#' @export
predict.rankfold_gmmm <- function(
  object,
  newdata = NULL,
  ...,
  covariates = NULL,
  block = NULL,
  at = NULL,
  mode = NULL,
  se = FALSE,
  threads = getOption("rankfold.threads", 2)
) {
  check_dots(...)
  object <- check_fit(object, "object")
  control <- new_control(threads)
  has_cells <- is_cell_request(newdata, at)
  se <- check_flag(se, "se")
  if (!is.null(newdata)) {
    if (se) {
      abort(
        "argument", "`se = TRUE` cannot be combined with `newdata`. Add the new samples to ",
        "`blocks` and refit."
      )
    }
    return(predict_samples(object, newdata, covariates, mode, control))
  }
  if (is.null(block) && !has_cells && !se) {
    return(fitted(object))
  }
  name <- select_block_name(object, block)
  if (has_cells) {
    at <- rename_cell_columns(object, name, at)
    object <- add_cell_smooth_levels(object, name, at)
  }
  rows <- get_fitted_rows(object, object$blocks[[name]])
  mean <- if (!has_cells) predict_block_grid(object, name, rows)
  if (!has_cells && !se) {
    return(mean)
  }
  grid_positions <- if (has_cells) {
    locate_block_cells(object, name, rows, at)
  } else {
    get_stored_positions(mean, seq_along(mean))
  }
  positions <- map_to_factor_rows(grid_positions, list(rows = rows))
  mean <- mean %||% predict_block_cells(object, name, positions)
  if (!se) {
    return(mean)
  }
  standard_errors <- compute_cell_standard_errors(object, name, positions, control)
  columns <- list(fit = mean, se = replace(mean, TRUE, standard_errors))
  if (has_cells) list2DF(columns) else columns
}

# Replaces the modes' display names among the columns of `at` by their names.
rename_cell_columns <- function(fit, name, at) {
  modes <- fit$blocks[[name]]$modes
  display_names <- get_display_titles(names(fit$factors), length(fit$factors), fit$blocks)
  columns <- match(display_names[match(modes, names(fit$factors))], colnames(at))
  needs_renaming <- !is.na(columns) & !modes %in% colnames(at)
  if (any(needs_renaming)) {
    colnames(at)[columns[needs_renaming]] <- modes[needs_renaming]
  }
  at
}

# Converts `at` to indices into `rows`.
locate_block_cells <- function(fit, name, rows, at) {
  modes <- fit$blocks[[name]]$modes
  labels <- Map(function(factor, rows) rownames(factor)[rows], fit$factors[modes], rows)
  locate_cells(at, lengths(rows), labels)
}
