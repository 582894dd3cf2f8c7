# How far a GMMM fit is from cells of its blocks.

# Samples are compared with the model in batches of about this many cells, which bounds the memory.
deviance_batch_cell_count <- 2e6

# Each cell's deviance under its feature's fitted noise, if the fit has any. `positions` are among
# the block's own levels.
compute_fitted_deviances <- function(fit, name, positions, values) {
  block <- fit$blocks[[name]]
  levels <- positions[, block$features]
  by_level <- function(field) select_level_values(field, levels)
  standardize <- function(values) (values - by_level(block$shift)) / by_level(block$scale)
  positions <- map_to_factor_rows(positions, block)
  means <- predict_block_cells(fit, name, positions)
  is_latent <- block$family %in%
    c("lognormal", "ordinal") |
    !is.na(block[["detection_limit"]] %||% NA)
  if (any(is_latent)) {
    cells <- evaluate_cell_links(fit, name, positions)
    latent_means <- apply_inverse_link(cells$link, block, levels, cells$offsets)
    means[by_level(is_latent)] <- latent_means[by_level(is_latent)]
    values <- find_nearest_latent_values(values, latent_means, block, levels)
  }
  family <- by_level(block$family)
  size <- by_level(block$size)
  precision <- 1
  if (length(block$dispersion) > 0) {
    scales <- block$dispersion[[block$features]]$scales[levels]
    dispersion <- rep_len(by_level(get_dispersion_kinds(block$family, block$size)), length(levels))
    precision <- ifelse(dispersion == "precision", scales, 1)
    size <- ifelse(dispersion == "size", scales, size)
    family <- collapse_equal_values(ifelse(dispersion == "size", "negative_binomial", family))
  }
  precision *
    apply_family_function("deviance", family, standardize(values), standardize(means), size)
}

# The root mean deviance of each level of a mode, over the blocks `x` that have it.
compute_gmmm_slice_residuals <- function(fit, x, mode, control) {
  totals <- matrix(0, nrow(fit$factors[[mode]]), 2)
  for (name in names(x)) {
    position <- match(names(fit$factors)[mode], fit$blocks[[name]]$modes)
    if (!is.na(position)) {
      rows <- fit$blocks[[name]]$rows[[position]]
      totals[rows, ] <- totals[rows, ] + sum_level_deviances(fit, name, x[[name]], position)
    }
  }
  list(
    values = ifelse(totals[, 2] > 0, sqrt(pmax(totals[, 1], 0) / totals[, 2]), NA),
    counts = totals[, 2],
    resolution = 0
  )
}

# For each level of dimension `position` of a block: the sum of the deviances, and their count.
sum_level_deviances <- function(fit, name, x, position) {
  check_zero_traversal(x, "fit$data", "the diagnostics")
  level_count <- dim(x)[position]
  cell_count <- if (has_absent_zeros(x)) prod(dim(x)) else length(get_stored_values(x))
  batch_size <- ceiling(deviance_batch_cell_count * level_count / max(cell_count, 1))
  batches <- split(seq_len(level_count), (seq_len(level_count) - 1) %/% batch_size)
  sums <- lapply(batches, function(levels) {
    batch <- take_levels(x, position, levels)
    cells <- extract_observed_cells(if (has_absent_zeros(batch)) as_dense(batch) else batch)
    groups <- cells$positions[, position]
    cells$positions[, position] <- levels[groups]
    deviances <- compute_fitted_deviances(fit, name, cells$positions, cells$values)
    terms <- cbind(replace_na_with_zero(deviances), !is.na(deviances))
    rowsum(rbind(terms, matrix(0, length(levels), 2)), c(groups, seq_along(levels)))
  })
  do.call(rbind, sums)
}
