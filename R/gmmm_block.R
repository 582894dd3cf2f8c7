#' Describe one block of linked data
#'
#' Specifies the modes of a matrix or tensor, and the distribution of its cells.
#' Blocks that name the same mode share its factor matrix in [gmmm()].
#'
#' A block's *features* are the levels of its last mode: the columns of a table.
#' If other blocks share that mode and one `family` is given, they are those of
#' its last unshared mode. Its *samples* are the levels of its shared
#' modes, or else of its first.
#'
#' @section Families:
#' | `family` | values | mean | chosen for |
#' | --- | --- | --- | --- |
#' | `"gaussian"` | any | the link | numbers |
#' | `"lognormal"` | positive | `exp(link + variance / 2)` | numbers |
#' | `"negative_binomial"`, `"poisson"` | counts | `exp(link)` | whole numbers (the first) |
#' | `"bernoulli"` | 0 or 1 | `plogis(link)` | 0 and 1, logicals, factors of two levels |
#' | `"binomial"` | 0 to `size` | `size * plogis(link)` | |
#' | `"ordinal"` | steps of a scale | an ordered probit's | whole numbers, ordered factors |
#' | `"scaled_binomial"` | steps of a scale | a binomial's, on equal steps | |
#' | `"categorical"` | labels | a probability for each | other factors |
#'
#' **The choice.** A numeric column gets the family under which it is most likely, given
#' the principal components of the other columns. The prior is that the columns of a block are
#' alike, and that mixtures are linear, as spectra and images are. Lognormal and ordinal
#' columns are chosen only with `offsets = TRUE`. With `lambda = NULL` both count families
#' have their overdispersion estimated.
#'
#' **Lognormal** columns are Gaussian on the log scale, which is that of their loadings,
#' effects, noise and offsets. Fitted values are means in the data's units, so they allow for
#' the variance of the noise and of the link; with a `lambda` they are medians. Where the family was
#' chosen, a value of 0 or less counts as the column's smallest positive one. If there are many,
#' give a `detection_limit`.
#'
#' **Ordinal** columns cut a latent normal value at thresholds, which come from the column's
#' own frequencies. Features that other blocks share, or that are sparsely observed as ratings
#' are, have the thresholds of the whole block. Predictions stay inside the range of the fitted
#' values, and a new value counts as the nearest of them. An ordered factor is fitted as the
#' indices of its levels. With a `lambda` the family is `"scaled_binomial"`.
#'
#' **Categorical** columns become a column for
#' each category, named `column=category`. The link of each is the log odds of it
#' against all more frequent ones, so the most frequent has loadings of 0.
#'
#' @param x A numeric matrix, array, table, `Matrix` or [sparse_tensor()], a data
#'   frame of numbers and factors, or another form in [rankfold_data]. `NA` means missing.
#' @param modes Strings: a name for each dimension. Without them a block shares
#'   its first dimension, unless the names of its dimension names are modes of
#'   other blocks, as with tables of user by film and of film by genre.
#' @param family Strings, once for the block or once for each level of its last
#'   mode; see below. `NULL` chooses from each column's type and values, except
#'   that with a `lambda` numbers are Gaussian.
#' @param size Numbers, once or for each such level: the binomial's trials, or
#'   the negative binomial's size where it is known, as it must be with a `lambda`.
#' @param offsets `TRUE` fits main effects, so that the features' means and the
#'   library sizes of counts are not components; `FALSE` fits none. Numbers, one
#'   for each sample or each cell, are known terms of the link besides those,
#'   such as `log(library_size)`.
#' @param ... Must be empty.
#' @param noise String. With `"varying"`, each feature has its own unit, features
#'   and samples their own noise, and outliers are downweighted. With `"equal"`,
#'   the block has one unit and one noise variance, and its samples a main effect.
#' @param detection_limit Numbers, once or for each level of the last mode, with `NA` for none. A
#'   Gaussian or lognormal value at or below its limit is left-censored: all that is known is
#'   that it lies below. Its fitted value may do so too. It needs `lambda = NULL`.
#' @return A list of class `rankfold_block`.
#' @examples
#' gmmm_block(warpbreaks)
#' gmmm_block(
#'   mtcars[c("mpg", "wt", "gear", "carb", "am")],
#'   modes = c("car", "measure"),
#'   family = c("gaussian", "gaussian", "ordinal", "poisson", "bernoulli")
#' )
#'
#' # Ozone that is recorded as 0 below 10 ppb.
#' air <- transform(airquality[1:4], Ozone = Ozone * (Ozone > 10))
#' gmmm(gmmm_block(air, detection_limit = c(10, NA, NA, NA)))
#' @export
gmmm_block <- function(
  x,
  modes = NULL,
  family = NULL,
  size = NULL,
  offsets = TRUE,
  ...,
  noise = "varying",
  detection_limit = NULL
) {
  check_dots(...)
  check_required(x)
  block <- new_block(
    list(
      x = x, modes = modes, family = family, size = size, offsets = offsets, noise = noise,
      detection_limit = detection_limit
    ),
    "x"
  )
  encode_block(block, "x")
  block
}

