# The log transform of a matrix's variables. The mixture, `u`, `s`, `v` and a stream's buffer are on
# the transformed scale, and all that a method returns is in the data's units.
#
# `transform` is "identity" or "log" for each variable, and `mode` is the records' mode.

is_log_variable <- function(transform) transform %in% "log"

has_log_variables <- function(transform) any(transform == "log")

create_identity_transform <- function(dim, mode) rep("identity", get_frame_matrix_dim(dim)[-mode])

# Transposes between a matrix whose records are in `mode` and one whose records are its rows.
orient_matrix <- function(x, mode) if (mode == 1) x else t(x)

# `choice` is the `transform` argument of `rpmtf()`.
choose_transform <- function(x, mode, choice, control) {
  if (choice == "none" || length(dim(x)) > 2) {
    return(create_identity_transform(dim(x), mode))
  }
  x <- orient_matrix(as_bare_array(x), mode)
  costs <- 0
  if (min(x, Inf, na.rm = TRUE) <= 0) {
    observed_counts <- count_observed_per_level(x, control)[[2]]
    x <- mask_stray_cells(x, observed_counts)
    # The logarithm pays the prior cost of an outlier for each cell that it cannot represent.
    stray_fractions <- observed_counts / pmax(count_observed_per_level(x, control)[[2]], 1) - 1
    costs <- -log(stray_cell_prior[["probability"]]) * stray_fractions
  }
  families <- choose_families(x, c("gaussian", "lognormal"), control, lognormal_costs = costs)
  c("identity", "log")[1 + (families == "lognormal")]
}

# The mixture's prior probability of an outlier, and the quantile of their number in a variable up
# to which non-positive values can be errors.
stray_cell_prior <- c(probability = 0.02, quantile = 0.9)

# One wrong sign or zero must not rule out the logarithm, so non-positive cells become `NA` in the
# columns where they can be outliers. More of them belong to the column's distribution, and so does
# a zero that is one grid step below the other values, as in counts.
mask_stray_cells <- function(x, observed_counts) {
  is_nonpositive <- x <= 0
  counts <- colSums(is_nonpositive, na.rm = TRUE)
  max_counts <- stats::qbinom(
    stray_cell_prior[["quantile"]], observed_counts, stray_cell_prior[["probability"]]
  )
  for (column in which(counts > 0 & counts <= max_counts)) {
    if (!has_rounded_zero(x[, column])) {
      x[which(is_nonpositive[, column]), column] <- NA
    }
  }
  x
}

has_rounded_zero <- function(values) {
  steps <- diff(sort(unique(as.double(values[values >= 0]))))
  0 %in% values && length(steps) > 1 && steps[1] < 1.5 * min(steps[-1])
}

# The transform of the new variables in `x`, given the records' scores.
choose_new_transform <- function(fit, x, control) {
  if (is.null(fit$mixture) || length(fit$dim) > 2 || !identical(fit$settings$transform, "auto")) {
    return(NULL)
  }
  components <- seq_len(count_mixture_components(fit$mixture))
  scores <- fit$mixture$records$means[, components, drop = FALSE]
  x <- orient_matrix(as_bare_array(x), get_record_mode(fit))
  choose_transform(cbind(x, scores), 1, "auto", control)[seq_len(ncol(x))]
}

# Returns the transformed `x`; the indices of its `nonpositive` cells, which have no logarithm and
# become `NA`; and the `log_jacobian` of the other cells.
apply_transform <- function(x, transform, mode) {
  if (!has_log_variables(transform)) {
    return(list(x = x, nonpositive = integer(), log_jacobian = 0))
  }
  x <- as_bare_array(x)
  is_log <- is_log_variable(transform)[slice.index(x, 3 - mode)]
  nonpositive <- which(is_log & x <= 0)
  x[nonpositive] <- NA
  logs <- log(x[is_log])
  x[is_log] <- logs
  list(x = x, nonpositive = nonpositive, log_jacobian = -sum(logs, na.rm = TRUE))
}

# The contribution of a non-positive cell to its record's loss. Its residual is infinite, and counts
# as the largest that a double can resolve next to the noise.
nonpositive_cell_loss <- 5 * log1p(.Machine$double.eps^-2 / 4)

# Classifies the non-positive cells of `transformed`, which `fitted` took for missing, as outliers.
flag_nonpositive_cells <- function(fitted, transformed, mode) {
  cells <- transformed$nonpositive
  if (length(cells) == 0) {
    return(fitted)
  }
  dimensions <- dim(transformed$x)
  counts <- tabulate(arrayInd(cells, dimensions)[, mode], dimensions[mode])
  fitted$outliers <- sort(c(fitted$outliers, cells))
  fitted$record_losses <- fitted$record_losses + counts * nonpositive_cell_loss
  fitted$records$observed <- fitted$records$observed + counts
  fitted
}

