# Conversion of the core's state to the fit that is returned to the user.

# `result` is the value of `core_fit_gmmm()`. Components are sorted by the deviance that they
# explain.
build_gmmm_fields <- function(result, problem, layout, settings, control) {
  state <- result$state
  model <- normalize_component_signs(state$factors, state$weights, problem)
  fractions <- apportion_explained_deviance(
    model$factors,
    model$weights,
    problem$blocks,
    result$explained
  )
  order <- order(-signif(colSums(fractions), 10))
  ids <- get_component_names(length(order))
  transforms <- lapply(problem$blocks, `[[`, "transform")
  unobserved <- find_unobserved_rows(layout, control)
  arrange_factors <- function(factors) {
    factors <- convert_loading_units(
      stats::setNames(factors, names(layout$modes)),
      problem$blocks,
      `*`
    )
    Map(factors, layout$modes, unobserved, f = function(factor, mode, rows) {
      factor[rows, ] <- NA
      structure(factor[, order, drop = FALSE], dimnames = list(mode$labels, ids))
    })
  }
  weights <- model$weights[, order, drop = FALSE] * vapply(transforms, `[[`, 1, "unit")
  dimnames(weights) <- list(names(layout$blocks), ids)
  arrange_covariances <- function(matrices) {
    flip_and_permute <- function(x, signs) (x * tcrossprod(signs))[order, order, drop = FALSE]
    stats::setNames(Map(flip_and_permute, matrices, model$signs), names(layout$modes))
  }
  list(
    factors = arrange_factors(model$factors),
    standard_errors = if (is.null(settings$lambda)) {
      lapply(arrange_factors(result$standard_errors), unname)
    },
    weights = weights,
    components = classify_components(weights),
    rank = length(ids),
    incidence = layout$incidence,
    blocks = Map(build_block_fields, layout$blocks, state$blocks, problem$blocks, list(layout)),
    covariates = layout$covariates,
    explained = stats::setNames(result$explained, names(layout$blocks)),
    explained_fractions = structure(fractions[, order, drop = FALSE], dimnames = dimnames(weights)),
    priors = arrange_covariances(result$priors),
    covariances = arrange_covariances(result$covariances),
    unobserved = unobserved,
    lambda = settings$lambda
  )
}

# Converts loadings to the features' units if `operator` is `*`, and to the core's if it is `/`.
convert_loading_units <- function(factors, blocks, operator) {
  for (block in blocks) {
    mode <- block$modes[block$transform$features]
    units <- compute_relative_units(block$transform, nrow(factors[[mode]]))
    factors[[mode]] <- operator(factors[[mode]], units)
  }
  factors
}

# Resolves the sign indeterminacy: the largest entry of a shared column is made positive, and so is
# each weight whose block has an unshared, unconstrained mode to absorb the sign. Also returns the
# `signs` that each mode's columns were multiplied by.
normalize_component_signs <- function(factors, weights, problem) {
  mode_signs <- rep(list(rep(1, ncol(weights))), length(factors))
  blocks <- problem$blocks
  block_counts <- tabulate(unlist(lapply(blocks, `[[`, "modes")), length(factors))
  is_nonneg <- vapply(problem$modes, function(mode) mode$penalty == "nonneg", NA)
  sign_modes <- vapply(
    blocks,
    function(block) {
      is_free <- block_counts[block$modes] == 1 & !is_nonneg[block$modes]
      utils::tail(c(NA, block$modes[is_free]), 1)
    },
    1L
  )
  for (mode in setdiff(which(!is_nonneg), sign_modes)) {
    has_mode <- vapply(blocks, function(block) mode %in% block$modes, NA)
    has_fixed_sign <- is.na(sign_modes) &
      vapply(blocks, function(block) length(block$auxiliary) == 0, NA)
    if (any(has_mode & has_fixed_sign)) {
      next
    }
    signs <- get_column_signs(factors[[mode]])
    mode_signs[[mode]] <- signs
    weights[has_mode, ] <- scale_columns(weights[has_mode, , drop = FALSE], signs)
  }
  for (block in which(!is.na(sign_modes))) {
    mode_signs[[sign_modes[block]]] <- sign(weights[block, ])
    weights[block, ] <- abs(weights[block, ])
  }
  list(factors = Map(scale_columns, factors, mode_signs), weights = weights, signs = mode_signs)
}

classify_components <- function(weights) {
  is_used <- weights != 0
  block_counts <- colSums(is_used)
  list2DF(list(
    component = as.character(colnames(weights)),
    type = c("individual", "local", "global")[
      1 + (block_counts > 1) + (block_counts > 1 & block_counts == nrow(is_used))
    ],
    blocks = vapply(
      seq_along(block_counts),
      function(index) paste(rownames(is_used)[is_used[, index]], collapse = ", "),
      ""
    )
  ))
}

# For each mode, the rows that have no observed cell in any block.
find_unobserved_rows <- function(layout, control) {
  is_observed <- lapply(layout$modes, function(mode) logical(mode$size))
  for (block in layout$blocks) {
    counts <- count_observed_per_level(block$x, control)
    for (position in seq_along(block$modes)) {
      rows <- block$rows[[position]][counts[[position]] > 0]
      is_observed[[block$modes[position]]][rows] <- TRUE
    }
  }
  lapply(is_observed, function(mask) which(!mask))
}

build_block_fields <- function(block, state, prepared, layout) {
  mode_sizes <- vapply(layout$modes[block$modes], `[[`, 1, "size")
  fields <- c(
    block[c(
      "modes",
      "size",
      "offsets",
      "noise",
      "samples",
      "lowest",
      "step"
    )],
    prepared$transform,
    build_effect_fields(prepared$effects, state, block, mode_sizes, layout$covariates),
    list(
      known = block$known,
      detection_limit = block[["detection_limit"]],
      # New samples may differ in depth, even if the fitted ones do not.
      min_new_sample_sd = as.double(is_count_block(block) && is.null(block$known)),
      offset_mode = block$offset_mode,
      coding = block$coding,
      schema = block[["schema"]],
      variables = block$variables,
      titles = names(dimnames(block$x)),
      labelled = !vapply(get_mode_labels(block$x), is.null, NA),
      observed = prepared$observed,
      dispersion = build_dispersion_fields(
        state$noise,
        prepared$active_levels,
        lengths(block$rows)
      ),
      scaling = get_valid_scaling(block$x)
    )
  )
  if (!is.null(fields$coefficients)) {
    position <- get_coefficient_dimension(fields, match(layout$covariates$mode, block$modes))
    rownames(fields$coefficients) <- layout$modes[[block$modes[position]]]$labels
  }
  fields
}

# Returns the core's noise estimates for each mode, with NA outside `active_levels`.
build_dispersion_fields <- function(modes, active_levels, level_counts) {
  Map(
    function(mode, active_levels, level_count) {
      replace(mode, "scales", list(replace(rep(NA_real_, level_count), active_levels, mode$scales)))
    },
    modes,
    active_levels[seq_along(modes)],
    level_counts[seq_along(modes)]
  )
}