# Validates the `arguments` of `gmmm_block()`, and selects the families if `family` is NULL.
new_block <- function(arguments, arg, penalized = FALSE, keys = NULL) {
  arguments <- drop_key_columns(arguments, arg, keys)
  x <- as_table_or_tensor(arguments[["x"]], arguments[["family"]], arg)
  modes <- arguments[["modes"]]
  mode_count <- length(dim(x))
  has_valid_names <- is.character(modes) && length(modes) == mode_count && !anyNA(modes) &&
    all(nzchar(modes))
  if (!is.null(modes) && (!has_valid_names || anyDuplicated(modes))) {
    abort_argument("modes", paste(mode_count, "different names, one for each dimension"), modes)
  }
  offsets <- check_offsets(arguments[["offsets"]] %||% NA, x)
  detection_limit <- check_detection_limit(arguments[["detection_limit"]], x, offsets, penalized)
  family <- if (is.null(arguments[["family"]])) {
    select_default_families(x, list_candidate_families(offsets, penalized), detection_limit, arg)
  } else {
    check_per_level_values(arguments[["family"]], "family", x)
  }
  for (name in unique(family)) {
    check_choice(name, "family", names(family_records))
  }
  # The penalized likelihood has no noise to estimate, which thresholds would need.
  family[penalized & family == "ordinal"] <- "scaled_binomial"
  block <- list(
    x = x,
    schema = if (is.character(arguments[["schema"]])) arguments$schema,
    row_numbers = has_row_numbers(arguments[["x"]]) || isTRUE(arguments[["row_numbers"]]),
    modes = as.vector(modes),
    family = family,
    chosen = is.null(arguments[["family"]]) || isTRUE(arguments[["chosen"]]),
    size = check_family_sizes(arguments[["size"]], family, x),
    offsets = offsets,
    detection_limit = match_detection_limit(detection_limit, family),
    noise = check_choice(arguments[["noise"]] %||% "varying", "noise", c("varying", "equal"))
  )
  structure(block, class = "rankfold_block")
}

# Removes the columns that are not fitted from `arguments$x`, and from the per-column `family`,
# `size`, `detection_limit` and `offsets`. The first of `keys` that the table has is its key.
drop_key_columns <- function(arguments, arg, keys) {
  x <- as_plain_frame(arguments[["x"]])
  keys <- intersect(keys, colnames(x))
  # A `gmmm_block()` has been read before, so what is left of its table keeps its types.
  earlier <- if (is.character(arguments[["schema"]])) arguments$schema
  known <- c(as_key_schema(keys), earlier)
  table <- read_table(x, arg, known = known)
  if (is.null(table$schema)) {
    return(arguments)
  }
  for (field in c("family", "size", "detection_limit")) {
    if (length(arguments[[field]]) == ncol(x)) {
      column_order <- order_by_name(names(arguments[[field]]), colnames(x), ncol(x))
      arguments[[field]] <- arguments[[field]][column_order[table$columns]]
    }
  }
  if (identical(dim(arguments[["offsets"]]), dim(x))) {
    arguments$offsets <- arguments$offsets[table$rows, table$columns, drop = FALSE]
  }
  is_categorical <- if (is.character(arguments[["family"]])) arguments$family %in% "categorical"
  for (index in which(table$schema[table$columns] == "invalid" & !(is_categorical %||% FALSE))) {
    abort_column(x, table$columns[index], arg)
  }
  has_key <- "key" %in% table$schema
  arguments$schema <- c(table$schema, earlier[!names(earlier) %in% names(table$schema)])
  arguments$row_numbers <- !has_key && isTRUE(arguments[["row_numbers"]])
  replace(arguments, "x", list(table$x))
}

# Accepts one value for the block, or one per level of the last mode of `x`, matched by name if
# `values` has names.
check_per_level_values <- function(values, arg, x) {
  level_count <- dim(x)[length(dim(x))]
  if (!is.atomic(values) || !length(values) %in% c(1, level_count)) {
    abort_argument(
      arg, paste("one value, or one for each of the last mode's", level_count, "levels"), values
    )
  }
  labels <- dimnames(x)[[length(dim(x))]]
  collapse_equal_values(as.vector(values)[order_by_name(names(values), labels, length(values))])
}

# Returns NULL if no level has a limit.
check_detection_limit <- function(limit, x, offsets, penalized) {
  if (is.null(limit)) {
    return(NULL)
  }
  values <- check_per_level_values(limit, "detection_limit", x)
  if (all(is.na(values))) {
    return(NULL)
  }
  if (!is.numeric(values) || any(abs(values) > limits$largest_value, na.rm = TRUE)) {
    abort_argument("detection_limit", "finite numbers, or NA for a feature without one", limit)
  }
  if (penalized || !is_bool(offsets)) {
    abort(
      "argument", "`detection_limit` cannot be combined with ",
      if (penalized) "a `lambda`." else "numbers as `offsets`."
    )
  }
  as.double(values)
}