# The variance of the noise, Student's t with 15 degrees of freedom, per squared scale.
noise_variance_factor <- 15 / 13

# The mean of a lognormal cell exceeds its median by half of its predictive variance on the log
# scale. Returns those offsets as `values`, with a column for each log variable of `fitted`, and the
# `index` of each record's row. Row 1 is for the records whose cells are all observed inliers.
#
# The scores were estimated from the variables of `mixture`. `is_unused` has a row for each record,
# and marks those of its cells that did not contribute.
compute_log_offsets <- function(fitted, transform, is_unused, mixture = fitted) {
  is_log <- is_log_variable(transform)
  components <- seq_len(count_mixture_components(mixture))
  noise <- noise_variance_factor / fitted$precisions[is_log]
  incomplete <- if (length(components) > 0) which(rowSums(is_unused) > 0)
  variances <- matrix(noise, length(incomplete) + 1, length(noise), byrow = TRUE)
  if (length(components) > 0) {
    variances <- variances + compute_signal_variances(
      mixture,
      fitted$variables$means[is_log, components, drop = FALSE],
      rbind(FALSE, is_unused[incomplete, , drop = FALSE])
    )
  }
  list(
    values = scale_columns(variances, fitted$scales[is_log]^2 / 2),
    index = match(seq_len(nrow(is_unused)), incomplete, nomatch = 0L) + 1L
  )
}

# The posterior variance of the scores times each row of `loadings`, for each row of `is_unused`.
compute_signal_variances <- function(mixture, loadings, is_unused) {
  components <- seq_len(ncol(loadings))
  prior <- eigen(mixture$records$prior_covariance[components, components], symmetric = TRUE)
  # In this basis the prior is standard normal, so each posterior precision is positive definite.
  basis <- scale_columns(prior$vectors, sqrt(pmax(prior$values, 0)))
  design <- mixture$variables$means[, components, drop = FALSE] %*% basis *
    sqrt(mixture$precisions * (mixture$variables$observed > 0))
  targets <- t(loadings %*% basis)
  identity <- diag(length(components))
  variances <- vapply(seq_len(nrow(is_unused)), function(record) {
    root <- chol(identity + crossprod(design[!is_unused[record, ], , drop = FALSE]))
    colSums(backsolve(root, targets, transpose = TRUE)^2)
  }, numeric(nrow(loadings)))
  matrix(variances, nrow(is_unused), byrow = TRUE)
}

# For each record and variable, whether the cell of `x` is missing or an outlier.
find_unused_cells <- function(x, outliers, mode) {
  orient_matrix(replace(is.na(as_bare_array(x)), outliers, TRUE), mode)
}

# Converts the low-rank part `values` to the cells' means in the data's units.
invert_transform <- function(values, transform, offsets, mode) {
  if (!has_log_variables(transform)) {
    return(values)
  }
  is_log <- is_log_variable(transform)
  values <- orient_matrix(values, mode)
  values[, is_log] <- exponentiate(values[, is_log] + offsets$values[offsets$index, ])
  orient_matrix(values, mode)
}

# The same for the cells at `positions` of a fit.
invert_cell_transform <- function(values, positions, fit) {
  if (!has_log_variables(fit[["transform"]])) {
    return(values)
  }
  mode <- get_record_mode(fit)
  columns <- match(positions[, 3 - mode], which(is_log_variable(fit$transform)))
  offsets <- fit$log_offsets$values[cbind(fit$log_offsets$index[positions[, mode]], columns)]
  ifelse(is.na(columns), values, exponentiate(values + offsets))
}

exponentiate <- function(values) pmin(exp(values), .Machine$double.xmax)

# The line of `print()` that names the log variables, if there are any.
describe_transform <- function(fit) {
  is_log <- is_log_variable(fit[["transform"]])
  if (!any(is_log)) {
    return(NULL)
  }
  noun <- get_mode_nouns(fit)[3 - get_record_mode(fit)]
  labels <- as_valid_utf8(names(fit$transform) %||% paste(noun, seq_along(is_log)))
  paste0(
    "Fitted on the log scale: ",
    if (all(is_log) && length(is_log) > 6) {
      paste("all", format_count(length(is_log), noun))
    } else {
      format_list(labels[is_log], max_count = 6)
    },
    "."
  )
}
