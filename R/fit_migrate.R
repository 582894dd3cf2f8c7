# Migration of fits that earlier releases saved. One whose fields are invalid passes through, and
# `check_fit()` rejects it.

migrate_fit <- function(fit) {
  fit <- migrate_known_names(fit)
  if (identical(fit[["format"]], fit_format)) {
    return(fit)
  }
  migrations <- list(
    migrate_format_1, migrate_format_2, migrate_format_3, migrate_format_4, migrate_format_5
  )
  for (format in seq_along(migrations)) {
    if (identical(fit[["format"]], format)) {
      fit <- migrations[[format]](fit)
    }
  }
  fit
}

# The columns of `known` were paired by index, whatever their names, which `fit$known` took from the
# first mode. A refit must pair them alike.
migrate_known_names <- function(fit) {
  known <- if (is.list(fit[["settings"]])) fit$settings[["known"]]
  matrices <- if (is_plain_list(known)) known[lengths(known) > 0]
  is_valid <- length(matrices) > 0 && all(vapply(matrices, is.matrix, NA)) &&
    length(unique(lapply(matrices, ncol))) == 1
  if (is_valid) {
    names <- get_column_names(matrices[[1]])
    fit$settings$known <- set_known_names(known, ifelse(nzchar(names), make.unique(names), ""))
  }
  fit
}

# Format 6 gave GMMM's ordinal family thresholds, and its new samples their own library size. It
# gave RPMTF a `transform`.
migrate_format_5 <- function(fit) {
  if (inherits(fit, "rankfold_rpmtf")) {
    fit <- add_identity_transform(fit)
  } else if (inherits(fit, "rankfold_gmmm")) {
    fit$blocks <- lapply(fit[["blocks"]], function(block) {
      if (is.list(block) && is.character(block[["family"]])) {
        block$family[block$family %in% "ordinal"] <- "scaled_binomial"
        block$min_new_sample_sd <- 0
      }
      block
    })
  }
  replace(fit, "format", 6L)
}

# RPMTF did not transform its variables, and neither must a refit by `update()`.
add_identity_transform <- function(fit) {
  variables <- fit[[if (identical(fit[["records"]], "rows")) "v" else "u"]]
  fit$transform <- stats::setNames(rep("identity", NROW(variables)), rownames(variables))
  if (is.list(fit[["settings"]])) {
    fit$settings$transform <- "none"
  }
  fit
}

# Format 5 added `status`, and renamed internal fields.
migrate_format_4 <- function(fit) {
  fit$status <- if (isTRUE(fit[["converged"]])) {
    "converged"
  } else if (isTRUE(fit[["degenerate"]])) {
    "degenerate"
  } else {
    "max_iter"
  }
  if (inherits(fit, "rankfold_rpmtf")) {
    fit <- rename_fields(fit, c(spread = "robust_scale"))
    fit$mixture <- rename_mixture_fields(fit[["mixture"]])
    fit$stream <- rename_fields(
      fit[["stream"]],
      c(urge = "refit_statistic", standard = "reference")
    )
    if (is.list(fit[["stream"]])) {
      fit$stream$reference <- rename_mixture_fields(fit$stream[["reference"]])
    }
  } else if (inherits(fit, "rankfold_gmmm")) {
    fit <- rename_fields(fit, c(shares = "explained_fractions"))
    fit["covariates"] <- list(rename_fields(fit[["covariates"]], c(spreads = "scales")))
    fit$blocks <- lapply(fit[["blocks"]], rename_block_fields)
  }
  replace(fit, "format", 5L)
}

# `new_names` is named by the old ones.
rename_fields <- function(object, new_names) {
  is_renamed <- is.list(object) & names(object) %in% names(new_names)
  if (any(is_renamed)) {
    names(object)[is_renamed] <- new_names[names(object)[is_renamed]]
  }
  object
}

