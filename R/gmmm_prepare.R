# Conversion of one block to the core's input.

# `automatic` is TRUE for the variational fit, and FALSE for the penalized likelihood. A block that
# already has a transform, as new samples do, keeps it and is never pooled.
prepare_block <- function(block, layout, automatic, arg, control) {
  check_cell_count(
    length(get_stored_values(block$x)), limits$work_cells, paste0("A working copy of `", arg, "`")
  )
  if (isTRUE(block[["chosen"]]) && "lognormal" %in% block$family) {
    block$min_positive <- find_min_positive(block$x, block$features, control)
  }
  block$x <- transform_continuous_values(block, arg)
  block <- subtract_gaussian_offsets(block, arg)
  level_stats <- summarize_levels(
    block$x,
    control,
    block$features,
    units = block$noise == "varying"
  )
  has_transform <- !is.null(block[["scale"]])
  if (!has_transform) {
    level_stats <- uncensor_level_stats(level_stats, block, control)
    transform <- estimate_block_transform(block, level_stats, automatic)
    block[names(transform)] <- transform
  }
  block$max_count_mean <- max(block$max_count_mean, compute_max_count_mean(block, level_stats))
  x <- standardize_block_values(encode_ordinal_cells(block$x, block, arg), block)
  x <- mask_later_categories(x, block$variables)
  active_levels <- find_active_levels(x, block, control)
  block$unit <- block[["unit"]] %||%
    compute_common_unit(block, block$scale, active_levels[[block$features]])
  mode_sizes <- vapply(layout$modes[block$modes], `[[`, 1, "size")
  effects <- build_block_effects(
    block,
    mode_sizes,
    layout$covariates,
    compute_initial_intercept(block, level_stats)
  )
  offsets <- block$cell_offsets
  for (position in which(lengths(active_levels) < dim(x))) {
    x <- take_levels(x, position, active_levels[[position]])
    offsets <- if (!is.null(offsets)) take_levels(offsets, position, active_levels[[position]])
  }
  # In a block that is mostly zeros, the non-zero values are signal rather than outliers.
  robust <- block$robust %||% (block$noise == "varying" && !is_mostly_zeros(level_stats))
  cell_counts <- count_effective_cells(x, block, active_levels, control)
  noise <- build_block_noise(block, active_levels, cell_counts, robust)
  cell_fields <- build_core_cell_fields(x, offsets, block, noise, !has_transform, arg, control)
  merge_ordinal_rules(c(cell_fields, list(
    modes = match(block$modes, names(layout$modes)),
    rows = Map(`[`, block$rows, active_levels),
    effects = lapply(effects, subset_known_columns, active_levels),
    effect_scale = block$effect_scale,
    conjugate = if (automatic) 0 else compute_conjugate_sum(cell_fields$cells, noise, control),
    effect_ridge = if (cell_fields$observed < prod(dim(x)) / 4) 1 else 0.05,
    auxiliary = as.double(block$lambdas),
    noise = noise,
    active_levels = active_levels,
    transform = c(block[intersect(transform_field_names, names(block))], list(robust = robust))
  )))
}

# A pass over a sparse row would change its rule at every cell. So the features' bounds are
# concatenated into one rule, and the cells' indices shifted to match.
merge_ordinal_rules <- function(block) {
  rules <- block$noise$rules
  if (
    !identical(block$cells$absent, "missing") ||
      length(rules$loss) == 1 ||
      any(rules$loss != "ordinal")
  ) {
    return(block)
  }
  offsets <- cumsum(c(0, lengths(rules$bounds)))
  block$cells$values <- block$cells$values +
    offsets[block$cells$positions[, length(block$cells$dim)]]
  block$noise$rules <- replace(lapply(rules, `[`, 1), "bounds", list(list(unlist(rules$bounds))))
  block$noise$dispersions <- block$noise$dispersions[1]
  block
}

transform_field_names <- c(
  "family", "features", "has_unshared_features", "rows", "shift", "scale", "unit", "effect_scale",
  "constants",
  "constant_values", "min_positive", "ordinal_scales",
  "min_variances", "cell_deviances", "is_undersampled", "sample_effects", "max_count_mean"
)

# Subtracts the known offsets from Gaussian cells, and stores those of other cells in
# `cell_offsets`.
subtract_gaussian_offsets <- function(block, arg) {
  if (is.null(block$known) || has_offset_term(block)) {
    return(block)
  }
  x <- block$x
  gaussian_mask <- is_continuous_family(block$family)
  if (is_sparse(x) && x$absent == "missing" && all(gaussian_mask)) {
    block$x <- set_stored_values(x, x$values - get_cell_offsets(block, x$positions))
    return(block)
  }
  x <- as_bare_array(as_dense(x, arg))
  offsets <- array(get_grid_offsets(block, lapply(dim(x), seq_len)), dim(x))
  gaussian_mask <- broadcast_to_cells(gaussian_mask, x, block$features)
  block$x <- x - offsets * gaussian_mask
  block$cell_offsets <- if (!all(gaussian_mask)) offsets * !gaussian_mask
  block
}

