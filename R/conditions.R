# The package's errors, and the formatting of values in messages.

# Signals an error of class `rankfold_error_<kind>`. The pieces are pasted, never interpreted, so
# they may hold users' text.
abort <- function(kind, ...) {
  classes <- c(paste0("rankfold_error_", kind), "rankfold_error")
  stop(errorCondition(paste0(...), class = classes, call = get_user_call()))
}

# The outermost call of a function of this package among the callers.
get_user_call <- function() {
  namespace <- topenv(environment(get_user_call))
  parents <- sys.parents()
  frame <- sys.nframe()
  entry_frame <- frame
  while (frame > 0) {
    if (identical(environment(sys.function(frame)), namespace)) {
      entry_frame <- frame
    }
    frame <- if (parents[frame] < frame) parents[frame] else 0
  }
  sys.call(entry_frame)
}

# Converts an exception of the C++ core into one of the package's errors.
with_core_errors <- function(code, arg) {
  withCallingHandlers(code, `C++Error` = function(error) {
    abort(
      "numeric", "The fit of `", arg, "` failed: ", conditionMessage(error),
      ". Check the scale of the data, the penalties and `init`."
    )
  })
}

quote_text <- function(text) paste0("\"", as_valid_utf8(text), "\"")

format_list <- function(items, conjunction = "and", max_count = 6) {
  if (length(items) > max_count) {
    items <- c(items[seq_len(max_count - 1)], paste(length(items) - max_count + 1, "more"))
  }
  if (length(items) < 2) {
    return(paste(items, collapse = ""))
  }
  paste(toString(items[-length(items)]), conjunction, items[length(items)])
}

# A count with its noun, as in "2 sweeps". `cli::pluralize()` would add a third to a `summary()`.
format_count <- function(count, noun) {
  paste(format_number(count), ngettext(min(count, 2), noun, paste0(noun, "s"), domain = NA))
}

format_number <- function(count) {
  if (count < 1e9) formatC(count, format = "d", big.mark = ",") else format(count, digits = 3)
}

format_dimensions <- function(dim) paste(dim, collapse = " x ")

# A scalar as it is, and any other value by its class and size.
format_value <- function(value) {
  if (is.null(value)) {
    return("NULL")
  }
  if (rlang::is_bare_atomic(value, 1)) {
    return(if (is_string(value)) quote_text(value) else format(as.vector(value)))
  }
  size <- if (is.array(value)) {
    paste("size", format_dimensions(dim(value)))
  } else {
    paste("length", length(value))
  }
  paste0("an object of class ", class(value)[1], " and ", size)
}

format_percent <- function(fraction) {
  # Enough digits that a fit which is not exact never shows as 100%.
  is_interior <- fraction > 0 && fraction < 1
  digits <- if (is_interior) min(6, max(1, -floor(log10(1 - fraction)) - 1)) else 0
  paste0(formatC(100 * fraction, format = "f", digits = digits), "%")
}
