# The range of values that each family of a block allows.

compute_binomial_scales <- function(block) {
  x <- block$x
  level_count <- max(length(block$family), length(block$size), if (!is.null(block$coding)) ncol(x))
  scales <- list(
    lowest = numeric(level_count),
    step = rep(1, level_count),
    size = rep_len(block$size, level_count)
  )
  label_counts <- rep(lengths(block$coding$labels), block$coding$width)
  for (level in which(rep_len(block$family == "scaled_binomial", level_count))) {
    scale_points <- if (isTRUE(label_counts[level] > 0)) {
      seq_len(label_counts[level])
    } else {
      find_distinct_values(if (level_count == 1) x else take_levels(x, length(dim(x)), level))
    }
    scales$lowest[level] <- scale_points[1]
    scales$size[level] <- max(length(scale_points) - 1, 1)
    # The floor keeps `step` positive for a single-valued scale, which is predicted as that value.
    scales$step[level] <- max(diff(range(scale_points)) / scales$size[level], 1e-100)
  }
  lapply(scales, collapse_equal_values)
}

find_distinct_values <- function(x) {
  has_implicit_zeros <- has_absent_zeros(x) && length(x$values) < prod(dim(x))
  values <- sort(unique(c(as.double(get_stored_values(x)), if (has_implicit_zeros) 0)))
  if (length(values) > 0) values else 0
}

check_block_values <- function(block, arg) {
  check_lognormal_values(block, arg)
  is_bounded <- get_family_field(block$family, "loss") %in% c("binomial", "negative_binomial")
  if (!any(is_bounded)) {
    return(invisible())
  }
  level_stats <- summarize_levels(block$x, new_control())
  parameters <- lapply(
    block[c("family", "size", "lowest", "step")],
    rep_len,
    length(level_stats$whole)
  )
  needs_integers <- is_bounded & parameters$family != "scaled_binomial"
  max_values <- parameters$lowest +
    parameters$step * parameters$size * (1 + 1e-12 * !needs_integers)
  max_values[needs_integers] <- apply_family_function(
    "max_value", parameters$family[needs_integers], parameters$size[needs_integers]
  )
  is_invalid <- (needs_integers & !level_stats$whole) | level_stats$smallest < parameters$lowest |
    level_stats$largest > max_values
  level <- which(is_invalid & is_bounded & level_stats$observed > 0)[1]
  if (is.na(level)) {
    return(invisible())
  }
  parameters <- lapply(parameters, `[`, level)
  cells <- list_level_cells(block$x, level)[[1]]
  values <- get_stored_values(block$x)[cells]
  requirement <- if (needs_integers[level]) {
    family_records[[parameters$family]]$format_requirement(parameters$size)
  } else {
    max_value <- signif(max_values[level], 10)
    paste("the fit's scale runs from", parameters$lowest, "to", max_value)
  }
  is_out_of_range <- values < parameters$lowest | values > max_values[level]
  invalid_indices <- which(is_out_of_range | (needs_integers[level] & values != trunc(values)))
  if (length(invalid_indices) == 0) {
    abort("data", "`", arg, "` has implicit zeros; ", requirement, ".")
  }
  abort_cell(block$x, cells[invalid_indices[1]], arg, requirement)
}

# A family that was chosen accepts any new value: see `transform_cell_values()`.
check_lognormal_values <- function(block, arg) {
  if (
    !"lognormal" %in% block$family || isTRUE(block[["chosen"]]) || !is.null(block[["min_positive"]])
  ) {
    return(invisible())
  }
  needs_check <- block$family == "lognormal" & is.na(block[["detection_limit"]] %||% NA)
  x <- if (has_absent_zeros(block$x)) as_dense(block$x, arg) else block$x
  index <- which(get_stored_values(x) <= 0 & broadcast_to_cells(needs_check, x, length(dim(x))))[1]
  if (!is.na(index)) {
    abort_cell(x, index, arg, "lognormal values must be positive, or under a `detection_limit`")
  }
}
