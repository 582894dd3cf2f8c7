# Scores new levels of one mode, with all other parameters fixed.

predict_samples <- function(fit, newdata, covariates, mode, control) {
  scored <- score_gmmm_samples(fit, newdata, mode, control, covariates)
  blocks <- Filter(function(block) scored$mode %in% block$modes, scored$fit$blocks)
  fitted <- Map(blocks, names(blocks), f = function(block, name) {
    rows <- replace(block$rows, match(scored$mode, block$modes), list(seq_len(nrow(scored$rows))))
    predict_block_grid(scored$fit, name, rows)
  })
  list(scores = scored$rows, fitted = fitted)
}

score_gmmm_samples <- function(fit, newdata, mode, control, covariates = NULL) {
  if (is_multi_assay(newdata)) {
    newdata <- extract_experiment_blocks(newdata, "newdata")
  } else if (is_single_block(newdata)) {
    newdata <- if (length(fit$blocks) == 1) stats::setNames(list(newdata), names(fit$blocks))
  }
  if (!is_name_set(names(newdata)) || !all(names(newdata) %in% names(fit$blocks))) {
    abort(
      "argument", "`newdata` must be a list named by block, from ",
      format_list(quote_text(names(fit$blocks))), ", but its names are ",
      format_strings(names(newdata)), "."
    )
  }
  mode <- resolve_newdata_mode(fit, names(newdata), mode)
  for (name in names(newdata)) {
    fit <- add_newdata_smooth_levels(fit, name, newdata[[name]], mode)
  }
  blocks <- Map(
    build_newdata_block,
    newdata,
    names(newdata),
    MoreArgs = list(fit = fit, mode = mode, control = control)
  )
  positions <- vapply(blocks, function(block) match(mode, block$modes), 1L)
  joined <- join_block_levels(blocks, positions, mode)
  for (name in names(blocks)) {
    blocks[[name]]$rows[[positions[[name]]]] <- joined$rows[[name]]
  }
  new_levels <- list(size = max(unlist(joined$rows)), labels = joined$labels)
  if (identical(fit$covariates$mode, mode)) {
    fit$covariates <- encode_new_covariates(covariates, fit$covariates, new_levels, blocks)
  } else if (!is.null(covariates)) {
    abort(
      "argument", "`covariates` must be NULL, since the fit has none for mode ", quote_text(mode),
      ", not ", format_value(covariates), "."
    )
  }
  fit <- with_new_rows(fit, mode, new_levels)
  fit <- score_new_rows(fit, blocks, mode, control)
  list(fit = fit, rows = fit$factors[[mode]], x = lapply(blocks, `[[`, "x"), mode = mode)
}

resolve_newdata_mode <- function(fit, block_names, mode) {
  common_modes <- Reduce(intersect, lapply(fit$blocks[block_names], `[[`, "modes"))
  all_modes <- unlist(lapply(fit$blocks, `[[`, "modes"))
  mode_name <- if (is.null(mode)) {
    c(intersect(common_modes, all_modes[duplicated(all_modes)]), common_modes)[1]
  } else {
    names(fit$factors)[resolve_fit_modes(fit, mode, single = TRUE)]
  }
  if (!mode_name %in% common_modes) {
    abort(
      "argument", "`mode` must be common to all blocks in `newdata`, but ",
      format_strings(block_names), " share ",
      if (length(common_modes) == 0) "no mode" else format_strings(common_modes),
      if (!is.null(mode)) paste0(", not ", quote_text(mode_name)), "."
    )
  }
  mode_name
}