rename_mixture_fields <- function(mixture) {
  for (role in intersect(c("records", "variables"), if (is.list(mixture)) names(mixture))) {
    mixture[role] <- list(rename_fields(mixture[[role]], c(doubt = "posterior_covariance")))
  }
  rename_fields(mixture, c(
    spreads = "scales", inequality = "inverse_shape", misfits = "record_losses",
    on_scores = "score_transform", on_loadings = "loading_transform"
  ))
}

rename_block_fields <- function(block) {
  if (is.list(block) && is.list(block[["dispersion"]])) {
    block$dispersion <- lapply(block$dispersion, rename_fields, c(inequality = "inverse_shape"))
  }
  if (is.list(block) && is.character(keys <- block[["keys"]])) {
    block$schema <- as_key_schema(keys)
    block$keys <- NULL
  }
  rename_fields(block, c(
    least_variances = "min_variances", thinly_seen = "is_undersampled", typical = "effect_scale",
    own_features = "has_unshared_features", ceiling = "max_count_mean"
  ))
}

# Format 4 changed only CP's fits. Earlier ones had the ridge that they were given.
migrate_format_3 <- function(fit) {
  if (inherits(fit, "rankfold_cp") && is.list(fit[["settings"]])) {
    fit$ridge <- fit$settings[["ridge"]]
  }
  replace(fit, "format", 4L)
}

# Format 3 changed only RPMTF's fits. Earlier ones are the Laplace model, and took new columns.
migrate_format_2 <- function(fit) {
  if (inherits(fit, "rankfold_rpmtf")) {
    fit$records <- "columns"
  }
  replace(fit, "format", 3L)
}

# Format 2 changed only GMMM's fits. Those of format 1 have equal noise, and no
# posterior. Their `rules` had a row of the loss's number, the precision and the size.
migrate_format_1 <- function(fit) {
  migrate <- function(fit) {
    fit$blocks <- lapply(fit$blocks, migrate_block_format_1, variational = is.null(fit$lambda))
    fit$explained[] <- pmin(pmax(fit$explained, 0), 1)
    fit$shares <- apportion_explained_deviance(fit$factors, fit$weights, fit$blocks, fit$explained)
    fit$priors <- lapply(fit$factors, function(factor) diag(fit$rank))
    fit$covariances <- lapply(fit$priors, `*`, 0)
    fit
  }
  current <- replace(fit, "format", 2L)
  if (!inherits(fit, "rankfold_gmmm")) {
    return(current)
  }
  tryCatch(migrate(current), error = function(error) fit, warning = function(warning) fit)
}

migrate_block_format_1 <- function(block, variational) {
  sizes <- lengths(block$rows)
  last <- length(sizes)
  counts <- block$family == "poisson"
  negative_binomial <- block$rules[, 1] == 6
  scales <- ifelse(negative_binomial, block$rules[, 3], block$rules[, 2])
  scales[counts & !negative_binomial] <- 1e12
  dispersion <- lapply(sizes, function(size) {
    list(scales = rep(1, size), inequality = 0, variance = 1)
  })
  dispersion[[last]]$scales <- rep_len(scales, sizes[last])
  dispersion[[last]]$variance <- 1 / scales[1]
  block$rules <- NULL
  # A mixed table's intercept is now part of its columns' effects.
  if (length(block$scale) > 1 && block$offsets) {
    block$effects[[last]] <- block$effects[[last]] + block$intercept
    block$intercept <- 0
  }
  block$size <- collapse_equal_values(block$size + ifelse(counts, NA, 0))
  added <- list(
    noise = "equal",
    features = last,
    samples = 1L,
    own_features = TRUE,
    lowest = 0,
    step = 1,
    unit = if (is_gaussian(block)) block$scale else 1,
    typical = 1,
    least_variances = 1e-12,
    cell_deviances = 1,
    sample_effects = TRUE,
    ceiling = .Machine$double.xmax,
    thinly_seen = FALSE,
    robust = FALSE,
    dispersion = if (variational) dispersion else list()
  )
  c(block, added)
}
