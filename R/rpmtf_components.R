# The components of the default model: the principal components of its low-rank part, with each
# variable centred and standardized.

# Scores whose standard deviation is below this fraction of their root mean square are constant.
constant_score_tolerance <- 1e-7

# The standard deviations of the columns of `scores`, and 0 for constant ones.
compute_score_deviations <- function(scores) {
  deviations <- compute_column_norms(centre_columns(scores))
  deviations[deviations <= constant_score_tolerance * compute_column_norms(scores)] <- 0
  deviations / sqrt(nrow(scores))
}

# The loadings of the low-rank part, in units of each variable's standard deviation under the model.
# `means` are the records' posterior means.
standardize_mixture_loadings <- function(mixture, means) {
  covariance <- crossprod(centre_columns(means)) / nrow(means)
  loadings <- mixture$variables$means
  variances <- rowSums((loadings %*% covariance) * loadings) + 1 / mixture$precisions
  loadings[, ncol(loadings)] <- loadings[, ncol(loadings)] + mixture$centres / mixture$scales
  loadings %*% mixture$loading_transform * ((mixture$variables$observed > 0) / sqrt(variances))
}

# Changes the basis of the low-rank part to its principal components, without changing its values.
# A direction in which the scores are constant holds the centres, and comes last.
rotate_to_principal_components <- function(mixture) {
  if (ncol(mixture$score_transform) == 0) {
    return(mixture)
  }
  means <- mixture$records$means
  scores <- means %*% mixture$score_transform
  axes <- eigen(crossprod(centre_columns(scores)), symmetric = TRUE)$vectors
  deviations <- compute_score_deviations(scores %*% axes)
  varying <- which(deviations > 0)
  score_basis <- loading_basis <- axes
  if (length(varying) > 0) {
    loading_basis[, varying] <- scale_columns(axes[, varying, drop = FALSE], deviations[varying])
    loadings <- standardize_mixture_loadings(mixture, means) %*% loading_basis[, varying]
    rotation <- eigen(crossprod(loadings), symmetric = TRUE)$vectors
    # The scores keep the norm of the core's, which is 1 apart from their means.
    norms <- deviations[varying] * sqrt(nrow(scores))
    score_basis[, varying] <- axes[, varying, drop = FALSE] %*% (rotation / norms)
    loading_basis[, varying] <- axes[, varying, drop = FALSE] %*% (rotation * norms)
  }
  mixture$score_transform <- mixture$score_transform %*% score_basis
  mixture$loading_transform <- mixture$loading_transform %*% loading_basis
  mixture
}

# The fraction of the standardized variables' variance, noise included, that each component
# explains. The latest batch of a stream may be a single record, so its buffer gives the variances.
compute_explained_variances <- function(fit) {
  mixture <- fit$mixture
  means <- fit[["stream"]]$scores %||% mixture$records$means
  magnitudes <- compute_score_deviations(means %*% mixture$score_transform) *
    compute_column_norms(standardize_mixture_loadings(mixture, means))
  c(magnitudes^2 / max(sum(mixture$variables$observed > 0), 1), numeric(fit$rank))[seq_len(
    fit$rank
  )]
}

compute_mixture_fractions <- function(fit) divide_by_squares(sqrt(compute_explained_variances(fit)))