# The fitted block, with the new slices as its data.
build_newdata_block <- function(x, name, fit, mode, control) {
  block <- fit$blocks[[name]]
  arg <- paste0("newdata$", name)
  position <- match(mode, block$modes)
  if (position == block$features && has_families_by_level(block)) {
    abort(
      "argument", "Block ", quote_text(name),
      " has a family for each level of mode ", quote_text(mode),
      ", so new levels of that `mode` cannot be scored."
    )
  }
  labels <- get_block_labels(fit, block)
  align_values <- function(values, steps = NULL) {
    prepare_newdata(values, lengths(block$rows), unname(labels), position, steps, control)
  }
  data <- encode_block_data(x, block, labels, arg)
  block$row_numbers <- has_row_numbers(x) && identical(rownames(data), rownames(x))
  block$x <- align_values(data, block$scaling)
  block[c("known", "offset_mode")] <- resolve_newdata_offsets(
    x,
    data,
    block,
    position,
    align_values,
    arg
  )
  check_block_values(block, arg)
  if (position == block$features) {
    block$shifted <- block$sample_effects
    block$has_feature_units <- max(lengths(block[c("scale", "ordinal_scales")])) > 1
    block$constants <- integer()
    block$constant_values <- numeric()
    block$min_variances <- min(block$min_variances)
    block$min_positive <- if (!is.null(block[["min_positive"]])) min(block$min_positive)
    block$cell_deviances <- mean(block$cell_deviances)
    # If the fit's features were standardized individually, new features are too.
    if (block$has_feature_units) {
      block[setdiff(transform_field_names, retained_transform_fields)] <- NULL
    }
  }
  block
}

retained_transform_fields <- c(
  "family",
  "features",
  "has_unshared_features",
  "rows",
  "unit",
  "min_positive"
)

# The known offsets of the new slices, and the index of their mode.
resolve_newdata_offsets <- function(x, data, block, position, align_values, arg) {
  offsets <- if (is_block(x) && !is_bool(x[["offsets"]])) check_offsets(x[["offsets"]], x[["x"]])
  if (is.null(block$known) || (is.null(offsets) && isTRUE(block$offset_mode != position))) {
    if (!is.null(offsets)) abort("argument", "`", arg, "` has offsets, but the fit had none.")
    return(list(block$known, block$offset_mode))
  }
  if (is.null(offsets)) {
    abort("argument", "`", arg, "` needs its known offsets, as `gmmm_block(x, offsets = )`.")
  }
  if (!is.array(offsets) && length(offsets) == dim(block$x)[position]) {
    return(list(offsets, position))
  }
  if (!is.array(offsets)) {
    abort_argument("offsets", "one number for each new sample, or for each cell", offsets)
  }
  if (!is.null(block$coding)) {
    offsets <- offsets[, find_source_columns(x$x, block$coding), drop = FALSE]
  }
  list(replace_na_with_zero(align_values(array(offsets, dim(data), dimnames(data)))), NULL)
}

# For each coded column, the column of `x` that it comes from.
find_source_columns <- function(x, coding) {
  column_indices <- align_levels(
    colnames(x),
    ncol(x),
    coding$names,
    length(coding$width),
    "the columns"
  )
  rep(match(seq_along(coding$width), column_indices), coding$width)
}

# The fit with a mode's rows replaced by new ones, all at the prior mean.
with_new_rows <- function(fit, mode, new_levels) {
  dimnames <- list(new_levels$labels, colnames(fit$weights))
  fit$factors[[mode]] <- matrix(0, new_levels$size, fit$rank, dimnames = dimnames)
  fit$blocks <- lapply(fit$blocks, function(block) {
    position <- match(mode, block$modes)
    if (is.na(position)) {
      return(block)
    }
    block$rows[[position]] <- seq_len(new_levels$size)
    if (block$offsets) {
      block$effects[[position]] <- numeric(new_levels$size)
      if (position %in% block$samples) {
        block$effect_sd[position] <- max(block$effect_sd[position], block$min_new_sample_sd)
      }
    }
    sample_position <- match(fit$covariates$mode, block$modes)
    if (
      !is.null(block$coefficients) && position == get_coefficient_dimension(block, sample_position)
    ) {
      block$coefficients <- matrix(0, new_levels$size, ncol(block$coefficients))
    }
    if (length(block$dispersion) > 0) {
      dispersion <- block$dispersion[[position]]
      geometric_mean <- exp(mean(log(dispersion$scales), na.rm = TRUE))
      block$dispersion[[position]]$scales <- rep(geometric_mean, new_levels$size)
    }
    if (is.array(block$known) || isTRUE(block$offset_mode == position)) {
      block[c("known", "offset_mode")] <- list(rep(mean(block$known), new_levels$size), position)
    }
    if (position == block$features) {
      block[c("constants", "constant_values")] <- list(integer(), numeric())
    }
    block
  })
  fit
}

