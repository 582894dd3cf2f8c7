# Returns the encoded data of the blocks `names`, validated against `fit`.
get_gmmm_data <- function(fit, arg, names = base::names(fit$blocks)) {
  blocks <- as_named_blocks(get_stored_data(fit, arg), paste0(arg, "$data"))
  if (!identical(names(blocks), names(fit$blocks))) {
    abort(
      "fit", "`", arg, "$data` has the blocks ", format_list(quote_text(names(blocks))), ", but `",
      arg, "$blocks` has ", format_list(quote_text(names(fit$blocks))), "."
    )
  }
  Map(
    function(x, block) {
      labels <- get_block_labels(fit, block)
      x <- encode_block_data(x, block, labels, paste0(arg, "$data"))
      as_fitted_data(x, lengths(block$rows), labels, block$scaling, arg)
    },
    blocks[names],
    fit$blocks[names]
  )
}

select_block_name <- function(fit, block) {
  names <- names(fit$blocks)
  names[check_selection(block %||% if (length(names) == 1) 1, "block", length(names), names, TRUE)]
}

# Returns the dimnames of the data that `block` was fitted to.
get_block_labels <- function(fit, block) {
  Map(
    function(factor, rows, has_labels) if (has_labels) rownames(factor)[rows],
    fit$factors[block$modes],
    block$rows,
    block$labelled
  )
}

# Encodes `x`, which is plain data or a `gmmm_block()`, with the coding of the `fitted` block.
encode_block_data <- function(x, fitted, labels, arg) {
  features <- c(get_feature_keys(labels), fitted$coding$names)
  x <- move_keys_to_row_names(if (is_block(x)) x[["x"]] else x, arg, features, fitted[["schema"]])
  apply_coding(x, fitted$coding, arg)
}

component_types <- c("global", "local", "individual")

count_component_types <- function(fit) {
  table(factor(classify_components(fit$weights)$type, component_types))
}

summarize_gmmm_components <- function(fit) {
  table <- classify_components(fit$weights)
  table$deviance <- unname(colMeans(fit$explained_fractions))
  used_fractions <- replace(fit$explained_fractions, fit$weights == 0, Inf)
  table$min_deviance <- vapply(seq_len(fit$rank), function(index) min(used_fractions[, index]), 1)
  table
}

tidy_gmmm <- function(fit) {
  table <- tabulate_factors(fit$factors)
  errors <- unlist(fit[["standard_errors"]], use.names = FALSE)
  table$std.error <- if (is.null(errors)) rep(NA_real_, nrow(table)) else errors
  table
}

glance_gmmm <- function(fit) {
  c(
    list(nobs = sum(vapply(fit$blocks, `[[`, 1, "observed")), blocks = length(fit$blocks)),
    as.list(count_component_types(fit)),
    list(explained = mean(fit$explained))
  )
}

describe_gmmm_arrays <- function(fit) {
  lapply(fit$blocks, function(block) {
    factors <- fit$factors[block$modes]
    describe_array(unname(vapply(factors, nrow, 1L)), lapply(factors, rownames))
  })
}

augment_gmmm <- function(fit) {
  tables <- Map(
    function(x, block, name) {
      cells <- extract_observed_cells(x)
      positions <- map_to_factor_rows(cells$positions, block)
      labels <- lapply(fit$factors[block$modes], rownames)
      tabulate_cells(positions, labels, cells$values, predict_block_cells(fit, name, positions))
    },
    get_gmmm_data(fit, "x"),
    fit$blocks,
    names(fit$blocks)
  )
  value_columns <- c("value", ".fitted", ".resid")
  column_names <- c(setdiff(unlist(lapply(tables, names)), value_columns), value_columns)
  columns <- lapply(column_names, function(column_name) {
    unlist(
      lapply(tables, function(table) table[[column_name]] %||% rep.int(NA, nrow(table))),
      use.names = FALSE
    )
  })
  list2DF(stats::setNames(
    c(list(rep(names(tables), vapply(tables, nrow, 1L))), columns),
    make.unique(c("block", column_names))
  ))
}

# Converts `positions` from indices into the block's data to rows of the factor matrices.
map_to_factor_rows <- function(positions, block) {
  for (index in which(!vapply(block$rows, function(rows) identical(rows, seq_along(rows)), NA))) {
    positions[, index] <- block$rows[[index]][positions[, index]]
  }
  positions
}

# Returns the factor rows of each mode: the block's levels in its order, then the levels that only
# other blocks have.
get_fitted_rows <- function(fit, block) {
  Map(
    function(rows, factor) c(rows, setdiff(seq_len(nrow(factor)), rows)),
    block$rows,
    fit$factors[block$modes]
  )
}

#' @rdname rankfold_fit
#' @export
fitted.rankfold_gmmm <- function(object, ...) {
  check_dots(...)
  object <- check_fit(object, "object")
  Map(
    function(block, name) predict_block_grid(object, name, get_fitted_rows(object, block)),
    object$blocks,
    names(object$blocks)
  )
}

#' @rdname rankfold_fit
#' @export
residuals.rankfold_gmmm <- function(object, ...) {
  check_dots(...)
  object <- check_fit(object, "object")
  Map(
    function(x, block, name) {
      structure(
        -predict_block_grid(object, name, block$rows) + as_bare_array(x),
        dimnames = dimnames(x)
      )
    },
    get_gmmm_data(object, "object"),
    object$blocks,
    names(object$blocks)
  )
}
