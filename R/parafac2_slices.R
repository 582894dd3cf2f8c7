# PARAFAC2's data: a list of matrices of doubles with the same columns. Its attributes are the
# modes' `titles`, and whether it `was_array`.

# The slices to fit, validated as by `as_data()`.
as_slice_data <- function(x) {
  if (is_single_block(x)) {
    return(as_slice_list(as_data(x)))
  }
  for (index in which(vapply(x, is.data.frame, NA))) {
    move_keys_to_row_names(x[[index]], paste0("x[[", index, "]]"))
  }
  slices <- as_slice_list(x)
  if (all(slices[[1]] == 1, na.rm = TRUE)) {
    check_not_only_ones(do.call(rbind, unname(slices)), "x")
  }
  slices
}

as_slice_list <- function(x, arg = "x") {
  if (is_single_block(x)) {
    return(split_array_slices(as_dense(as_tensor(x, arg), arg), arg))
  }
  if (length(x) == 0) {
    abort_argument(arg, "a list of one or more matrices", x)
  }
  slices <- Map(x, paste0(arg, "[[", seq_along(x), "]]"), f = function(slice, arg) {
    slice <- as_bare_array(as_tensor(
      move_keys_to_row_names(slice, arg, features = character()),
      arg
    ))
    if (!is.matrix(slice)) {
      abort_argument(arg, "a matrix", slice)
    }
    if (is.double(slice)) slice else slice + 0
  })
  check_no_coordinate_column(slices, arg)
  columns <- join_stacked_levels(2, stats::setNames(slices, seq_along(slices)), arg)
  column_count <- max(unlist(columns$rows))
  slices <- Map(slices, columns$rows, f = function(slice, indices) {
    all_indices <- seq_len(column_count)
    if (identical(indices, all_indices)) {
      slice
    } else {
      slice[, match(all_indices, indices), drop = FALSE]
    }
  })
  if (!identical(colnames(slices[[1]]), columns$labels)) {
    colnames(slices[[1]]) <- columns$labels
  }
  structure(slices, titles = get_slice_titles(names(dimnames(x[[1]]))), was_array = FALSE)
}

split_array_slices <- function(x, arg) {
  if (length(dim(x)) != 3) {
    abort(
      "data", "`", arg, "` must be a list of matrices or have 3 modes, not ", length(dim(x)), "."
    )
  }
  slices <- lapply(seq_len(dim(x)[3]), function(slice) {
    array(as.double(x[, , slice]), dim(x)[1:2], dimnames(x)[1:2])
  })
  titles <- get_slice_titles(names(dimnames(x)))
  structure(
    slices,
    names = dimnames(x)[[3]],
    titles = titles,
    was_array = TRUE,
    scaling = get_valid_scaling(x)
  )
}

get_slice_titles <- function(names) {
  names <- c(names, character(3))[1:3]
  make.unique(ifelse(is.na(names) | !nzchar(names), c("rows", "columns", "slices"), names))
}

# Rows have labels only if every slice has the same.
get_slice_labels <- function(slices) {
  row_labels <- unique(lapply(slices, rownames))
  labels <- list(if (length(row_labels) == 1) row_labels[[1]], colnames(slices[[1]]), names(slices))
  stats::setNames(labels, attr(slices, "titles"))
}

get_slice_dim <- function(slices) {
  c(max(vapply(slices, nrow, 1L)), ncol(slices[[1]]), length(slices))
}

# The dimensions and labels, as an empty sparse tensor.
get_slice_shape <- function(slices) {
  new_sparse_tensor(
    matrix(0L, 0, 3), numeric(), get_slice_dim(slices), get_slice_labels(slices), "missing"
  )
}

# One array, in which the shorter slices are padded with NA.
stack_padded_slices <- function(slices, dims = get_slice_dim(slices)) {
  check_cell_count(prod(dims), limits$result_cells, "The slices, as one array,")
  x <- array(NA_real_, dims, get_slice_labels(slices))
  for (index in seq_along(slices)) {
    x[seq_len(nrow(slices[[index]])), , index] <- slices[[index]]
  }
  x
}