# Returns the link of the block's grand mean, or 0 if it has several families or thresholds.
compute_initial_intercept <- function(block, level_stats) {
  if (length(block$family) > 1 || block$family == "ordinal") {
    return(0)
  }
  values <- (level_stats$mean - block$shift) / block$scale
  if (is_gaussian(block)) {
    return(sum(values * level_stats$observed) / max(sum(level_stats$observed), 1))
  }
  trials <- if (family_records[[block$family]]$counts) 1 else block$size
  mean_per_trial <- (sum(level_stats$observed * values) + 0.5) /
    (sum(level_stats$observed * trials) + 1)
  family_records[[block$family]]$link(mean_per_trial, 1) - mean(block$known %||% 0)
}

subset_known_columns <- function(effect, active_levels) {
  is_known <- lengths(effect$known) > 0
  effect$known[is_known] <- Map(
    function(values, levels) values[levels, , drop = FALSE],
    effect$known[is_known],
    active_levels[is_known]
  )
  effect
}

# Counts the observed cells at each level of each mode, weighted by their expected deviance.
count_effective_cells <- function(x, block, active_levels, control) {
  counts <- count_observed_per_level(x, control)
  deviances <- select_level_values(block$cell_deviances, active_levels[[block$features]])
  deviances <- rep_len(deviances, dim(x)[block$features])
  feature_counts <- counts[[block$features]]
  mean_deviance <- sum(deviances * feature_counts) / max(sum(feature_counts), 1)
  replace(lapply(counts, `*`, mean_deviance), block$features, list(feature_counts * deviances))
}

build_block_noise <- function(block, active_levels, cell_counts, robust) {
  active_features <- active_levels[[block$features]]
  subset_features <- function(values) {
    collapse_equal_values(select_level_values(values, active_features))
  }
  # The overdispersion of counts varies by feature, but not by sample.
  has_counts <- any(get_family_field(block$family, "counts"))
  is_sample_mode <- seq_along(active_levels) %in% block$samples
  varies_by_level <- block$noise == "varying" & !(has_counts & is_sample_mode)
  # The columns of a mixed table have separate units, even with `noise = "equal"`.
  varies_by_level[block$features] <- block$noise == "varying" || length(block$scale) > 1
  noise <- new_noise(
    subset_features(block$family), subset_features(block$size), cell_counts, block$features,
    varies_by_level,
    rep_len(subset_features(block$min_variances), length(cell_counts[[block$features]])),
    robust,
    select_level_values(build_latent_bounds(block), active_features)
  )
  is_precision <- noise$dispersions == "precision"
  noise$modes[[block$features]]$scales[is_precision] <- 1 / block$effect_scale^2
  noise
}

# Returns the `cells`, and the fields that select how the core reads them: see `Block` in
# `src/models/gmmm/problem.h`.
build_core_cell_fields <- function(x, offsets, block, noise, allow_pooling, arg, control) {
  scale <- if (length(block$scale) == 1) 1 / block$scale else 1
  summary <- summarize_tensor(x, arg, control, allow_empty = TRUE)
  all_gaussian <- all(noise$rules$loss %in% c("gaussian", "robust", "censored"))
  is_complete <- summary$complete && all_gaussian
  has_shared_curvature <- allow_pooling && all_gaussian && !is_complete
  mask <- if (has_shared_curvature) find_block_mask(x, summary$observed, control)
  is_pooled <- has_shared_curvature && is.null(mask) && is_poolable(dim(x), summary$observed)
  has_varying_noise <- any(vapply(noise$modes, `[[`, NA, "varies_by_level"))
  is_contracted <- is_complete && all(noise$rules$loss == "gaussian") &&
    (is_sparse(x) || !has_varying_noise)
  if (!is_contracted) {
    check_zero_traversal(x, arg, "a fit with `NA` cells or a non-Gaussian family")
  }
  if (is_pooled) {
    x <- as_dense(x)
  } else if (is.null(offsets)) {
    x <- sparsify_observed_cells(x, NULL, summary$observed)$x
    is_pooled <- isTRUE(block[["allows_sparse_pooling"]]) && is_sparse_poolable(x, noise, control)
  }
  list(
    cells = as_cells(x, scale, offsets = offsets),
    squared = if (is_contracted && has_varying_noise) {
      as_cells(set_stored_values(x, (x$values * scale)^2))
    },
    mask = mask,
    pooled = is_complete || is_pooled,
    missingness = if (is_pooled) summarize_missingness(x, scale, noise, control) else list(),
    contracted = is_contracted,
    squares = (summary$norm * scale)^2,
    observed = summary$observed
  )
}

# The core's mask of a dense tensor whose missing cells are constant along a mode, or NULL.
find_block_mask <- function(x, observed_count, control) {
  if (length(dim(x)) > 2 && observed_count > max_sparse_fraction * prod(dim(x))) {
    mask <- find_mask(list(x = x, complete = FALSE), 1, control)
    if (!is.null(mask)) as_core_mask(mask, 1)[c("pattern", "exceptions")]
  }
}
