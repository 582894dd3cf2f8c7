# Operations on the cells of a dense array or a sparse tensor, alike for both.

get_stored_values <- function(x) if (is_sparse(x)) x$values else x

has_absent_zeros <- function(x) is_sparse(x) && x$absent == "zero"

set_stored_values <- function(x, values) {
  if (is_sparse(x)) {
    x$values <- values
    return(x)
  }
  expected_attributes <- Filter(length, list(dim = dim(x), dimnames = dimnames(x)))
  # Setting attributes copies the values.
  if (!identical(attributes(values), expected_attributes)) {
    attributes(values) <- expected_attributes
  }
  values
}

# The positions of stored values, a row each.
get_stored_positions <- function(x, index) {
  check_cell_count(length(index), .Machine$integer.max, "A table with a row for each cell")
  if (is_sparse(x)) x$positions[index, , drop = FALSE] else core_compute_positions(index, dim(x))
}

# Dimension names with an element for every mode.
get_mode_labels <- function(x) dimnames(x) %||% vector("list", length(dim(x)))

# Subsets `mode` to `levels`, which may repeat. A level of NA has no observed cell.
take_levels <- function(x, mode, levels) {
  if (is_sparse(x)) {
    labels <- get_mode_labels(x)
    labels[mode] <- list(labels[[mode]][levels])
    cells <- core_take_stored_levels(x, mode, replace_na_with_zero(levels))
    dimensions <- replace(dim(x), mode, length(levels))
    return(new_sparse_tensor(cells$positions, cells$values, dimensions, labels, x$absent))
  }
  index <- replace(rep(list(TRUE), length(dim(x))), mode, list(levels))
  do.call(`[`, c(list(x), index, drop = FALSE))
}

move_mode_last <- function(x, mode) {
  modes <- c(seq_along(dim(x))[-mode], mode)
  if (!is.unsorted(modes)) {
    return(x)
  }
  if (!is_sparse(x)) {
    return(aperm(as_bare_array(x), modes))
  }
  new_sparse_tensor(x$positions[, modes, drop = FALSE], x$values, dim(x)[modes], NULL, x$absent)
}

# The multiplier that normalizes data of this `norm`.
compute_unit_scale <- function(norm) if (norm > 0) 1 / norm else 1

# The core's view of `x`, which shares its memory.
as_cells <- function(x, scale = 1, weights = NULL, offsets = NULL) {
  cells <- list(
    dim = dim(x),
    values = get_stored_values(x),
    positions = NULL,
    scale = scale,
    weights = weights,
    offsets = offsets
  )
  if (is_sparse(x)) {
    cells[c("positions", "absent")] <- x[c("positions", "absent")]
  }
  cells
}

# Dense `cells` stored with their longest modes first, where the MTTKRP is fastest. They cannot be
# visited.
sort_cell_modes <- function(cells) {
  modes <- order(-cells$dim)
  cells$values <- aperm(array(cells$values, cells$dim), modes)
  replace(cells, c("dim", "stored_modes"), list(cells$dim[modes], order(modes)))
}

# One pass that evaluates a model at the cells. Returns their `loss`, and the `sums` for each row of
# `mode`: "none", "right_side" or "normal". With `scales`, each row's sum of squared residuals is
# appended.
visit_cells <- function(
  cells,
  factors,
  control,
  rules = new_cell_rules("gaussian"),
  sums = "none",
  mode = 1,
  covariances = list(),
  scales = list()
) {
  request <- list(rules = rules, sums = sums, scales = scales)
  core_visit(cells, factors, covariances, request, mode, control)
}

# The factors of a rank-1 model, whose entries are all `value`.
create_constant_factors <- function(dimensions, value = 1) {
  lapply(dimensions, function(level_count) matrix(value, level_count, 1))
}

# Each slice's sum of squared residuals, winsorized as `rules` specifies.
sum_slice_squared_residuals <- function(
  cells,
  factors,
  mode,
  control,
  rules = new_cell_rules("gaussian")
) {
  ones <- create_constant_factors(cells$dim)
  drop(visit_cells(cells, factors, control, rules, mode = mode, scales = ones)$sums)
}

# The number of stored values at each level of the last mode, by which they are sorted.
count_stored_per_level <- function(x) {
  last_mode <- length(dim(x))
  level_count <- dim(x)[[last_mode]]
  if (is_sparse(x)) {
    core_sum_stored_by_level(x, NULL, last_mode)
  } else {
    rep(length(x) / level_count, level_count)
  }
}

# The indices of the stored values of each of the `levels` of the last mode.
list_level_cells <- function(x, levels = TRUE) {
  counts <- count_stored_per_level(x)
  ends <- cumsum(as.double(counts))
  Map(function(end, count) end - count + seq_len(count), ends[levels], counts[levels])
}