# One limit for a table applies to its continuous columns.
match_detection_limit <- function(limit, family) {
  if (is.null(limit)) {
    return(NULL)
  }
  is_continuous <- is_continuous_family(family)
  if (length(limit) == 1 && any(is_continuous)) {
    limit <- ifelse(is_continuous, limit, NA)
  }
  is_invalid <- !is.na(limit) & (!is_continuous | family == "lognormal" & limit <= 0)
  index <- which(is_invalid)[1]
  if (!is.na(index)) {
    abort(
      "argument", "`detection_limit` needs the Gaussian family, or the lognormal if it is ",
      "positive, but it is ", select_level_values(limit, index), " where `family` is ",
      quote_text(select_level_values(family, index)), "."
    )
  }
  collapse_equal_values(limit)
}

# Returns 1 for a family without a size parameter, and NA for counts whose size is to be estimated.
check_family_sizes <- function(size, family, x) {
  has_size <- family %in% c("binomial", "negative_binomial")
  if (!is.null(size) && !any(has_size | family == "bernoulli")) {
    abort(
      "argument", "`size` applies only to the binomial and negative binomial families, but ",
      "`family` is ", format_list(quote_text(unique(family))), "."
    )
  }
  if (is.null(size) && "binomial" %in% family) {
    abort_argument("size", "the number of trials of the binomial family", size)
  }
  # If any column is binomial, a scalar `size` is the number of trials of those columns only.
  if (length(size) == 1 && "binomial" %in% family) {
    has_size <- family == "binomial"
  }
  size <- check_per_level_values(size %||% NA, "size", x)
  default_size <- ifelse(get_family_field(family, "counts"), NA, 1)
  size <- ifelse(has_size | logical(length(size)), size, default_size)
  trials <- size[family == "binomial"]
  if (length(trials) > 0 && (!is_whole(trials) || any(trials < 1))) {
    abort_argument("size", "whole numbers of at least 1", trials)
  }
  known_sizes <- size[!is.na(size)]
  if (
    length(known_sizes) > 0 &&
      (!is_finite_numeric(known_sizes) || any(known_sizes < 1e-10 | known_sizes > 1e15))
  ) {
    abort_argument("size", "numbers from 1e-10 to 1e15", known_sizes)
  }
  collapse_equal_values(as.double(size))
}

#' @export
print.rankfold_block <- function(x, ...) {
  writeLines(paste0(
    "Block of ", format_dimensions(dim(x$x)),
    if (!is.null(x$modes)) paste0(" (", format_dimensions(x$modes), ")"), ", ",
    format_families(x$family)
  ))
  invisible(x)
}

format_families <- function(family) {
  counts <- table(factor(family, unique(family)))
  if (length(counts) == 1) {
    names(counts)
  } else {
    format_list(paste(counts, names(counts)), max_count = 7)
  }
}

is_block <- function(value) inherits(value, "rankfold_block") && is.list(value)

is_single_block <- function(value) {
  !is_plain_list(value) || inherits(value, c("rankfold_block", "rankfold_sparse", "eemlist", "eem"))
}

# Converts `blocks` to a list with a distinct name for each block.
as_named_blocks <- function(blocks, arg) {
  if (is_multi_assay(blocks)) {
    blocks <- extract_experiment_blocks(blocks, arg)
  } else if (is_single_block(blocks)) {
    blocks <- list(blocks)
  }
  if (length(blocks) == 0) {
    abort_argument(arg, "a list of one or more blocks", blocks)
  }
  names <- paste0("block", seq_along(blocks))
  is_named <- !is.na(names(blocks)) & nzchar(names(blocks))
  names[is_named] <- names(blocks)[is_named]
  check_distinct_labels(names, paste0("the names of `", arg, "`"))
  stats::setNames(lapply(blocks, identity), names)
}

# Converts the user's list to validated, numerically encoded blocks. With `penalized`, they are set
# up for the penalized likelihood.
as_blocks <- function(blocks, penalized = FALSE) {
  blocks <- as_named_blocks(blocks, "blocks")
  keys <- find_shared_key_names(lapply(blocks, function(x) {
    as_plain_frame(if (is_block(x)) x[["x"]] else x)
  }))
  Map(
    function(block, arg) {
      arguments <- if (is_block(block)) unclass(block) else list(x = block, offsets = TRUE)
      if (penalized && isTRUE(arguments[["chosen"]])) {
        arguments$family <- NULL
      }
      family <- arguments[["family"]]
      if (!is.character(family) || !any(family %in% c("binomial", "negative_binomial"))) {
        arguments$size <- NULL
      }
      block <- encode_block(new_block(arguments, arg, penalized, keys), arg)
      if (penalized) as_penalized_block(block) else block
    },
    blocks,
    paste0("blocks$", names(blocks))
  )
}

as_penalized_block <- function(block) {
  if (any(block$family == "negative_binomial" & is.na(block$size))) {
    abort_argument("size", "a number for the negative binomial family with a `lambda`", NULL)
  }
  replace(block, "noise", "equal")
}
