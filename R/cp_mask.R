# Least squares under weights that are constant along some modes, but for a few cells: scatter is
# missing in every sample, and a missed visit in every feature. A missing cell has the weight 0.
#
# A *mask* has its `constant_modes`; the `pattern` of weights, with the pattern's level for each of
# the tensor's `levels`; the `exceptions` to it; and the `products` of the values and their weights.
# The core builds its Gram matrices from the pattern (`src/tensor/broadcast.h`), and the constant
# modes can be compressed as if the data were complete. In cross-validation, a constant mode has two
# groups of levels, each with a pattern of its own.

mask_options <- list(
  # The cells that find the constant modes.
  sample_count = 2000,
  # Along a constant mode, two weights differ at most this often, relative to any two.
  max_disagreement_ratio = 0.25,
  # The starts are searched with only the constant modes compressed, if that leaves at most this
  # fraction or this number of the cells. Otherwise all modes are, by imputation.
  max_core_fraction = 1 / 8,
  max_core_cell_count = 5e4
)

# Returns the mask of a dense tensor with `weights` or with constant modes, or else NULL. `groups`
# has the pattern's levels for each constant mode, and NULL for the others.
find_mask <- function(problem, rank, control, groups = NULL) {
  x <- problem$x
  weights <- problem$weights
  if (is_sparse(x) || problem$complete && is.null(weights) || length(x) > limits$work_cells) {
    return(NULL)
  }
  groups <- groups %||% create_single_groups(dim(x), find_constant_modes(x, weights))
  constant_modes <- which(lengths(groups) > 0)
  if (length(constant_modes) == 0 && is.null(weights)) {
    return(NULL)
  }
  pattern <- estimate_weight_pattern(x, weights, groups)
  parts <- core_split_weights(as_cells(x, 1, weights), pattern, control)
  core_cell_count <- prod(shrink_modes(dim(x), constant_modes, rank))
  list(
    constant_modes = constant_modes,
    pattern = pattern,
    exceptions = describe_exceptions(x, weights, pattern, parts$exceptions),
    products = replace(as_cells(x), "values", list(parts$products)),
    squares = if (is.null(weights)) 1 else compute_weighted_squares(problem, control),
    is_compressible = length(constant_modes) > 0 && core_cell_count <=
      max(mask_options$max_core_fraction * length(x), mask_options$max_core_cell_count)
  )
}

create_single_groups <- function(dimensions, modes) {
  replace(vector("list", length(dimensions)), modes, lapply(dimensions[modes], rep, x = 1L))
}

has_compressible_mask <- function(problem) isTRUE(problem[["mask"]]$is_compressible)

# `weights` are 0 wherever `x` is missing.
get_cell_weights <- function(x, weights, indices) {
  weights[indices] %||% as.double(!is.na(x[indices]))
}

find_constant_modes <- function(x, weights) {
  count <- mask_options$sample_count
  dimensions <- dim(x)
  fractions <- (core_draw_uniform(count, 2 * length(dimensions), 1) + 1) / 2
  levels <- floor(fractions[, seq_along(dimensions)] * rep(dimensions, each = count))
  strides <- get_strides(dimensions)
  indices <- drop(levels %*% strides) + 1
  sampled <- get_cell_weights(x, weights, indices)
  max_count <- mask_options$max_disagreement_ratio * sum(sampled[-1] != sampled[-count])
  modes <- which(vapply(seq_along(dimensions), FUN.VALUE = NA, function(mode) {
    shifts <- 1 + floor(fractions[, length(dimensions) + mode] * (dimensions[mode] - 1))
    offsets <- ((levels[, mode] + shifts) %% dimensions[mode] - levels[, mode]) * strides[mode]
    # The 1 keeps a few missing cells from passing for a pattern.
    dimensions[mode] > 1 &&
      1 + sum(get_cell_weights(x, weights, indices + offsets) != sampled) < max_count
  }))
  # A pattern over one mode is only empty levels, which the other methods handle faster.
  if (is.null(weights) && sum(dimensions > 1) - length(modes) < 2) integer() else modes
}