# Broadcasts one value per level of `mode` to the stored cells. For a dense array the result may be
# shorter, and relies on recycling.
broadcast_to_cells <- function(values, x, mode) {
  if (length(values) == 1) {
    return(values)
  }
  if (is_sparse(x)) {
    return(values[x$positions[, mode]])
  }
  rep.int(values, rep.int(get_mode_stride(x, mode), length(values)))
}

# Sums a value for each stored cell, of which NA counts as 0, over the levels of a mode.
sum_by_level <- function(x, values, mode, control) {
  if (is_sparse(x)) {
    return(core_sum_stored_by_level(x, as.double(values), mode))
  }
  ones <- create_constant_factors(dim(x))
  drop(core_compute_mttkrp(
    as_cells(set_stored_values(x, replace_na_with_zero(values))),
    ones,
    mode,
    control
  ))
}

count_observed_per_level <- function(x, control) {
  if (is_sparse(x) && x$absent == "missing") {
    return(lapply(seq_along(dim(x)), function(mode) core_sum_stored_by_level(x, NULL, mode)))
  }
  if (!is_sparse(x) && anyNA(x)) {
    return(core_compute_slice_weights(as_cells(x), control))
  }
  has_stored_na <- is_sparse(x) && anyNA(x$values)
  missing_positions <- if (has_stored_na) x$positions[is.na(x$values), , drop = FALSE]
  lapply(stats::setNames(seq_along(dim(x)), names(dim(x))), function(mode) {
    prod(dim(x)[-mode]) - tabulate(as.integer(missing_positions[, mode]), dim(x)[mode])
  })
}

# The positions and values of the observed cells or, in a sparse tensor, the stored ones.
extract_observed_cells <- function(x) {
  values <- get_stored_values(x)
  index <- if (anyNA(values)) which(!is.na(values)) else seq_along(values)
  values <- as.double(if (length(index) < length(values)) values[index] else values)
  list(index = index, positions = get_stored_positions(x, index), values = values)
}

# Splits the observed cells at random into `fold_count` folds, and holds out number `fold`.
hold_out_fold <- function(x, seed, fold, fold_count) {
  values <- get_stored_values(x)
  index <- draw_fold(length(values), seed, fold, fold_count)
  hold_out_cells(x, index[!is.na(values[index])])
}

# The members of fold number `fold`, among `count` items.
draw_fold <- function(count, seed, fold, fold_count) {
  which(abs(core_draw_uniform(count, 1, seed) - ((2 * fold - 1) / fold_count - 1)) < 1 / fold_count)
}

hold_out_cells <- function(x, index) {
  values <- get_stored_values(x)
  training <- if (is_sparse(x)) {
    new_sparse_tensor(x$positions, replace(values, index, NA), dim(x), dimnames(x), x$absent)
  } else {
    set_stored_values(x, replace(values, index, NA))
  }
  list(
    training = training,
    positions = get_stored_positions(x, index),
    values = as.double(values[index])
  )
}

# A Kruskal model's value at each stored cell.
evaluate_at_stored_cells <- function(x, factors, weights, control) {
  if (is_sparse(x)) {
    core_evaluate_kruskal(factors, weights, x$positions, control)
  } else {
    core_expand_kruskal(factors, weights, control)
  }
}

evaluate_tucker_at_stored_cells <- function(x, model, control) {
  if (is_sparse(x)) {
    core_evaluate_tucker(model, x$positions, control)
  } else {
    core_expand_tucker(model, control)
  }
}

# The data with every cell stored, or NULL if it has too many absent zeros for that.
densify_absent_zeros <- function(x) {
  if (!has_absent_zeros(x)) x else if (prod(dim(x)) <= limits$cheap_zeros) as_dense(x)
}

# The sum of squared residuals over the observed cells of `x * scale`.
sum_squared_residuals <- function(x, factors, scale, control) {
  cells <- as_cells(x, scale)
  if (has_absent_zeros(x) && prod(dim(x)) > limits$cheap_zeros) {
    # The sum for an all-zero tensor, plus a correction at the stored cells.
    model <- evaluate_at_stored_cells(x, factors, rep(1, ncol(factors[[1]])), control)
    correction <- sum((x$values * scale - model)^2, na.rm = TRUE) - sum(model^2)
    return(max(correction + sum(Reduce(`*`, lapply(factors, crossprod))), 0))
  }
  2 * visit_cells(cells, factors, control)$loss
}

# The stride of each mode in a dense array.
get_strides <- function(dimensions) cumprod(c(1, dimensions))[seq_along(dimensions)]

get_mode_stride <- function(x, mode) prod(dim(x)[seq_len(mode - 1)])