# The core's `problem` for some of a fit's blocks, which hold data, and the fit as its `start`.
resume_gmmm_fit <- function(fit, blocks, prefix, control) {
  layout <- list(
    blocks = blocks,
    modes = lapply(fit$factors, function(factor) list(size = nrow(factor))),
    covariates = fit$covariates
  )
  problem <- list(
    blocks = Map(
      prepare_block,
      blocks,
      arg = paste0(prefix, names(blocks)),
      MoreArgs = list(layout = layout, automatic = TRUE, control = control)
    ),
    modes = build_core_modes(
      layout$modes,
      expand_mode_lambdas(fit$lambda %||% 1, fit),
      fit$settings$penalty
    )
  )
  start <- build_gmmm_state(problem, list(
    factors = lapply(fit$factors, replace_na_with_zero),
    weights = fit$weights[names(blocks), , drop = FALSE],
    blocks = fit$blocks[names(blocks)]
  ))
  list(layout = layout, problem = problem, start = c(start, fit[c("priors", "covariances")]))
}

score_new_rows <- function(fit, blocks, mode, control) {
  index <- match(mode, names(fit$factors))
  resumed <- resume_gmmm_fit(fit, blocks, "newdata$", control)
  layout <- resumed$layout
  problem <- resumed$problem
  start <- resumed$start
  result <- with_core_errors(
    core_score_gmmm(problem, start, get_gmmm_criterion(fit$lambda), index, control), "newdata"
  )
  state <- result$state
  fit$unobserved[[mode]] <- find_unobserved_rows(layout, control)[[mode]]
  scores <- convert_loading_units(state$factors, problem$blocks, `*`)[[index]]
  prior <- fit$priors[[mode]]
  regression <- regress_on_active_scores(colSums(start$weights != 0) > 0, prior)
  scores <- scores %*% regression
  if (!is.null(fit$standard_errors)) {
    errors <- convert_loading_units(result$standard_errors, problem$blocks, `*`)[[index]]
    unexplained <- pmax(diag(prior) - colSums(prior * regression), 0)
    fit$standard_errors[[mode]] <- sqrt(
      errors^2 %*% regression^2 + rep(unexplained, each = nrow(errors))
    )
  }
  fit$factors[[mode]][] <- if (fit$settings$penalty[[mode]] == "nonneg") pmax(scores, 0) else scores
  fit$factors[[mode]][fit$unobserved[[mode]], ] <- NA
  fit$blocks[names(blocks)] <- Map(
    with_new_effects, fit$blocks[names(blocks)], blocks, problem$blocks, state$blocks,
    MoreArgs = list(layout = layout)
  )
  score_by_latent_classes(fit, blocks, mode)
}

# The matrix that maps scores to those of all components. Components that the new blocks do not use
# get their prior mean, conditional on the others.
regress_on_active_scores <- function(is_active, prior) {
  regression <- diag(as.double(is_active), length(is_active))
  if (any(is_active)) {
    precision <- compute_pseudo_inverse(prior[is_active, is_active, drop = FALSE])
    regression[is_active, !is_active] <- precision %*% prior[is_active, !is_active, drop = FALSE]
  }
  regression
}

with_new_effects <- function(fitted, block, prepared, state, layout) {
  level_counts <- vapply(layout$modes[block$modes], `[[`, 1, "size")
  effects <- build_effect_fields(prepared$effects, state, block, level_counts, layout$covariates)
  fitted[names(effects)] <- effects
  layout_fields <- c("rows", "known", "offset_mode")
  fitted[layout_fields] <- block[layout_fields]
  fitted[names(prepared$transform)] <- prepared$transform
  fitted
}