# The indices of the cells at all combinations of `levels`, which has a vector for each mode.
list_grid_indices <- function(dimensions, levels) {
  steps <- Map(function(levels, stride) (levels - 1) * stride, levels, get_strides(dimensions))
  Reduce(function(indices, step) c(outer(indices, step, `+`)), steps, 1)
}

# The core's cells for the median weight at three levels of each of the `groups`.
estimate_weight_pattern <- function(x, weights, groups) {
  levels <- unname(Map(`%||%`, groups, lapply(dim(x), seq_len)))
  pattern <- list(dim = vapply(levels, max, 1L), levels = levels, values = weights, scale = 1)
  if (all(lengths(groups) == 0)) {
    return(pattern)
  }
  probes <- lapply(c(1, 3, 5) / 6, function(fraction) {
    representatives <- lapply(levels, function(mode_levels) {
      counts <- tabulate(mode_levels)
      order(mode_levels)[cumsum(counts) - floor(fraction * counts)]
    })
    get_cell_weights(x, weights, list_grid_indices(dim(x), representatives))
  })
  pattern$values <- pmax(
    pmin(probes[[1]], probes[[2]]),
    pmin(pmax(probes[[1]], probes[[2]]), probes[[3]])
  )
  pattern
}

# The `indices`, `positions` and `weights` of cells, and the `expected` weights of the pattern.
describe_exceptions <- function(x, weights, pattern, indices) {
  positions <- core_compute_positions(indices, dim(x))
  steps <- Map(
    pattern$levels,
    seq_along(pattern$dim),
    get_strides(pattern$dim),
    f = function(levels, mode, stride) {
      (levels[positions[, mode]] - 1) * stride
    }
  )
  list(
    indices = indices,
    positions = positions,
    weights = get_cell_weights(x, weights, indices),
    expected = pattern$values[Reduce(`+`, steps, 1)]
  )
}

compute_weighted_squares <- function(problem, control) {
  zeros <- create_constant_factors(dim(problem$x), 0)
  2 * visit_cells(as_cells(problem$x, problem$scale, problem$weights), zeros, control)$loss
}

# The field `mask` of the core's cells.
as_core_mask <- function(mask, scale) {
  exceptions <- mask$exceptions
  list(
    pattern = if (length(mask$constant_modes) > 0) sort_cell_modes(mask$pattern) else mask$pattern,
    products = replace(mask$products, "scale", scale),
    exceptions = if (length(exceptions$indices) > 0) {
      list(
        dim = mask$products$dim, values = exceptions$weights - exceptions$expected,
        positions = exceptions$positions, absent = "zero", scale = 1
      )
    }
  )
}

# The truncated HOSVD of the mask's products along its constant modes, with the `squares` of the
# tensor that it stands for. The exceptions get the pattern's weights, and `model` imputes those
# that are missing.
compress_constant_modes <- function(problem, model, control) {
  mask <- problem$mask
  exceptions <- mask$exceptions
  core <- mask$products$values
  squares <- mask$squares
  if (length(exceptions$indices) > 0) {
    values <- problem$x[exceptions$indices] * problem$scale
    is_missing <- is.na(values)
    values[is_missing] <- evaluate_exceptions(exceptions, model, control)[is_missing]
    squares <- squares + sum((exceptions$expected - exceptions$weights) * values^2)
    core[exceptions$indices] <- exceptions$expected * values / problem$scale
  }
  cells <- list(dim = dim(problem$x), values = core, scale = problem$scale)
  bases <- vector("list", length(cells$dim))
  size <- get_oversampled_rank(problem$options$rank)
  for (mode in mask$constant_modes) {
    stride <- get_strides(cells$dim)[mode]
    unfolding <- list(
      dim = c(cells$dim[mode], prod(cells$dim[-mode])),
      values = if (stride > 1) {
        swap_leading_modes(cells$values, stride, cells$dim[mode])
      } else {
        cells$values
      },
      scale = cells$scale
    )
    bases[[mode]] <- compute_grouped_basis(unfolding, mask$pattern$levels[[mode]], size, control)
    projection <- core_project(unfolding, bases[[mode]], 1, control)
    dim(projection) <- c(stride, nrow(projection) / stride, ncol(projection))
    cells <- list(
      dim = replace(cells$dim, mode, dim(projection)[3]),
      values = aperm(projection, c(1, 3, 2)),
      scale = 1
    )
  }
  list(core = array(cells$values, cells$dim), bases = bases, squares = squares)
}

