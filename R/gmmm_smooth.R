# The levels of a GMMM fit's smooth modes that have no data: fitted ones, and those that `predict()`
# is asked for.

get_smooth_mode_names <- function(fit) names(which(fit$settings$penalty == "smooth"))

# Applies `transform` to each matrix with a row per level of `mode`: the factor, its standard
# errors, and the blocks' main effects and covariate coefficients.
map_mode_parameters <- function(fit, mode, transform) {
  fit$factors[[mode]] <- transform(fit$factors[[mode]])
  fit$standard_errors[[mode]] <- unname(abs(transform(fit$standard_errors[[mode]])))
  fit$blocks <- lapply(fit$blocks, function(block) {
    position <- match(mode, block$modes)
    if (!is.na(position) && block$offsets) {
      block$effects[[position]] <- as.vector(transform(cbind(block$effects[[position]])))
    }
    if (!is.null(block$coefficients)) {
      sample_position <- match(fit$covariates$mode, block$modes)
      if (position %in% get_coefficient_dimension(block, sample_position)) {
        block$coefficients <- transform(block$coefficients)
      }
    }
    block
  })
  fit
}

interpolate_unobserved_levels <- function(fit, layout) {
  for (mode in names(layout$modes)) {
    shape <- layout$modes[[mode]]$shape
    coordinates <- if (isTRUE(shape$smooth)) shape$coordinates[[1]]
    unobserved <- fit$unobserved[[mode]]
    if (length(unobserved) == 0 || length(coordinates) - length(unobserved) < 2) {
      next
    }
    fit <- map_mode_parameters(fit, mode, function(values) {
      values[unobserved, ] <- interpolate_columns(
        values[-unobserved, , drop = FALSE], coordinates[-unobserved], coordinates[unobserved]
      )
      values
    })
    fit$unobserved[[mode]] <- integer()
  }
  fit
}

# Extends the smooth `mode` to the labels in `values`. The added rows belong to no block.
add_gmmm_smooth_levels <- function(fit, mode, values, arg) {
  labels <- rownames(fit$factors[[mode]])
  new_labels <- find_new_smooth_labels(values, labels, arg, mode)
  if (length(new_labels) == 0) {
    return(fit)
  }
  if (identical(fit$covariates$mode, mode)) {
    abort(
      "label", "`", arg, "` has the new label ", quote_text(new_labels[1]), " for ", mode,
      ", but the fit has `covariates` only for the fitted levels of that mode."
    )
  }
  map_mode_parameters(fit, mode, function(values) append_smooth_rows(values, labels, new_labels))
}

# Extends the smooth modes of block `name` to the labels that `at` has.
add_cell_smooth_levels <- function(fit, name, at) {
  modes <- fit$blocks[[name]]$modes
  for (position in which(modes %in% get_smooth_mode_names(fit))) {
    values <- get_cell_labels(at, modes)[[position]]
    fit <- add_gmmm_smooth_levels(fit, modes[position], values, "at")
  }
  fit
}

# Extends the smooth modes of block `name`, except `sample_mode`, to the labels of the new slices
# `x`. Every block with such a mode gets the levels that block `name` lacked.
add_newdata_smooth_levels <- function(fit, name, x, sample_mode) {
  block <- fit$blocks[[name]]
  is_extensible <- block$labelled &
    block$modes %in% setdiff(get_smooth_mode_names(fit), sample_mode)
  if (!any(is_extensible)) {
    return(fit)
  }
  arg <- paste0("newdata$", name)
  labels <- get_block_labels(fit, block)
  sample_position <- match(sample_mode, block$modes)
  requested_labels <- get_newdata_labels(
    encode_block_data(x, block, labels, arg), lengths(block$rows), unname(labels), sample_position
  )
  for (position in which(is_extensible & lengths(requested_labels) > 0)) {
    mode <- block$modes[position]
    fit <- add_gmmm_smooth_levels(fit, mode, requested_labels[[position]], arg)
    mode_labels <- rownames(fit$factors[[mode]])
    rows <- match_labels(requested_labels[[position]], mode_labels, arg, mode)
    rows <- setdiff(rows, block$rows[[position]])
    if (length(rows) > 0) {
      check_scaling_allows_new_levels(
        block$scaling, position, sample_position, mode_labels[rows], mode
      )
      fit$blocks <- lapply(fit$blocks, append_block_levels, mode, rows)
    }
  }
  fit
}

# Adds those `rows` of `mode` that `block` lacks, with the average noise and known offset.
append_block_levels <- function(block, mode, rows) {
  position <- match(mode, block$modes)
  if (is.na(position)) {
    return(block)
  }
  rows <- setdiff(rows, block$rows[[position]])
  block$rows[[position]] <- c(block$rows[[position]], rows)
  append_value <- function(values, value) c(values, rep(value, length(rows)))
  if (length(block$dispersion) > 0) {
    scales <- block$dispersion[[position]]$scales
    geometric_mean <- exp(mean(log(scales), na.rm = TRUE))
    block$dispersion[[position]]$scales <- append_value(scales, geometric_mean)
  }
  if (isTRUE(block$offset_mode == position)) {
    block$known <- append_value(block$known, mean(block$known))
  }
  if (position == block$features) {
    fields <- names(which(lengths(block[c("min_variances", "cell_deviances")]) > 1))
    block[fields] <- lapply(block[fields], function(values) append_value(values, mean(values)))
  }
  block
}

# Gives the smooth modes of a resumed `problem` their roughness penalty, on all of the fit's levels.
with_smooth_shapes <- function(problem, fit) {
  for (mode in get_smooth_mode_names(fit)) {
    factor <- fit$factors[[mode]]
    problem$modes[[mode]]$shape <-
      as_core_constraints(list(smooth = TRUE), nrow(factor), list(rownames(factor)))
  }
  problem
}
