# Numeric encoding of a block's columns.

is_label_column <- function(column) is.factor(column) || is.character(column)

# Converts `x` to a tensor. A data frame with factors, or with text columns when `family` includes
# "categorical", is only validated.
as_table_or_tensor <- function(x, family, arg) {
  has_categorical <- is.character(family) && "categorical" %in% family
  if (has_categorical && is.matrix(x) && is.character(x)) {
    x <- as.data.frame(x)
  }
  needs_coding <- if (is.data.frame(x)) {
    vapply(x, if (has_categorical) is_label_column else is.factor, NA)
  }
  if (!any(needs_coding)) {
    return(check_not_only_ones(as_tensor(x, arg), arg))
  }
  columns <- extract_table_columns(x, arg)
  columns[needs_coding] <- list(numeric(nrow(x)))
  as_tensor(list2DF(columns), arg)
  x
}

# Numeric columns get one of the `candidates`, on their values above the `detection_limit`.
select_default_families <- function(x, candidates, detection_limit, arg) {
  family <- rep("gaussian", utils::tail(dim(x), 1))
  is_factor <- if (is.data.frame(x)) vapply(x, is.factor, NA, USE.NAMES = FALSE) else FALSE
  if (any(is_factor)) {
    family[is_factor] <- vapply(unclass(x)[is_factor], select_factor_family, "")
    x <- if (!all(is_factor)) as_tensor(x[!is_factor], arg)
  }
  # Only the Gaussian family can be fitted without iterating over the implicit zeros.
  is_too_large <- has_absent_zeros(x) && prod(dim(x)) > limits$visited_cells
  if (length(candidates) > 1 && !is_too_large && !is.null(x)) {
    control <- new_control()
    summarize_tensor(x, arg, control, allow_empty = TRUE)
    family[!is_factor] <- choose_families(
      if (is.null(detection_limit)) raise_continuous_zeros(x, control) else x,
      candidates,
      control,
      select_level_values(detection_limit, !is_factor)
    )
  }
  collapse_equal_values(family)
}

# The logarithm and the thresholds move the origin of the link, which needs main effects and would
# change the meaning of known offsets.
list_candidate_families <- function(offsets, penalized) {
  if (penalized) {
    return("gaussian")
  }
  setdiff(candidate_families, if (!isTRUE(offsets)) c("lognormal", "ordinal"))
}

select_factor_family <- function(column) {
  if (nlevels(column) <= 2) "bernoulli" else if (is.ordered(column)) "ordinal" else "categorical"
}

# Makes `block$x` numeric, expands `family` and `size` to the encoded columns, and records the
# `coding` to apply to new data. A scaled binomial also gets the `lowest` value and the `step` of
# its scale.
encode_block <- function(block, arg) {
  block$coding <- new_coding(block$x, block$family, arg)
  block$x <- apply_coding(block$x, block$coding, arg)
  if (!is.null(block$coding)) {
    columns <- rep(seq_along(block$coding$width), block$coding$width)
    block$family <- select_level_values(block$family, columns)
    block$size <- select_level_values(block$size, columns)
    block$detection_limit <- select_level_values(block[["detection_limit"]], columns)
    if (is.matrix(block$offsets)) block$offsets <- block$offsets[, columns, drop = FALSE]
    block$variables <- order_categories(block$x, columns, block$family == "categorical")
  }
  block$known <- if (!is_bool(block$offsets)) block$offsets
  block$offsets <- !isFALSE(block$offsets)
  summarize_tensor(block$x, arg, new_control(), allow_empty = TRUE)
  block[c("lowest", "step", "size")] <- compute_binomial_scales(block)
  check_block_values(block, arg)
  block
}

# Records each column's category `labels`, its `family` and its `width`, the number of encoded
# columns. Returns NULL if `x` needs no encoding.
new_coding <- function(x, family, arg) {
  if (!is.data.frame(x) && !"categorical" %in% family) {
    return(NULL)
  }
  if (length(dim(x)) != 2) {
    abort(
      "argument", "The categorical family is for tables with 2 modes, but `", arg, "` has ",
      length(dim(x)), "."
    )
  }
  family <- rep_len(family, ncol(x))
  names <- colnames(x)
  labels <- Map(
    get_category_labels, extract_table_columns(x, arg), family, names %||% seq_along(family),
    MoreArgs = list(arg = arg)
  )
  width <- ifelse(family == "categorical", pmax(lengths(labels), 1L), 1L)
  list(names = names, labels = unname(labels), family = family, width = unname(width))
}

extract_table_columns <- function(x, arg) {
  if (is.data.frame(x)) {
    columns <- lapply(seq_along(check_frame(x, arg)), check_column, data = x, arg = arg)
    return(stats::setNames(columns, names(x)))
  }
  x <- as_dense(x, arg)
  lapply(seq_len(ncol(x)), function(column) x[, column])
}

get_category_labels <- function(column, family, name, arg) {
  subject <- format_column_name(name, arg)
  if (family == "categorical") {
    labels <- sort_unique_labels(column)
    if (length(labels) > max(10, sum(!is.na(column)) / 2)) {
      abort(
        "data", subject, " has ", length(labels), " categories, most of which occur once. If it ",
        "identifies the rows, its values must be unique."
      )
    }
    return(labels)
  }
  if (!is_label_column(column)) {
    return(NULL)
  }
  accepts_factor <- family %in%
    c("ordinal", "scaled_binomial") ||
    (family == "bernoulli" && nlevels(column) <= 2)
  if (!is.factor(column) || !accepts_factor) {
    abort(
      "data", subject, " has class ", class(column)[1], ", which the ", family, " family does not ",
      "accept. Use `family = \"categorical\"` for it, or convert it to numbers."
    )
  }
  levels(column)
}

# Encodes `x` by `coding`. Columns are matched by name if both have names, and those absent from `x`
# become NA.
apply_coding <- function(x, coding, arg) {
  if (is.null(coding)) {
    return(x)
  }
  if (length(dim(x)) != 2) {
    abort_argument(arg, "a data frame or a matrix", x)
  }
  input_columns <- extract_table_columns(x, arg)
  column_count <- length(coding$width)
  indices <- align_levels(colnames(x), ncol(x), coding$names, column_count, "the columns")
  columns <- replace(rep(list(rep(NA, nrow(x))), column_count), indices, input_columns)
  names <- coding$names %||% as.character(seq_len(column_count))
  encoded <- Map(encode_column, columns, coding$labels, coding$family, names, arg)
  has_default_row_names <- is.data.frame(x) && .row_names_info(x) < 0
  encoded <- do.call(cbind, unname(encoded))
  rownames(encoded) <- if (!has_default_row_names) rownames(x)
  encoded
}

encode_column <- function(column, labels, family, name, arg) {
  if (is.null(labels)) {
    return(as_dense(stats::setNames(list2DF(list(column)), name), arg) + 0)
  }
  column <- as_keys(column)
  codes <- rep(NA_integer_, length(column))
  codes[!is.na(column)] <- match_labels(column[!is.na(column)], labels, arg, name)
  if (family != "categorical" || length(labels) == 0) {
    return(matrix(codes - (family == "bernoulli") + 0, dimnames = list(NULL, name)))
  }
  indicators <- outer(codes, seq_along(labels), `==`) + 0
  structure(indicators, dimnames = list(NULL, paste0(name, "=", labels)))
}
