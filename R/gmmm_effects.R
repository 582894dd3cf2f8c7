# The terms of a block's link other than the components: see `Effect` in
# `src/models/gmmm/problem.h`. A fit stores an effect as `shift + unit * weight * column`, where
# `weight` and `column` come from the core's state.

new_effect <- function(block, kind, position = 0, weight = 1, fixed = FALSE, unit = block$unit) {
  list(
    kind = kind,
    position = position,
    known = rep(list(matrix(0, 0, 0)), length(block$modes)),
    weight = weight,
    fixed_weight = fixed,
    unit = unit,
    shift = 0
  )
}

set_known_column <- function(effect, position, values) {
  effect$known[[position]] <- cbind(as.double(values))
  effect
}

# Lists all effects of `block`. `mode_sizes` counts the levels of its modes over all blocks, whereas
# a `known` column has one value per level of this block.
build_block_effects <- function(block, mode_sizes, covariates, intercept) {
  c(
    build_estimated_effects(block, mode_sizes, covariates),
    build_offset_effects(block),
    if (block$offsets && !is_standardized(block)) {
      effect <- new_effect(block, "intercept", weight = intercept)
      list(replace(effect, "shift", if (is_gaussian(block)) block$shift else 0))
    }
  )
}

# The effects that have a column to estimate: main effects and covariate coefficients.
build_estimated_effects <- function(block, mode_sizes, covariates) {
  positions <- if (block$offsets) {
    setdiff(seq_along(block$modes), if (!block$sample_effects) block$samples)
  }
  c(
    lapply(positions, build_main_effect, block, mode_sizes),
    build_covariate_effects(block, mode_sizes, covariates)
  )
}

is_standardized <- function(block) {
  length(block$scale) > 1 && any(is_continuous_family(block$family))
}

build_main_effect <- function(position, block, mode_sizes) {
  effect <- new_effect(block, "main", position, block$effect_scale)
  if (!is_standardized(block)) {
    return(effect)
  }
  if (position == block$features) {
    # The prior variance cannot be estimated from centred features, so it is fixed: nearly flat,
    # unless many features have few observations. Non-Gaussian links lie within a few units of 0.
    effect$weight <- if (!is_gaussian(block)) 3 else if (block$is_undersampled) 0.4 else 1
    effect$fixed_weight <- TRUE
    if (is_gaussian(block)) {
      effect$unit <- block$unit * compute_relative_units(block, mode_sizes[[position]])
      effect$shift <- replace(numeric(mode_sizes[[position]]), block$rows[[position]], block$shift)
    }
  } else if (is_gaussian(block)) {
    # The effect is equal for all features in the data's units, not in standardized units.
    effect$unit <- 1 / compute_root_mean_square(1 / block$scale)
    effect <- set_known_column(effect, block$features, effect$unit / block$scale)
  }
  effect
}

# One effect per covariate, with a coefficient per feature. The prior scale is one unit of the link
# per standard deviation of the covariate.
build_covariate_effects <- function(block, mode_sizes, covariates) {
  sample_position <- match(covariates$mode, block$modes)
  if (length(sample_position) == 0 || is.na(sample_position)) {
    return(list())
  }
  position <- get_coefficient_dimension(block, sample_position)
  unit <- block$unit *
    if (position == block$features) compute_relative_units(block, mode_sizes[position]) else 1
  lapply(seq_along(covariates$scales), function(column) {
    scale <- covariates$scales[column]
    effect <- new_effect(block, "covariate", position, block$effect_scale, TRUE, unit / scale)
    values <- covariates$values[block$rows[[sample_position]], column]
    set_known_column(effect, sample_position, values / scale)
  })
}

get_coefficient_dimension <- function(block, sample_position) {
  setdiff(c(block$features, rev(seq_along(block$modes))), sample_position)[1]
}

# The known terms of the link that are not applied to the cells: the samples' offsets, and the
# feature centres of a sparse block with implicit zeros.
build_offset_effects <- function(block) {
  offset <- new_effect(block, "offset", fixed = TRUE)
  c(
    if (has_offset_term(block)) list(set_known_column(offset, block$offset_mode, block$known)),
    if (has_absent_zeros(block$x) && any(block$shift != 0)) {
      centres <- rep_len(block$shift / block$scale, dim(block$x)[block$features])
      list(set_known_column(offset, block$features, centres))
    }
  )
}

has_offset_term <- function(block) {
  !is.null(block$known) && !is.array(block$known) && !any(is_continuous_family(block$family))
}

get_effect_kinds <- function(effects) vapply(effects, `[[`, "", "kind")

# Converts the effects in the core's block `state` to the fields of a fitted block.
build_effect_fields <- function(effects, state, block, mode_sizes, covariates) {
  values <- Map(
    function(effect, column, weight) {
      effect$shift + effect$unit * weight * if (effect$position > 0) drop(column) else 1
    },
    effects,
    state$effects,
    state$effect_weights
  )
  kinds <- get_effect_kinds(effects)
  main_effects <- if (block$offsets) {
    stats::setNames(lapply(mode_sizes, numeric), block$modes)
  } else {
    list()
  }
  effect_sd <- numeric(length(mode_sizes))
  for (index in which(kinds == "main")) {
    position <- effects[[index]]$position
    main_effects[[position]] <- values[[index]]
    effect_sd[position] <- abs(state$effect_weights[index]) *
      compute_root_mean_square(effects[[index]]$unit)
  }
  coefficients <- do.call(cbind, values[kinds == "covariate"])
  if (!is.null(coefficients)) {
    colnames(coefficients) <- names(covariates$centres)
  }
  list(
    intercept = sum(0, unlist(values[kinds == "intercept"])),
    effects = main_effects,
    effect_sd = effect_sd,
    coefficients = coefficients
  )
}

# Builds the core's state of `effects`, from the values in the `fitted` block where it has them and
# otherwise from the initial values.
build_effect_state <- function(effects, mode_sizes, fitted = NULL) {
  covariate_indices <- cumsum(get_effect_kinds(effects) == "covariate")
  states <- Map(
    function(effect, covariate_index) {
      position <- effect$position
      values <- switch(
        effect$kind,
        main = if (isTRUE(fitted$effect_sd[position] > 0)) fitted$effects[[position]],
        covariate = fitted$coefficients[, covariate_index],
        intercept = fitted$intercept
      )
      standardized <- if (!is.null(values)) (values - effect$shift) / pmax(effect$unit, 1e-300)
      if (position == 0) {
        return(list(column = matrix(0, 0, 0), weight = standardized %||% effect$weight))
      }
      weight <- effect$weight
      if (!is.null(standardized) && !effect$fixed_weight) {
        weight <- max(fitted$effect_sd[position] / compute_root_mean_square(effect$unit), 1e-100)
      }
      list(column = matrix((standardized %||% 0) / weight, mode_sizes[position]), weight = weight)
    },
    effects,
    covariate_indices
  )
  list(
    effects = lapply(states, `[[`, "column"),
    effect_weights = vapply(states, `[[`, 1, "weight")
  )
}
