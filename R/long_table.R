# Reading a long table: a row per cell, a column per mode, and a column of values. Several
# columns of values are the levels of one more mode.

# Returns the cells' positions and values, each mode's labels, and the dimensions.
read_long_table <- function(data, value, modes) {
  data <- as_plain_frame(data)
  if (!is.data.frame(data)) {
    abort_argument("data", "a data frame", data)
  }
  names <- clean_labels(names(data))
  if (ncol(data) == 1) {
    abort(
      "data", "`data` has the single column ", quote_text(names),
      ". If it came from a file, check `sep`."
    )
  }
  value <- check_selection(value, "value", ncol(data), names)
  if (length(value) == 0) {
    abort_argument("value", "one or more columns of `data`", value)
  }
  modes <- if (is.null(modes)) {
    # A separator at the end of each line leaves an empty column.
    setdiff(
      which(!vapply(data, function(column) is.logical(column) && all(is.na(column)), NA)),
      value
    )
  } else {
    check_selection(modes, "modes", ncol(data), names)
  }
  if (length(modes) + (length(value) > 1) < 2 || any(value %in% modes)) {
    abort(
      "data", "`data` needs at least ",
      if (length(value) == 1) {
        "two columns of labels besides its column"
      } else {
        "one column of labels besides its columns"
      },
      " of values, but `modes` is ",
      if (length(modes) > 0) format_list(quote_text(names[modes])) else "empty",
      " and `value` is ", format_list(quote_text(names[value])), "."
    )
  }
  check_distinct_labels(names[c(modes, value)], "the column names of `data`")
  values <- lapply(value, function(index) {
    read_values(check_column(data, index, "data"), names[index])
  })
  columns <- lapply(modes, function(index) {
    read_labels(check_column(data, index, "data"), names[index])
  })
  positions <- do.call(cbind, lapply(columns, `[[`, "positions"))
  rows <- find_labelled_rows(positions, values, names[modes])
  if (!is.null(rows)) {
    positions <- positions[rows, , drop = FALSE]
    values <- lapply(values, `[`, rows)
  }
  if (nrow(positions) == 0) {
    abort("data", "`data` has no rows that hold a cell.")
  }
  labels <- stats::setNames(lapply(columns, `[[`, "labels"), names[modes])
  check_no_total(mapply(`[`, labels, positions[nrow(positions), ]), values, "data")
  check_table_values(stack_value_columns(positions, stats::setNames(values, names[value]), labels))
}

# The cells of the named list `columns`. If it has several, they are the levels of a last mode.
stack_value_columns <- function(positions, columns, labels) {
  values <- columns[[1]]
  if (length(columns) > 1) {
    rows <- rep(seq_along(values), length(columns))
    variables <- rep(seq_along(columns), each = length(values))
    positions <- cbind(positions[rows, , drop = FALSE], variables, deparse.level = 0)
    values <- unlist(columns, use.names = FALSE)
    labels[[make.unique(c(names(labels), "variable"))[ncol(positions)]]] <- names(columns)
  }
  list(positions = positions, values = values, labels = labels, dim = unname(lengths(labels)))
}

# Returns `table` with NA for NaN.
check_table_values <- function(table) {
  # Beyond this magnitude, the sum of duplicate cells could overflow.
  if (max(table$values, -min(table$values, 0, na.rm = TRUE), na.rm = TRUE) > limits$largest_value) {
    invalid <- which(abs(table$values) > limits$largest_value)[1]
    cell <- new_sparse_tensor(
      table$positions[invalid, , drop = FALSE],
      table$values[invalid],
      table$dim,
      table$labels,
      "zero"
    )
    abort_cell_overflow(cell, 1, "data")
  }
  if (anyNA(table$values)) {
    table$values[is.nan(table$values)] <- NA
  }
  table
}

check_column <- function(data, index, arg) {
  column <- as_plain_column(data[[index]])
  if (!is_vector_column(column) || length(column) != nrow(data)) {
    abort_column(data, index, arg)
  }
  column
}

read_values <- function(column, name) {
  if (!is_label_column(column) && !is_time(column)) {
    return(as.double(as_numbers(column)))
  }
  offender <- find_non_number(column)
  if (!is.null(offender)) {
    abort_non_number(offender, format_column_name(name, "data"))
  }
  suppressWarnings(as.numeric(clean_labels(column)))
}

# Surrounding whitespace is ignored, and an empty label is missing.
read_labels <- function(column, name) {
  column <- as_keys(column)
  distinct <- if (is.factor(column)) levels(column) else unique(column)
  if (!is.character(distinct)) {
    distinct <- sort(distinct, method = "radix")
  }
  codes <- if (is.factor(column)) as.integer(column) else match(column, distinct)
  labels <- keys <- as_labels(distinct)
  if (is.character(distinct)) {
    labels <- clean_labels(labels)
    keys <- as_value_keys(labels)
  } else if (anyDuplicated(keys)) {
    abort(
      "label", format_column_name(name, "data"), " has different values that all read ",
      quote_text(keys[anyDuplicated(keys)]), ". Round them, or make them numbers."
    )
  }
  retained <- which(!is.na(keys) & nzchar(keys) & !duplicated(keys))
  if (is.character(column)) {
    coordinates <- parse_numeric_labels(labels[retained]) %||% numeric(length(retained))
    retained <- retained[order(coordinates, labels[retained], method = "radix")]
  }
  list(
    positions = if (identical(retained, seq_along(keys))) {
      codes
    } else {
      match(keys, keys[retained])[codes]
    },
    labels = labels[retained]
  )
}

# The rows that are not wholly empty, or NULL for all of them. `values` is a list of columns.
find_labelled_rows <- function(positions, values, names) {
  if (!anyNA(positions)) {
    return(NULL)
  }
  missing_counts <- rowSums(is.na(positions))
  is_empty <- missing_counts == ncol(positions) & Reduce(`&`, lapply(values, is.na))
  partial <- which(missing_counts > 0 & !is_empty)
  if (length(partial) > 0) {
    column <- names[is.na(positions[partial[1], ])][1]
    abort(
      "label", "Row ", partial[1], " of `data` has no label in column ", quote_text(column),
      ". If that column is not a mode, name the modes in `modes`."
    )
  }
  which(!is_empty)
}

# Sorts the cells into array order. Duplicates are summed if `absent` is "zero", and else an error.
merge_duplicate_cells <- function(positions, values, labels, absent) {
  sorted <- order_positions(positions)
  positions <- positions[sorted, , drop = FALSE]
  values <- values[sorted]
  is_first <- core_flag_run_starts(positions)
  if (all(is_first)) {
    return(list(positions = positions, values = values))
  }
  if (absent == "missing") {
    abort(
      "data", "`data` repeats the cell ",
      format_cell_name(positions[which(!is_first)[1], ], labels),
      ". Give each cell one row, or add the column that tells the rows apart to `modes`."
    )
  }
  list(
    positions = positions[is_first, , drop = FALSE],
    values = as.vector(rowsum(values, cumsum(is_first), reorder = FALSE))
  )
}

order_positions <- function(positions) {
  do.call(
    order,
    c(lapply(rev(seq_len(ncol(positions))), function(mode) positions[, mode]), method = "radix")
  )
}
