# The layout of linked blocks: the names of their modes, and the map from each block's levels to the
# rows of the factor matrices.

# Sets each block's `modes`, `rows` and count of `auxiliary` modes.
link_blocks <- function(blocks, incidence) {
  incidence <- check_incidence(incidence, names(blocks))
  blocks <- if (is.null(incidence)) {
    assign_mode_names(blocks)
  } else {
    assign_modes_from_incidence(blocks, incidence)
  }
  for (name in names(blocks)) {
    blocks[[name]]$rows <- vector("list", length(blocks[[name]]$modes))
  }
  modes <- list()
  for (mode in unique(unlist(lapply(blocks, `[[`, "modes")))) {
    positions <- unlist(lapply(blocks, function(block) match(mode, block$modes)))
    positions <- positions[!is.na(positions)]
    joined <- join_block_levels(blocks[names(positions)], positions, mode)
    for (name in names(positions)) {
      blocks[[name]]$rows[[positions[[name]]]] <- joined$rows[[name]]
    }
    modes[[mode]] <- list(size = max(unlist(joined$rows)), labels = joined$labels)
  }
  all_modes <- unlist(lapply(blocks, `[[`, "modes"))
  list(
    blocks = lapply(blocks, assign_dimension_roles, all_modes[duplicated(all_modes)]),
    modes = modes,
    incidence = build_incidence_matrix(blocks, names(modes), incidence)
  )
}

has_families_by_level <- function(block) {
  any(lengths(block[c("family", "size", "lowest", "step", "detection_limit")]) > 1) ||
    !is.null(block$coding)
}

# Records which dimension of `block` holds its `features`, and which hold its `samples`.
assign_dimension_roles <- function(block, shared_modes) {
  is_shared <- block$modes %in% shared_modes
  mode_count <- length(is_shared)
  has_level_families <- has_families_by_level(block)
  is_censored <- !is.null(block[["detection_limit"]])
  block$features <- if (
    has_level_families || is_censored || all(is_shared) || block$noise == "equal"
  ) {
    mode_count
  } else {
    max(which(!is_shared))
  }
  other_positions <- seq_len(mode_count)[-block$features]
  shared_positions <- other_positions[is_shared[other_positions]]
  block$samples <- if (length(shared_positions) > 0) shared_positions else other_positions[1]
  block$has_unshared_features <- !is_shared[block$features]
  block$has_feature_units <- if (length(block$family) > 1) {
    is_gaussian(block)
  } else {
    (is_gaussian(block) || block$family == "ordinal") &&
      block$noise == "varying" &&
      block$has_unshared_features
  }
  if (!is.null(block$known) && !is.array(block$known)) {
    block$offset_mode <- find_offset_dimension(block$known, dim(block$x), block$samples)
  }
  block
}

# The names from `modes` or else from the dimnames, with "" for those that are absent or duplicated.
get_declared_mode_names <- function(block) {
  names <- block$modes %||% names(dimnames(block$x)) %||% character(length(dim(block$x)))
  replace(names, is.na(names) | duplicated(names), "")
}

assign_mode_names <- function(blocks) {
  declared <- lapply(blocks, get_declared_mode_names)
  is_explicit <- !vapply(blocks, function(block) is.null(block$modes), NA)
  # Default names such as "Var2" do not identify a mode.
  declared[!is_explicit] <- lapply(declared[!is_explicit], function(names) {
    replace(names, grepl("^Var[0-9]+$", names, useBytes = TRUE), "")
  })
  if (are_joined_by_columns(blocks)) {
    column_mode <- c(setdiff(vapply(declared, `[`, "", 2), ""), "column")[1]
    row_modes <- sapply(names(declared), make_private_mode_names, 1, simplify = FALSE)
    declared <- Map(c, row_modes, column_mode)
    is_explicit[] <- TRUE
  }
  first_modes <- setdiff(vapply(declared, `[`, "", 1), "")
  repeated <- setdiff(unlist(declared)[duplicated(unlist(declared))], "")
  # Blocks without `modes` share their first mode, unless their dimension names link another.
  linking_modes <- c(unlist(declared[is_explicit]), if (length(first_modes) > 1) repeated)
  for (name in names(blocks)) {
    modes <- declared[[name]]
    is_private <- !modes %in% linking_modes & modes %in% c("", repeated)
    modes[is_private] <- make_private_mode_names(name, length(modes))[is_private]
    if (!any(modes %in% linking_modes)) {
      modes[1] <- c(first_modes, "sample")[1]
    }
    blocks[[name]]$modes <- make.unique(modes)
    blocks[[name]]$auxiliary <- 2
  }
  blocks
}

make_private_mode_names <- function(block_name, mode_count) {
  paste0(block_name, "_mode", seq_len(mode_count))
}

# Returns `incidence` with its rows in the order of `block_names`.
check_incidence <- function(incidence, block_names) {
  if (is.null(incidence)) {
    return(NULL)
  }
  if (is.data.frame(incidence)) {
    incidence <- as_dense(incidence, "incidence")
  }
  if (
    !is.matrix(incidence) ||
      !is.atomic(incidence) ||
      nrow(incidence) != length(block_names) ||
      !all(incidence %in% 0:1)
  ) {
    abort_argument(
      "incidence", paste("a matrix of 0 and 1 with", format_count(length(block_names), "row")),
      incidence
    )
  }
  incidence[order_by_name(rownames(incidence), block_names, length(block_names)), , drop = FALSE]
}

