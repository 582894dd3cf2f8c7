# Known offsets of a block's link: a vector along one mode, or an array with a value per cell.

check_offsets <- function(offsets, x) {
  if (is_bool(offsets)) {
    return(as.vector(offsets))
  }
  if (is.data.frame(offsets) || isS4(offsets)) {
    offsets <- as_dense(offsets, "offsets")
  }
  offsets <- as_numbers(offsets)
  is_per_cell <- identical(as.integer(dim(offsets)), as.integer(dim(x)))
  if (!is.numeric(offsets) || !(is_per_cell || length(offsets) %in% dim(x))) {
    expected <- paste0(
      "TRUE, FALSE, or numbers: one for each of the ", nrow(x), " samples, or an array of ",
      format_dimensions(dim(x))
    )
    abort_argument("offsets", expected, offsets)
  }
  if (is_per_cell) {
    offsets <- as_bare_array(reorder_by_labels(offsets, dimnames(x))) + 0
    is_missing <- is.na(if (is.data.frame(x)) x else as_dense(x))
  } else {
    offsets <- as.double(offsets)[match_offset_labels(offsets, x)]
    is_missing <- FALSE
  }
  is_invalid <- !is.finite(offsets) | abs(offsets) > limits$largest_value
  invalid_index <- which(is_invalid & !is_missing)[1]
  if (!is.na(invalid_index)) {
    abort(
      "argument", "`offsets` has ", offsets[invalid_index], " at ",
      format_cell_name(arrayInd(invalid_index, dim(offsets) %||% length(offsets)), NULL),
      "; it must be finite. Remove samples whose library size is 0."
    )
  }
  mean_offset <- mean(c(offsets[is.finite(offsets)], if (all(is_missing)) 0))
  replace(offsets, !is.finite(offsets), mean_offset)
}

# Returns the permutation that aligns the vector `offsets` with `x`. The sample mode is not yet
# known, so its labels may match any mode of the same length.
match_offset_labels <- function(offsets, x) {
  labels <- names(offsets) %||% rownames(offsets)
  mode_labels <- Find(
    function(candidate) setequal(as_label_keys(candidate), as_label_keys(labels)),
    dimnames(x)[dim(x) == length(offsets)]
  )
  order_by_name(labels, mode_labels, length(offsets))
}

# Returns the dimension that the vector `offsets` runs along: a sample dimension of the same length,
# or else the first dimension of that length.
find_offset_dimension <- function(offsets, dimensions, sample_positions) {
  candidates <- which(dimensions == length(offsets))
  c(intersect(sample_positions, candidates), candidates)[1]
}

# Returns the known offsets at `positions`, which index the block's levels. Levels that only other
# blocks have are NA in `positions`, and get the mean offset.
get_cell_offsets <- function(block, positions) {
  values <- block$known[if (is.array(block$known)) positions else positions[, block$offset_mode]]
  replace(values, is.na(values), mean(block$known))
}

# As `get_cell_offsets()`, on the grid of `levels`, one index vector per mode.
get_grid_offsets <- function(block, levels) {
  values <- if (is.array(block$known)) {
    do.call(`[`, c(list(block$known), levels))
  } else {
    stride <- prod(lengths(levels)[seq_len(block$offset_mode - 1)])
    rep(block$known[levels[[block$offset_mode]]], each = stride)
  }
  rep_len(replace(values, is.na(values), mean(block$known)), prod(lengths(levels)))
}
