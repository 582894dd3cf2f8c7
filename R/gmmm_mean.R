# The link and the mean of a fitted block, on a grid or at selected cells.

# Returns the Kruskal model of block `name` on all rows of its modes, with its effects as additional
# terms. For each mode, `ones` flags the terms whose column is all ones.
build_block_model <- function(fit, name) {
  components <- which(fit$weights[name, ] != 0)
  block <- fit$blocks[[name]]
  mode_count <- length(block$modes)
  covariate_count <- if (is.null(block$coefficients)) 0 else ncol(block$coefficients)
  sample_position <- match(fit$covariates$mode, block$modes)
  factors <- lapply(seq_len(mode_count), function(position) {
    factor <- fit$factors[[block$modes[position]]]
    effects <- matrix(1, nrow(factor), mode_count + 1 + covariate_count)
    effects[, position] <- if (block$offsets) block$effects[[position]] else 0
    if (covariate_count > 0 && position == sample_position) {
      effects[, -seq_len(mode_count + 1)] <- fit$covariates$values
    } else if (
      covariate_count > 0 && position == get_coefficient_dimension(block, sample_position)
    ) {
      effects[, -seq_len(mode_count + 1)] <- block$coefficients
    }
    effects[fit$unobserved[[block$modes[position]]], ] <- NA
    cbind(factor[, components, drop = FALSE], effects)
  })
  ones <- lapply(seq_len(mode_count), function(position) {
    has_covariate_terms <- covariate_count > 0 &&
      position %in% c(sample_position, get_coefficient_dimension(block, sample_position))
    c(
      logical(length(components)),
      seq_len(mode_count + 1) != position,
      rep(!has_covariate_terms, covariate_count)
    )
  })
  list(
    factors = factors,
    ones = ones,
    weights = c(
      fit$weights[name, components],
      rep(1, mode_count),
      block$intercept,
      rep(1, covariate_count)
    )
  )
}

# Converts `link` to the mean in the data's units or, for a family with a latent value, in that
# value's. `levels` is each value's index among the block's features. For a category, the result is
# its conditional (stick-breaking) probability.
apply_inverse_link <- function(link, block, levels, offsets) {
  if (is_gaussian(block)) {
    return(if (is.null(offsets)) link else link + offsets)
  }
  per_cell <- function(values) select_level_values(values, levels)
  if (!is.null(offsets)) {
    link <- link + offsets / per_cell(ifelse(is_continuous_family(block$family), block$scale, 1))
  }
  mean <- apply_family_function("mean", per_cell(block$family), link, per_cell(block$size))
  is_count <- get_family_field(block$family, "counts")
  if (any(is_count)) {
    mean <- pmin(mean, per_cell(ifelse(is_count, block$max_count_mean, Inf)))
  }
  if (any(block$shift != 0 | block$scale != 1)) {
    mean <- per_cell(block$shift) + per_cell(block$scale) * mean
  }
  mean
}

# The mean in the data's units. `link_variances` are evaluated only if a family needs them.
compute_cell_means <- function(link, block, levels, offsets, link_variances) {
  mean <- apply_inverse_link(link, block, levels, offsets)
  if (has_latent_families(block)) {
    mean <- convert_latent_means(mean, block, levels, pmax(link_variances, 0))
  }
  if (length(block$constants) > 0) {
    constant_index <- match(levels, block$constants)
    cells <- which(!is.na(constant_index) & !is.na(link))
    mean[cells] <- block$constant_values[constant_index[cells]]
  }
  mean
}

# Returns the mean on the grid of `rows`, one index vector per mode. `rows` must include all of the
# block's features.
predict_block_grid <- function(
  fit,
  name,
  rows,
  model = build_block_model(fit, name),
  variance_model = build_link_variance_model(fit, name)
) {
  block <- fit$blocks[[name]]
  expand_model <- function(model) {
    factors <- Map(function(factor, rows) factor[rows, , drop = FALSE], model$factors, rows)
    build_kruskal_array(
      stats::setNames(factors, block$titles),
      model$weights,
      paste("The fitted values of block", quote_text(name)),
      " Request individual cells with `predict(at = )`."
    )
  }
  link <- expand_model(model)
  levels <- unname(Map(match, rows, block$rows))
  mean <- compute_cell_means(
    link,
    block,
    levels = rep_len(
      broadcast_to_cells(levels[[block$features]], link, block$features),
      length(link)
    ),
    offsets = if (!is.null(block$known)) get_grid_offsets(block, levels),
    link_variances = expand_model(variance_model)
  )
  Reduce(compute_category_probabilities, lapply(block$variables, match, levels[[2]]), mean)
}

# The `link`, the feature `levels` and the `offsets` of the cells whose factor rows are `positions`.
evaluate_cell_links <- function(fit, name, positions) {
  block <- fit$blocks[[name]]
  model <- build_block_model(fit, name)
  get_levels <- function(position) match(positions[, position], block$rows[[position]])
  list(
    link = core_evaluate_kruskal(model$factors, model$weights, positions, new_control()),
    levels = get_levels(block$features),
    offsets = if (!is.null(block$known)) {
      get_cell_offsets(block, do.call(cbind, lapply(seq_along(block$rows), get_levels)))
    }
  )
}

# Returns the mean at the cells whose factor rows are `positions`; for a category, its conditional
# probability. Each element of `shifts` is added to the link, in the core's units, and gives one
# column of the result.
compute_conditional_means <- function(fit, name, positions, shifts = list(0)) {
  block <- fit$blocks[[name]]
  cells <- evaluate_cell_links(fit, name, positions)
  unit <- if (is_gaussian(block) && length(shifts) > 1) {
    select_level_values(block$scale, cells$levels)
  } else {
    1
  }
  link_variances <- if (has_latent_families(block)) {
    model <- build_link_variance_model(fit, name)
    core_evaluate_kruskal(model$factors, model$weights, positions, new_control())
  }
  means <- lapply(shifts, function(shift) {
    compute_cell_means(
      cells$link + unit * shift,
      block,
      cells$levels,
      cells$offsets,
      link_variances
    )
  })
  if (length(means) == 1) means[[1]] else do.call(cbind, means)
}

# Returns, for each categorical variable: `cells`, the rows of `positions` that belong to it;
# `siblings`, the positions of all categories of those cells; and `indices`, the location of each
# cell in a matrix of the siblings with one column per category.
index_category_cells <- function(block, positions) {
  lapply(block$variables, function(levels) {
    columns <- block$rows[[2]][levels]
    cells <- which(positions[, 2] %in% columns)
    list(
      cells = cells,
      siblings = cbind(
        rep(positions[cells, 1], length(columns)), rep(columns, each = length(cells))
      ),
      indices = cbind(seq_along(cells), match(positions[cells, 2], columns)),
      category_count = length(columns)
    )
  })
}

# Returns the marginal probability at each of `variable$cells`, from the `conditional_means` at
# `variable$siblings`.
get_category_probability <- function(conditional_means, variable) {
  conditional <- matrix(conditional_means, ncol = variable$category_count)
  compute_category_probabilities(conditional, seq_len(variable$category_count))[variable$indices]
}

# Returns the mean at the cells whose factor rows are `positions`; for a category, its marginal
# probability.
predict_block_cells <- function(fit, name, positions) {
  mean <- compute_conditional_means(fit, name, positions)
  for (variable in index_category_cells(fit$blocks[[name]], positions)) {
    mean[variable$cells] <- get_category_probability(
      compute_conditional_means(fit, name, variable$siblings),
      variable
    )
  }
  mean
}