assign_modes_from_incidence <- function(blocks, incidence) {
  orders <- vapply(blocks, function(block) length(dim(block$x)), 1L)
  columns <- lapply(seq_along(blocks), match_incidence_columns, blocks, incidence)
  invalid_row <- which(lengths(columns) < orders)[1]
  if (!is.na(invalid_row)) {
    abort(
      "argument", "Row ", invalid_row, " of `incidence` must have a 1 for each of its block's ",
      orders[invalid_row], " dimensions, but has ", length(columns[[invalid_row]]), "."
    )
  }
  auxiliary <- unlist(Map(function(indices, order) indices[-seq_len(order)], columns, orders))
  shared <- auxiliary[colSums(incidence == 1)[auxiliary] > 1]
  if (length(shared) > 0) {
    abort(
      "argument", "Column ", shared[1], " of `incidence` is an auxiliary mode, so it must have a ",
      "1 for one block, not ", sum(incidence[, shared[1]] == 1), "."
    )
  }
  mode_names <- name_incidence_columns(blocks, columns, incidence)
  for (row in seq_along(blocks)) {
    blocks[[row]]$modes <- mode_names[columns[[row]][seq_len(orders[row])]]
    blocks[[row]]$auxiliary <- length(columns[[row]]) - orders[[row]]
  }
  structure(blocks, titles = mode_names)
}

# Returns the columns of `incidence` for block `row`: those of its dimensions, then those of its
# auxiliary modes. A mode takes the column with its name, or the column that links the blocks that
# name it. The remaining columns are assigned in order.
match_incidence_columns <- function(row, blocks, incidence) {
  candidates <- which(incidence[row, ] == 1)
  matched <- match(get_declared_mode_names(blocks[[row]]), colnames(incidence), incomparables = "")
  if (!is.null(blocks[[row]]$modes)) {
    is_unmatched <- is.na(matched)
    matched[is_unmatched] <- find_linking_columns(blocks, incidence)[blocks[[row]]$modes[
      is_unmatched
    ]]
    for (mode in blocks[[row]]$modes[!matched %in% c(NA, candidates)]) {
      abort(
        "argument", "Block ", quote_text(names(blocks)[row]), " has the mode ", quote_text(mode),
        ", but its row of `incidence` does not link it as `modes` does."
      )
    }
  } else if (!all(matched %in% candidates)) {
    return(candidates)
  }
  unused <- setdiff(candidates, matched)
  unassigned <- utils::head(which(is.na(matched)), length(unused))
  matched[unassigned] <- unused[seq_along(unassigned)]
  columns <- c(matched, unused[seq_along(unused) > length(unassigned)])
  columns[!is.na(columns)]
}

# For each mode that several blocks name, returns the first unused column of `incidence` that links
# all of them, or 0 if there is none. Columns that link fewer other blocks are preferred.
find_linking_columns <- function(blocks, incidence) {
  modes <- unlist(lapply(blocks, `[[`, "modes"), use.names = FALSE)
  unused <- setdiff(seq_len(ncol(incidence)), match(modes, colnames(incidence)))
  is_explicit <- !vapply(blocks, function(block) is.null(block$modes), NA)
  columns <- integer()
  for (mode in setdiff(modes[duplicated(modes)], colnames(incidence))) {
    has_mode <- vapply(blocks, function(block) mode %in% block$modes, NA)
    is_linked <- incidence[, unused, drop = FALSE] == 1
    other_counts <- colSums(is_linked[is_explicit & !has_mode, , drop = FALSE])
    links_all <- colSums(is_linked[has_mode, , drop = FALSE]) == sum(has_mode)
    candidates <- intersect(order(other_counts), which(links_all))
    columns[mode] <- c(unused[candidates], 0L)[1]
    unused <- setdiff(unused, columns)
  }
  columns
}

name_incidence_columns <- function(blocks, columns, incidence) {
  mode_names <- character(ncol(incidence))
  for (row in rev(seq_along(blocks))) {
    declared <- get_declared_mode_names(blocks[[row]])
    mode_names[columns[[row]][which(nzchar(declared))]] <- declared[nzchar(declared)]
  }
  mode_names <- colnames(incidence) %||% mode_names
  is_unnamed <- is.na(mode_names) | !nzchar(mode_names)
  make.unique(replace(mode_names, is_unnamed, paste0("mode", which(is_unnamed))))
}

# Returns the incidence matrix, blocks by modes, including auxiliary modes. `incidence` is the
# user's, or NULL for the default of two auxiliary modes per block.
build_incidence_matrix <- function(blocks, modes, incidence) {
  if (!is.null(incidence)) {
    return(matrix(
      as.integer(incidence == 1),
      nrow(incidence),
      dimnames = list(names(blocks), attr(blocks, "titles"))
    ))
  }
  auxiliary <- paste0(rep(names(blocks), each = 2), "_aux", 1:2)
  data_modes <- vapply(
    modes,
    function(mode) vapply(blocks, function(block) mode %in% block$modes, NA),
    logical(length(blocks))
  )
  values <- c(data_modes, diag(length(blocks))[, rep(seq_along(blocks), each = 2)])
  matrix(
    as.integer(values),
    length(blocks),
    dimnames = list(names(blocks), make.unique(c(modes, auxiliary)))
  )
}
