# What missing cells leave unidentified in a CP fit: a component's values at those cells, and the
# relative scale of groups of cells that share no levels.

count_observed_levels <- function(problem) {
  vapply(problem$slices, function(counts) sum(counts > 0), 1)
}

# Up to this fraction, sums over a list of the missing cells are faster than a pass over all cells.
max_listed_missing_fraction <- 0.01

# A sparse tensor of zeros that is NA where the dense `problem$x` is, or NULL if it has many such.
list_few_missing_cells <- function(problem, control) {
  x <- problem$x
  if (is_sparse(x) || problem$observed < (1 - max_listed_missing_fraction) * length(x)) {
    return(NULL)
  }
  positions <- get_stored_positions(x, core_find_missing_cells(as_cells(x), control))
  new_sparse_tensor(positions, rep(NA, nrow(positions)), dim(x), NULL, "zero")
}

# The fraction of each component's sum of squares that lies in missing cells. The columns of
# `factors` must have unit norm.
compute_missing_fractions <- function(problem, factors, control) {
  squares <- lapply(factors, `^`, 2)
  x <- problem[["missing_cells"]] %||% problem$x
  fractions <- if (has_absent_zeros(x)) {
    missing_mask <- as_cells(set_stored_values(x, as.double(is.na(x$values))))
    colSums(core_compute_mttkrp(missing_mask, squares, 1, control) * squares[[1]])
  } else if (is_chunked(x)) {
    1 - sum_observed_over_chunks(x, squares, control)
  } else {
    1 - core_sum_observed_terms(as_cells(x), squares, control)
  }
  pmin(pmax(fractions, 0), 1)
}

# Groups of up to this many cells, or the square root of the observed count, are ignored: the ridge
# determines their scale.
max_ignored_group_cell_count <- 20

# If the cells fall into groups that share no level of two modes, one group's factors can be
# multiplied by any constant in one of those modes and divided by it in the other.
check_connected <- function(problem, control) {
  if (problem$complete) {
    return(invisible())
  }
  counts <- problem$slices
  # Two levels that each have more than half of their cells share a level of every other mode.
  half_cell_count <- prod(lengths(counts)) / 2
  has_sparse_level <- vapply(
    counts,
    function(level_counts) {
      any(level_counts > 0 & level_counts * length(level_counts) <= half_cell_count)
    },
    NA
  )
  modes <- which(
    has_sparse_level & !Reduce(`|`, problem$options[c("fixed", "smooth", "symmetric")])
  )
  if (length(modes) < 2) {
    return(invisible())
  }
  x <- if (has_absent_zeros(problem$x)) as_dense(problem$x) else problem$x
  pairs <- utils::combn(modes, 2, simplify = FALSE)
  check_mode_pairs_connected(problem, x, pairs, extract_observed_cells(x)$positions, control)
}

# `positions` is evaluated once at most, and only if a pair needs it.
check_mode_pairs_connected <- function(problem, x, pairs, positions, control) {
  counts <- problem$slices
  for (pair in pairs) {
    groups <- find_connected_groups(x, pair, counts, positions, control)
    cell_counts <- rowsum(counts[[pair[1]]], groups[[1]], reorder = FALSE)
    large_groups <- unique(groups[[1]])[
      cell_counts > max(max_ignored_group_cell_count, sqrt(problem$observed))
    ]
    if (length(large_groups) > 1) {
      abort_disconnected_groups(x, pair, groups, large_groups)
    }
  }
}

# For each mode of `pair`, the connected component of each level. A sample of the cells usually
# suffices to show that there is only one.
find_connected_groups <- function(x, pair, counts, positions, control) {
  find_groups <- function(links) {
    unname(split(core_find_connected_components(links, dim(x)[pair]), rep(1:2, dim(x)[pair])))
  }
  if (is_chunked(x)) {
    return(find_groups(find_chunk_links(x, pair, control)))
  }
  values <- get_stored_values(x)
  sample_indices <- sample_indices(length(values))
  sample_positions <- get_stored_positions(x, sample_indices[!is.na(values[sample_indices])])
  groups <- find_groups(sample_positions[, pair, drop = FALSE])
  if (length(unique(groups[[1]][counts[[pair[1]]] > 0])) == 1) {
    return(groups)
  }
  find_groups(positions[, pair, drop = FALSE])
}

abort_disconnected_groups <- function(x, pair, groups, large_groups) {
  titles <- get_mode_title(x, pair)
  format_levels <- function(group, pair_index) {
    levels <- which(groups[[pair_index]] == group)
    labels <- get_mode_labels(x)[[pair[pair_index]]]
    level_names <- if (is.null(labels)) levels else quote_text(labels[levels])
    paste(titles[pair_index], format_list(level_names, max_count = 4))
  }
  bullets <- vapply(
    utils::head(large_groups, 3),
    function(group) paste0("\n* ", format_levels(group, 1), ", with ", format_levels(group, 2)),
    ""
  )
  abort(
    "data", "The observed cells of `x` fall into ", length(large_groups),
    " groups that share no level of ", titles[1], " or of ", titles[2],
    ", so their relative scale is not identified:",
    paste(bullets, collapse = ""), if (length(large_groups) > 3) "\n* and more",
    "\nPut the groups on one grid, as by interpolating wavelengths; add a level that was ",
    "measured in all of them; or fit each group separately."
  )
}
