# GMMM's part in resampling (`resampling.R`). The specification's `x` is the layout of the blocks.

specify_gmmm_resampling <- function(fit, mode, control) {
  get_gmmm_data(fit, "fit")
  given <- apply_changes(get_default_arguments(gmmm), fit$settings)
  # A start that has seen all of the data would carry that into every part.
  given[c("lambda", "init")] <- list(
    fit$lambda,
    if (is.character(given$init)) given$init else "auto"
  )
  specification <- c(check_gmmm_arguments(fit$data, given), model = "gmmm", mode = mode)
  name <- names(fit$factors)[mode]
  specification$x$blocks <- Map(specification$x$blocks, fit$blocks, names(fit$blocks),
    f = function(block, fitted, block_name) {
      if (block$modes[block$features] == name && has_families_by_level(block)) {
        abort(
          "argument", "`mode` must be that of the samples, but ", quote_text(name),
          " holds the columns of block ", quote_text(block_name), ", which differ in their family."
        )
      }
      replace(block, "shifted", fitted$sample_effects)
    }
  )
  specification$samples <- setdiff(
    seq_len(nrow(fit$factors[[mode]])), find_unobserved_rows(specification$x, control)[[mode]]
  )
  specification
}

# A sample keeps its rows of all blocks, its covariates and its offsets.
take_gmmm_samples <- function(specification, indices) {
  layout <- specification$x
  name <- names(layout$modes)[specification$mode]
  mode <- layout$modes[[name]]
  layout$modes[[name]] <- list(
    size = length(indices), labels = mode$labels[indices],
    shape = subset_shape_constraint(mode[["shape"]], indices)
  )
  if (identical(layout$covariates$mode, name)) {
    layout$covariates$values <- layout$covariates$values[indices, , drop = FALSE]
  }
  layout$blocks <- lapply(layout$blocks, take_block_samples, name, indices)
  init <- specification$settings$init
  if (is.list(init)) {
    init$factors[[name]] <- init$factors[[name]][indices, , drop = FALSE]
    init$blocks <- if (!is.null(init$blocks)) {
      lapply(init$blocks, take_fitted_samples, name, indices)
    }
    specification$settings$init <- init
  }
  replace(specification, "x", list(layout))
}

take_block_samples <- function(block, mode, indices) {
  position <- match(mode, block$modes)
  if (is.na(position)) {
    return(block)
  }
  levels <- match(indices, block$rows[[position]])
  block$rows[[position]] <- which(!is.na(levels))
  levels <- levels[!is.na(levels)]
  block$x <- take_levels(block$x, position, levels)
  if (is.array(block[["known"]])) {
    block$known <- take_levels(block$known, position, levels)
  } else if (isTRUE(block[["offset_mode"]] == position)) {
    block$known <- block$known[levels]
  }
  block
}

# The same for a fitted block's main effects and noise.
take_fitted_samples <- function(block, mode, indices) {
  position <- match(mode, block$modes)
  if (!is.na(position) && block$offsets) {
    block$effects[[position]] <- block$effects[[position]][indices]
  }
  if (!is.na(position) && length(block$dispersion) > 0) {
    levels <- match(indices, block$rows[[position]], nomatch = 0)
    block$dispersion[[position]]$scales <- block$dispersion[[position]]$scales[levels]
  }
  block
}

prepare_gmmm_bootstrap <- function(specification, fit, control) {
  settings <- specification$settings
  specification$settings$init <- check_gmmm_init(fit, specification$x, settings)
  # The samples' order means nothing in a resample.
  if (settings$penalty[[specification$mode]] != "orthogonal") {
    specification$x$modes[[specification$mode]]$shape <- NULL
  }
  specification
}

split_gmmm_cells <- function(specification, fold, control) {
  blocks <- specification$x$blocks
  parts <- Map(blocks, derive_seeds(fold$seed, length(blocks)), f = function(block, seed) {
    hold_out_fold(block$x, seed, fold$index, resampling_options$fold_count)
  })
  specification$x$blocks <- Map(blocks, parts, f = function(block, part) {
    replace(block, "x", list(part$training))
  })
  specification$start <- fold[["start"]]
  list(training = specification, parts = parts)
}

# The fit has a factor for every mode of the specification. Those of blocks without data are 0.
create_gmmm_fitter <- function(specification, control) {
  modes <- specification$x$modes
  specification <- drop_empty_blocks(specification, control)
  function(changes, seed, effort) {
    settings <- apply_changes(specification$settings, changes)
    fit <- fit_gmmm(specification$x, settings, seed, control, specification[["start"]])$fields
    fit$factors <- Map(modes, names(modes), f = function(mode, name) {
      fit$factors[[name]] %||% matrix(0, mode$size, fit$rank)
    })
    fit
  }
}

# A block that few samples have may have none in a part.
drop_empty_blocks <- function(specification, control) {
  layout <- specification$x
  has_data <- vapply(layout$blocks, FUN.VALUE = NA, function(block) {
    all(dim(block$x) > 0) && core_summarize(as_cells(block$x), control)$observed > 0
  })
  layout$blocks <- layout$blocks[has_data]
  is_used <- names(layout$modes) %in% unlist(lapply(layout$blocks, `[[`, "modes"))
  layout$modes <- layout$modes[is_used]
  init <- specification$settings$init
  if (is.list(init)) {
    specification$settings$init <- list(
      factors = init$factors[is_used],
      weights = init$weights[has_data, , drop = FALSE],
      blocks = init$blocks[has_data]
    )
  }
  replace(specification, "x", list(layout))
}

compute_gmmm_losses <- function(fit, partition, control) {
  vapply(names(fit$blocks), FUN.VALUE = 1, function(name) {
    part <- partition$parts[[name]]
    sum(compute_fitted_deviances(fit, name, part$positions, part$values), na.rm = TRUE)
  })
}

# For each mode, what its rows are divided by to be free of the features' units.
get_gmmm_factor_units <- function(fit) {
  ones <- lapply(fit$factors, function(factor) rep(1, nrow(factor)))
  Reduce(init = ones, x = fit$blocks, function(units, block) {
    mode <- block$modes[block$features]
    units[[mode]] <- units[[mode]] * compute_relative_units(block, length(units[[mode]]))
    units
  })
}

get_gmmm_component_blocks <- function(fit) {
  has_mode <- vapply(
    fit$blocks,
    function(block) names(fit$factors) %in% block$modes,
    logical(length(fit$factors))
  )
  list(
    incidence = t(has_mode),
    weights = unname((fit$weights != 0) * pmax(fit$explained_fractions, 1e-12))
  )
}
