# Argument checks. Each returns the value in the form that the rest of the package relies on.

abort_argument <- function(arg, expected, value) {
  abort("argument", "`", arg, "` must be ", expected, ", not ", format_value(value), ".")
}

# `rlang::check_required()` signals another class, and catching that doubles the time of a small
# call.
check_required <- function(value, hint = NULL) {
  if (missing(value)) {
    abort(
      "argument",
      "`",
      substitute(value),
      "` is missing, and has no default.",
      if (!is.null(hint)) " ",
      hint
    )
  }
}

is_finite_numeric <- function(value, valid_lengths = NULL) {
  is.numeric(value) && !inherits(value, "integer64") &&
    (is.null(valid_lengths) || length(value) %in% valid_lengths) && all(is.finite(value))
}

is_whole <- function(value, valid_lengths = NULL) {
  is_finite_numeric(value, valid_lengths) && all(value == round(value))
}

is_plain_list <- function(value) is.list(value) && !is.data.frame(value)

check_count <- function(value, arg, minimum = 1, maximum = .Machine$integer.max) {
  if (!is_whole(value, 1) || value < minimum) {
    abort_argument(arg, paste("a whole number of at least", minimum), value)
  }
  if (value > maximum) {
    abort(
      "limit", "`", arg, "` is ", format_number(value), ", past the limit of ",
      format_number(maximum), "."
    )
  }
  as.integer(value)
}

check_number <- function(value, arg, positive = FALSE) {
  if (!is_finite_numeric(value, 1) || value < 0 || (positive && value == 0)) {
    abort_argument(arg, if (positive) "a positive number" else "a number of at least 0", value)
  }
  as.double(value)
}

check_flag <- function(value, arg) {
  if (!is_bool(value)) {
    abort_argument(arg, "TRUE or FALSE", value)
  }
  as.vector(value)
}

check_choice <- function(value, arg, choices) {
  if (!is_string(value, choices)) {
    abort_argument(arg, format_list(quote_text(choices), "or", max_count = 12), value)
  }
  as.vector(value)
}

# The indices of the items that `value` selects, by position or by name, out of `count`.
check_selection <- function(value, arg, count, names = NULL, single = FALSE) {
  indices <- if (is.character(value)) {
    match(value, names)
  } else if (is_whole(value)) {
    value
  } else {
    NA
  }
  if (anyNA(indices) || any(indices < 1 | indices > count) || (single && length(indices) != 1)) {
    valid_names <- names[nzchar(names)]
    expected <- paste0(
      if (single) "a number" else "numbers", " from 1 to ", count,
      if (length(valid_names) > 0) {
        paste0(" or, by name, ", format_list(quote_text(valid_names), "or"))
      }
    )
    abort_argument(arg, expected, value)
  }
  unique(as.integer(indices))
}

check_mode <- function(mode, x, arg = "mode", single = TRUE) {
  check_selection(mode, arg, length(dim(x)), names(dimnames(x)), single)
}

check_dots <- function(...) {
  if (...length() == 0) {
    return(invisible())
  }
  name <- c(...names(), "")[1]
  if (is.na(name) || !nzchar(name)) {
    abort("argument", "An extra argument in `...` has no name; options must be given by name.")
  }
  parameters <- setdiff(names(formals(sys.function(sys.parent()))), "...")
  suggestions <- parameters[utils::adist(name, parameters) <= 2]
  hint <- if (length(suggestions) > 0) paste0(" Did you mean `", suggestions[1], "`?")
  abort("argument", "`", name, "` is not an argument of this function.", hint)
}

# The arguments that every fitting function has.
check_common_settings <- function(starts, max_iter, tol, keep_data) {
  list(
    starts = if (!is.null(starts)) check_count(starts, "starts", maximum = limits$starts),
    max_iter = check_count(max_iter, "max_iter"),
    tol = check_number(tol, "tol"),
    keep_data = check_flag(keep_data, "keep_data")
  )
}

# A list of numeric matrices with equally many columns; a vector counts as one column.
check_factors <- function(factors, arg, allow_missing = FALSE) {
  if (!is_plain_list(factors) || length(factors) == 0) {
    abort_argument(arg, "a list of numeric matrices", factors)
  }
  for (index in seq_along(factors)) {
    factors[[index]] <- check_matrix(
      factors[[index]],
      paste0(arg, "[[", index, "]]"),
      allow_missing
    )
  }
  column_counts <- vapply(factors, ncol, 1L)
  if (any(column_counts != column_counts[1])) {
    abort(
      "argument", "The matrices in `", arg, "` must have equally many columns, not ",
      format_list(column_counts), "."
    )
  }
  factors
}

check_matrix <- function(value, arg, allow_missing = FALSE) {
  if (is.data.frame(value) || isS4(value)) {
    value <- as_dense(move_keys_to_row_names(value, arg, features = character()), arg)
  }
  check_real(value, paste0("`", arg, "`"))
  if (!(is.numeric(value) || is.logical(value)) || length(dim(value)) > 2) {
    abort_argument(arg, "a numeric matrix", value)
  }
  value <- as.matrix(unclass(as_numbers(value)))
  if (!is.double(value)) {
    storage.mode(value) <- "double"
  }
  if (!all(is.finite(value))) {
    invalid <- if (allow_missing) is.infinite(value) else !is.finite(value)
    if (any(invalid)) {
      abort_cell(value, which(invalid)[1], arg, "its values must be finite")
    }
    value[is.nan(value)] <- NA
  }
  value
}

# A starting factor matrix, with its rows in the order of the data's labels.
check_factor_matrix <- function(factor, row_count, labels, rank, arg) {
  factor <- check_matrix(factor, arg, allow_missing = TRUE)
  if (any(dim(factor) != c(row_count, rank))) {
    abort(
      "argument", "`", arg, "` is ", format_dimensions(dim(factor)),
      ", but the data and `rank` require ", format_dimensions(c(row_count, rank)), "."
    )
  }
  unname(factor[order_by_name(rownames(factor), labels, row_count), , drop = FALSE])
}
