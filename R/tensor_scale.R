#' Centre and scale a tensor
#'
#' Centring *across* a mode subtracts the mean of each fibre along it: across
#' samples, it removes the average sample. Scaling *within* a mode divides each
#' of its slices by its root mean square: within variables, it gives each the
#' same magnitude. Only these two forms leave a CP structure intact. Centring comes
#' first, and `NA` cells are left out of every mean.
#'
#' The steps are recorded. A model fitted to the result takes raw new data in
#' [predict()], and applies the same steps to it; subsets of the result
#' itself are recognised, and not scaled twice. Fitted values and predictions
#' are on the centred and scaled scale. So are the factors: after scaling within
#' samples, a sample and its dilution look alike. [cp_scores()] undoes that.
#'
#' @param x A numeric array, matrix or data frame.
#' @param center Numbers or strings: the modes to centre across.
#' @param scale Numbers or strings: the modes to scale within.
#' @return An array of class `rankfold_scaled`, with the steps in its attribute
#'   `"scaling"`.
#' @references Bro, R. and Smilde, A. K. (2003). Centering and scaling in
#'   component analysis. *Journal of Chemometrics*, 17, 16-33.
#' @examples
#' flowers <- tensor_scale(iris3[1:40, , ], center = 1, scale = 2)
#' fit <- cp_als(flowers, 2)
#' predict(fit, iris3[41:43, , ])
#' @export
tensor_scale <- function(x, center = NULL, scale = NULL) {
  check_required(x)
  x <- as_dense(as_data(x))
  summarize_tensor(x, "x", new_control())
  create_steps <- function(kind, modes) {
    modes <- check_mode(modes %||% integer(), x, kind, single = FALSE)
    lapply(modes, function(mode) list(kind = kind, mode = mode))
  }
  steps <- c(create_steps("center", center), create_steps("scale", scale))
  earlier_steps <- get_valid_scaling(x)
  x <- as_bare_array(x)
  for (index in seq_along(steps)) {
    steps[[index]]$values <- compute_step_values(x, steps[[index]])
    x <- apply_step(x, steps[[index]])
  }
  mark_scaled(x, c(earlier_steps, steps))
}

get_scaling <- function(x) attr(x, "scaling", exact = TRUE)

# The steps that a fit records. NULL for a subset that dropped a mode, to which they do not apply.
get_valid_scaling <- function(x) if (is_scaling(get_scaling(x), dim(x))) get_scaling(x)

mark_scaled <- function(x, steps) {
  structure(x, scaling = steps, class = c("rankfold_scaled", class(x)))
}

compute_step_values <- function(x, step) {
  level_count <- dim(x)[[step$mode]]
  if (step$kind == "center") {
    fibres <- if (step$mode == 1) x else tensor_unfold(x, step$mode)
    return(replace_na_with_zero(.colMeans(
      fibres,
      level_count,
      length(x) / level_count,
      na.rm = TRUE
    )))
  }
  control <- new_control()
  max_magnitude <- max(core_summarize(as_cells(x), control)$largest, 1e-300)
  stride <- get_mode_stride(x, step$mode)
  squares <- .colSums((x / max_magnitude)^2, stride, length(x) / stride, na.rm = TRUE)
  counts <- count_observed_per_level(x, control)[[step$mode]]
  scales <- max_magnitude *
    sqrt(.rowSums(squares, level_count, length(squares) / level_count) / counts)
  replace(scales, is.na(scales) | scales == 0, 1)
}

apply_step <- function(x, step) {
  stride <- get_mode_stride(x, step$mode)
  if (step$kind == "scale") {
    return(x / rep(step$values, each = stride))
  }
  means <- matrix(step$values, stride)
  cell_means <- means[, rep.int(seq_len(ncol(means)), rep.int(dim(x)[[step$mode]], ncol(means)))]
  dim(cell_means) <- NULL
  x - cell_means
}

# Applies `steps` to new slices along `mode`. Statistics of single slices are recomputed, and
# statistics across slices are taken from `steps`.
apply_scaling <- function(x, steps, mode) {
  for (index in seq_along(steps)) {
    x <- as_bare_array(as_dense(x, "newdata"))
    step <- steps[[index]]
    if ((step$mode == mode) == (step$kind == "scale")) {
      steps[[index]]$values <- compute_step_values(x, step)
    }
    x <- apply_step(x, steps[[index]])
  }
  if (length(steps) > 0) structure(x, scaling = steps) else x
}

# The product of what each level of `mode` was divided by.
get_scaling_divisors <- function(steps, mode) {
  divisors <- 1
  for (step in steps) {
    if (step$kind == "scale" && step$mode == mode) divisors <- divisors * step$values
  }
  divisors
}

is_scaling <- function(steps, dim) {
  is_step <- function(step) {
    is.list(step) &&
      is_string(step$kind) &&
      is_whole(step$mode, 1) &&
      step$mode %in% seq_along(dim) &&
      is_finite_numeric(
        step$values,
        if (step$kind == "center") prod(dim[-step$mode]) else dim[step$mode]
      )
  }
  is.null(steps) || (is.list(steps) && all(vapply(steps, is_step, NA)))
}

#' @export
`[.rankfold_scaled` <- function(x, ...) {
  result <- NextMethod()
  if (...length() < length(dim(x)) || is.null(dim(x))) {
    return(result)
  }
  # A subset keeps the steps, restricted to its levels.
  subscripts <- as.list(substitute(list(...)))[-1]
  levels <- lapply(dim(x), seq_len)
  for (mode in seq_along(levels)[nzchar(as.character(subscripts[seq_along(levels)]))]) {
    levels[[mode]] <- stats::setNames(levels[[mode]], dimnames(x)[[mode]])[...elt(mode)]
  }
  mark_scaled(unclass(result), lapply(get_scaling(x), subset_step, levels, dim(x)))
}

subset_step <- function(step, levels, dim) {
  step$values <- if (step$kind == "scale") {
    step$values[levels[[step$mode]]]
  } else {
    as.vector(do.call(`[`, c(list(array(step$values, dim[-step$mode])), levels[-step$mode])))
  }
  step
}

#' @export
print.rankfold_scaled <- function(x, ...) {
  print(structure(unclass(x), scaling = NULL), ...)
  invisible(x)
}