with_slice_labels <- function(fit, slices) {
  labels <- get_slice_labels(slices)
  fit$factors <- Map(`rownames<-`, fit$factors, labels[-1])
  names(fit$factors) <- names(labels)[-1]
  fit$profiles <- Map(fit$profiles, slices, f = function(profile, slice) {
    `rownames<-`(profile[seq_len(nrow(slice)), , drop = FALSE], rownames(slice))
  })
  names(fit$profiles) <- names(slices)
  fit[c("row_title", "was_array")] <- list(names(labels)[1], attr(slices, "was_array"))
  fit$scaling <- attr(slices, "scaling")
  fit
}

# The core's input: the `values` of the non-empty slices, whose indices are `slice_indices`. For
# each, `rows` has the indices of its `modelled` rows, and of the `observed` subset of those.
build_parafac2_problem <- function(slices, rank, control, arg = "x") {
  summaries <- Map(slices, seq_along(slices), f = function(slice, index) {
    summarize_tensor(slice, paste0(arg, "[[", index, "]]"), control, allow_empty = TRUE)
  })
  get_field <- function(name) {
    unname(vapply(summaries, function(summary) as.double(summary[[name]]), 1))
  }
  slice_indices <- which(get_field("observed") > 0)
  if (length(slice_indices) == 0 && arg == "x") {
    abort("data", "`x` has no observed cell: every value is missing (NA).")
  }
  has_missing <- get_field("complete")[slice_indices] == 0
  observed_rows <- Map(slices[slice_indices], has_missing, f = function(slice, has_missing) {
    if (has_missing) which(rowSums(!is.na(slice)) > 0) else seq_len(nrow(slice))
  })
  row_union <- sort(unique(unlist(observed_rows, use.names = FALSE)))
  rows <- lapply(observed_rows, function(observed) {
    list(observed = observed, modelled = row_union[row_union <= max(observed)])
  })
  # A slice with fewer than `rank` rows is padded with missing rows.
  values <- Map(slices[slice_indices], rows, f = function(slice, rows) {
    modelled <- rows$modelled[seq_len(max(length(rows$modelled), rank))]
    if (identical(modelled, seq_len(nrow(slice)))) slice else slice[modelled, , drop = FALSE]
  })
  cell_count <- sum(as.double(lengths(values)))
  observed_count <- sum(get_field("observed"))
  parameter_count <- rank * sum(vapply(values, nrow, 1), ncol(slices[[1]]))
  # Padding rows cannot make the fit diverge, so they do not count towards the ridge.
  modelled_cell_count <- sum(lengths(lapply(rows, `[[`, "modelled"))) * as.double(ncol(slices[[1]]))
  norm <- compute_column_norms(cbind(get_field("norm")))
  list(
    values = unname(values),
    slice_indices = slice_indices,
    rows = rows,
    is_empty_column = if (all(has_missing)) {
      Reduce(`&`, lapply(values, is_empty_column))
    } else {
      FALSE
    },
    complete = observed_count == cell_count,
    observed = observed_count,
    ridge_per_loss = ridge_options$prior_precision_factor *
      compute_model_ridge(observed_count, modelled_cell_count, parameter_count),
    norm = norm,
    scale = compute_unit_scale(norm)
  )
}

is_empty_column <- function(x) colSums(!is.na(x)) == 0

# Each slice has its own rows, so the core finds a profile's peak in storage order.
check_sorted_rows <- function(slices) {
  for (labels in unique(lapply(slices, rownames))) {
    if (!is_monotone(parse_label_coordinates(labels))) {
      abort(
        "label", "`unimodal` needs each slice's rows in the order of their labels, not ",
        format_list(quote_text(labels), max_count = 4), ". Sort the rows, or remove the labels."
      )
    }
  }
}