# Up to `size` leading singular vectors of the rows of each of the `groups`, by their ranks.
compute_grouped_basis <- function(unfolding, groups, size, control) {
  members <- split(seq_along(groups), groups)
  vectors <- lapply(members, function(rows) {
    part <- if (length(members) > 1) {
      as_cells(matrix(unfolding$values, length(groups))[rows, , drop = FALSE], unfolding$scale)
    }
    basis <- matrix(0, length(groups), min(size, length(rows)))
    basis[rows, ] <- core_compute_leading_vectors(part %||% unfolding, ncol(basis), control)
    basis
  })
  do.call(cbind, vectors)[, order(sequence(vapply(vectors, ncol, 1L))), drop = FALSE]
}

# The mask's pattern for a tensor whose modes with `bases` are in their coordinates.
project_pattern <- function(pattern, bases) {
  for (mode in which(lengths(bases) > 0)) {
    pattern$levels[[mode]] <- pattern$levels[[mode]][max.col(t(abs(bases[[mode]])), "first")]
  }
  pattern
}

evaluate_exceptions <- function(exceptions, factors, control) {
  core_evaluate_kruskal(factors, rep(1, ncol(factors[[1]])), exceptions$positions, control)
}

# The squared error of imputing the missing exceptions by `model`, if `state` is right.
estimate_exception_error <- function(problem, model, state, control) {
  exceptions <- problem$mask$exceptions
  errors <- evaluate_exceptions(exceptions, state$factors, control) -
    evaluate_exceptions(exceptions, model, control)
  sum(exceptions$expected * (exceptions$weights == 0) * errors^2)
}

# Holds out fold number `fold` of the fibers along `modes` in half of the levels of the first, and
# the next fold in the other half. So the mask stays constant within those `level_groups`, and no
# fiber has to be extrapolated. `groups` numbers each held-out cell's fiber.
hold_out_fibers <- function(x, modes, seed, fold, fold_count) {
  level_groups <- create_single_groups(dim(x), modes)
  level_count <- dim(x)[modes[1]]
  permutation <- order(core_draw_uniform(level_count, 1, derive_seeds(seed, 1)))
  level_groups[[modes[1]]] <- permutation %% 2L + 1L
  all_levels <- lapply(dim(x), seq_len)
  starts <- list_grid_indices(dim(x), replace(all_levels, modes, 1))
  parts <- lapply(1:2, function(group) {
    fibers <- draw_fold(length(starts), seed, (fold + group) %% fold_count + 1, fold_count)
    levels <- replace(all_levels, -modes, 1)
    levels[[modes[1]]] <- which(level_groups[[modes[1]]] == group)
    offsets <- list_grid_indices(dim(x), levels) - 1
    cbind(c(outer(offsets, starts[fibers], `+`)), rep(fibers, each = length(offsets)))
  })
  cells <- do.call(rbind, parts)
  cells <- cells[!is.na(x[cells[, 1]]), , drop = FALSE]
  c(hold_out_cells(x, cells[, 1]), list(groups = cells[, 2], level_groups = level_groups))
}
