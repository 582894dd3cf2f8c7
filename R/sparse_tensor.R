#' Make a tensor from a long table
#'
#' Both functions take a table with a row for each cell. `dense_tensor()` gives
#' an ordinary array. `sparse_tensor()` stores only the rows that the table has,
#' and fits to it cost time and memory in proportion to those.
#'
#' A mode's labels are its factor levels, or else its sorted distinct values.
#' The order of the rows does not matter, wholly empty rows are skipped, and
#' spaces around labels and numbers are ignored.
#'
#' @param data A data frame.
#' @param value Strings or numbers: the columns that hold the cells' values. Several become the
#'   levels of a last mode, `variable`, so a table of visits gives subjects by times by variables.
#' @param absent String: what a cell without a row is. With `"zero"`, as for
#'   counts, repeated cells add up. With `"missing"`, as for ratings and
#'   measurements, a repeated cell is an error.
#' @param modes Strings or numbers: the columns that are modes, in order. By
#'   default, all but `value`.
#' @return `dense_tensor()` returns an array with dimension names.
#'   `sparse_tensor()` returns an object with methods for [dim()], [dimnames()],
#'   [as.array()] and [as.data.frame()], and that every fitting function takes.
#' @examples
#' growth <- dense_tensor(ChickWeight, "weight", modes = c("Chick", "Time"))
#' growth[1:3, 1:4]
#'
#' air <- dense_tensor(airquality, c("Ozone", "Wind", "Temp"), modes = c("Month", "Day"))
#' air["5", 1:3, ]
#'
#' people <- sparse_tensor(as.data.frame(Titanic), "Freq", absent = "zero")
#' people
#' @export
sparse_tensor <- function(data, value, absent, modes = NULL) {
  check_required(data)
  check_required(value)
  check_required(absent, "Use \"zero\" for counts, or \"missing\" for ratings.")
  absent <- check_choice(absent, "absent", c("zero", "missing"))
  convert_table_to_sparse(read_long_table(data, value, modes), absent)
}

#' @rdname sparse_tensor
#' @export
dense_tensor <- function(data, value, absent = "missing", modes = NULL) {
  check_required(data)
  check_required(value)
  absent <- check_choice(absent, "absent", c("zero", "missing"))
  table <- read_long_table(data, value, modes)
  dense <- create_empty_array(table$dim, table$labels, absent)
  cells <- compute_linear_indices(table$positions, table$dim)
  # Only a table that repeats cells needs sorting.
  if (sum(replace(logical(length(dense)), cells, TRUE)) < length(cells)) {
    return(as.array(convert_table_to_sparse(table, absent)))
  }
  dense[cells] <- table$values
  dense
}

convert_table_to_sparse <- function(table, absent) {
  cells <- merge_duplicate_cells(table$positions, table$values, table$labels, absent)
  new_sparse_tensor(cells$positions, cells$values, table$dim, table$labels, absent)
}

create_empty_array <- function(dim, labels, absent) {
  check_cell_count(prod(dim), limits$result_cells, "A dense array", " Keep it a `sparse_tensor()`.")
  array(if (absent == "zero") 0 else NA_real_, dim, labels)
}

compute_linear_indices <- function(positions, dim) {
  strides <- get_strides(dim)
  drop(positions %*% strides) - (sum(strides) - 1)
}

# The cells must be distinct. They are kept in array order, which the core relies on.
new_sparse_tensor <- function(positions, values, dim, dimnames, absent) {
  retained <- if (absent == "missing" && anyNA(values)) which(!is.na(values))
  if (!core_is_in_array_order(positions, dim)) {
    sorted <- order_positions(positions)
    retained <- if (is.null(retained)) sorted else sorted[!is.na(values[sorted])]
  }
  if (!is.null(retained)) {
    positions <- positions[retained, , drop = FALSE]
    values <- values[retained]
  }
  structure(
    list(
      positions = positions,
      values = as.double(values),
      dim = as.integer(dim),
      dimnames = dimnames,
      absent = absent
    ),
    class = "rankfold_sparse"
  )
}

is_sparse <- function(x) inherits(x, "rankfold_sparse")

check_sparse <- function(x, arg) {
  check_tensor_fields(x, arg, "sparse_tensor", list(
    dim = require_dimensions(),
    dimnames = require_dimnames(x$dim),
    values = require_condition(is.double, "a double vector"),
    absent = require_choice(c("zero", "missing")),
    positions = function(value, path) {
      dims <- c(length(x$values), length(x$dim))
      if (!identical(dim(value), dims)) {
        abort_field(path, paste("a matrix of size", format_dimensions(dims)), value)
      }
      if (!is.integer(value)) abort_field(path, "of type integer", actual = typeof(value))
      if (!core_is_in_array_order(value, x$dim)) {
        expected <- paste("distinct cells of a", format_dimensions(x$dim), "array in array order")
        abort_field(path, expected, actual = "duplicated, unsorted or out of bounds")
      }
    }
  ))
  x
}

# Whether these can be the dimensions and the dimension names of a tensor.
is_valid_shape <- function(dim, labels) {
  is.integer(dim) &&
    length(dim) >= 2 &&
    !anyNA(dim) &&
    all(dim >= 0) &&
    (is.null(labels) ||
      (is.list(labels) &&
        length(labels) == length(dim) &&
        all(
          vapply(labels, is.null, NA) | (vapply(labels, is.character, NA) & lengths(labels) == dim)
        )))
}

convert_matrix_to_sparse <- function(x, absent = "zero") {
  x <- methods::as(methods::as(methods::as(x, "CsparseMatrix"), "generalMatrix"), "dMatrix")
  positions <- cbind(x@i + 1L, rep.int(seq_len(ncol(x)), diff(x@p)))
  new_sparse_tensor(positions, x@x, dim(x), dimnames(x), absent)
}

convert_dense_to_sparse <- function(x, observed) {
  new_sparse_tensor(get_stored_positions(x, observed), x[observed], dim(x), dimnames(x), "missing")
}

# A data frame with a column of labels, or of positions, for each mode.
tabulate_labels <- function(positions, labels) {
  columns <- lapply(seq_len(ncol(positions)), function(mode) {
    if (is.null(labels[[mode]])) positions[, mode] else labels[[mode]][positions[, mode]]
  })
  list2DF(stats::setNames(columns, get_mode_titles(names(labels), ncol(positions))))
}

#' @export
dim.rankfold_sparse <- function(x) x[["dim"]]

#' @export
dimnames.rankfold_sparse <- function(x) x[["dimnames"]]

#' @export
as.array.rankfold_sparse <- function(x, ...) {
  check_sparse(x, "x")
  dense <- create_empty_array(x$dim, x$dimnames, x$absent)
  dense[compute_linear_indices(x$positions, x$dim)] <- x$values
  dense
}

#' @export
as.data.frame.rankfold_sparse <- function(x, ...) {
  check_sparse(x, "x")
  cbind(tabulate_labels(x$positions, x$dimnames), value = x$values)
}

#' @export
print.rankfold_sparse <- function(x, ...) {
  check_sparse(x, "x")
  writeLines(c(
    paste0(
      "Sparse tensor, ", format_dimensions(x$dim), ": ",
      format_list(get_mode_titles(names(x$dimnames), length(x$dim)))
    ),
    paste0(format_count(length(x$values), "stored cell"), "; the rest are ", x$absent)
  ))
  invisible(x)
}
