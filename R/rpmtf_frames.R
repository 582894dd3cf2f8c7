# The frame matrix: the unfolding of an array that has a column for each level of its last mode.

get_frame_matrix_dim <- function(dim) unname(c(prod(dim[-length(dim)]), dim[length(dim)]))

# The pixels of a video have no labels.
get_frame_labels <- function(x) {
  labels <- get_mode_labels(x)
  list(rows = if (length(labels) == 2) labels[[1]], columns = labels[[length(labels)]])
}

# A view of `x` as its frame matrix, without a copy.
as_frame_cells <- function(x, scale = 1) {
  dimensions <- get_frame_matrix_dim(dim(x))
  check_cell_count(dimensions[1], .Machine$integer.max, "A frame")
  replace(as_cells(x, scale), "dim", list(as.integer(dimensions)))
}

# The product of two factors in the shape of the fit's data, `NA` in the `empty` rows and columns.
reconstruct_frames <- function(factors, fit, empty = fit$empty, labels = fit$dimnames) {
  dimensions <- vapply(factors, nrow, 1L)
  check_cell_count(prod(dimensions), limits$result_cells, "The low-rank part")
  values <- core_expand_kruskal(factors, rep(1, ncol(factors[[1]])), new_control())
  dim(values) <- dimensions
  values[empty[[1]], ] <- NA
  values[, empty[[2]]] <- NA
  if (length(fit$dim) > 2) {
    dim(values) <- c(fit$dim[-length(fit$dim)], dimensions[2])
  }
  dimnames(values) <- labels
  values
}

record_orientations <- c("rows", "columns")

get_record_mode <- function(fit) match(fit$records, record_orientations)

# Reorders `pair` from (records, variables) to (rows, columns), or back. `mode` is the records'.
orient_pair <- function(pair, mode) if (mode == 1) pair else rev(pair)
