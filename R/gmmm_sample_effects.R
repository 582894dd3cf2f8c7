# Decides whether a sample's mean in a block is modelled by a main effect or by a component. Only a
# component can be shared with other blocks, and only a main effect needs no loadings.

# Samples get a main effect if it represents a library size, or if the block has no unshared
# features with enough observations to estimate loadings.
has_sample_effects <- function(block, is_undersampled) {
  is_count_block(block) ||
    isTRUE(block$shifted) ||
    block$noise == "equal" ||
    !block$has_unshared_features ||
    is_undersampled
}

is_count_block <- function(block) mean(get_family_field(block$family, "counts")) >= 0.9

# Log-transformed Gaussian data can have a library size too: an equal shift of all features of a
# block, which is absent from the blocks that share its samples. Such blocks are refitted with
# sample main effects. The refit replaces `result` if it has a lower rank, no fewer shared
# components and higher evidence.
refit_with_sample_effects <- function(result, layout, refit) {
  is_shifted <- vapply(names(layout$blocks), has_unshared_shift, NA, result$fields)
  if (!any(is_shifted)) {
    return(result)
  }
  layout$blocks[is_shifted] <- lapply(layout$blocks[is_shifted], replace, "shifted", TRUE)
  refitted <- refit(layout)
  count_shared <- function(result) sum(colSums(result$fields$weights != 0) > 1)
  is_simpler <- refitted$fields$rank < result$fields$rank &&
    count_shared(refitted) >= count_shared(result)
  if (is_simpler && refitted$objective < result$objective) refitted else result
}

# Many weak components can approximate any loading vector within their large standard errors. So the
# regression of a shift on the loadings must also leave at most this fraction of its sum of squares.
max_shift_residual_fraction <- 0.03

# Whether the loadings of block `name` span the constant vector, within their posterior variance,
# and do so only when its individual components are included.
has_unshared_shift <- function(name, fit) {
  block <- fit$blocks[[name]]
  modes <- unlist(lapply(fit$blocks, `[[`, "modes"))
  is_used <- fit$weights[name, ] != 0
  is_individual <- is_used & colSums(fit$weights != 0) == 1
  is_linked <- length(block$modes) == 2 && sum(modes == block$modes[block$samples]) > 1
  is_eligible <- is_gaussian(block) && block$offsets && !block$sample_effects
  if (!is_eligible || !is_linked || !any(is_individual)) {
    return(FALSE)
  }
  mode <- block$modes[block$features]
  scales <- block$dispersion[[block$features]]$scales
  observed <- which(!is.na(scales))
  rows <- block$rows[[block$features]][observed]
  # Weighted by the inverse noise standard deviation, all loadings have about the same variance.
  weights <- sqrt(scales[observed] / mean(scales[observed])) * block$unit /
    select_level_values(block$scale, observed)
  spans_constant <- function(components) {
    loadings <- fit$factors[[mode]][rows, components, drop = FALSE]
    regression <- stats::lm.fit(loadings * weights, weights)
    coefficients <- replace_na_with_zero(regression$coefficients)
    covariance <- fit$covariances[[mode]][components, components]
    variance <- sum(coefficients * covariance %*% coefficients)
    residual_df <- regression$df.residual
    threshold <- min(
      variance * stats::qchisq(0.999, residual_df),
      max_shift_residual_fraction * sum(weights^2)
    )
    residual_df >= regression$rank && sum(regression$residuals^2) <= threshold
  }
  spans_constant(is_used) && !spans_constant(is_used & !is_individual)
}
