# Correlations between components that have no block in common. They relate blocks whose components
# are not shared.

# The probability of reporting any correlation for independent blocks.
component_correlation_level <- 0.001

# A row for each significant pair, the strongest first: the indices `first` and `second`, the shared
# `mode`, and the `correlation` of their factor columns.
find_correlated_components <- function(fit) {
  uses_block <- fit$weights != 0
  is_disjoint <- crossprod(uses_block) == 0 & upper.tri(diag(fit$rank))
  shared_modes <- if (any(is_disjoint)) which(colSums(get_gmmm_component_blocks(fit)$incidence) > 1)
  pairs <- do.call(rbind, lapply(shared_modes, test_mode_correlations, fit = fit, is_disjoint))
  if (is.null(pairs)) {
    return(NULL)
  }
  pairs <- pairs[which(pairs$p_value < component_correlation_level / nrow(pairs)), ]
  pairs[order(-abs(pairs$correlation)), ]
}

# Tests the pairs in `is_tested` on the levels of `mode` at which both components have data.
test_mode_correlations <- function(mode, fit, is_tested) {
  presence <- tabulate_level_presence(fit, mode)
  is_observed <- presence %*% (fit$weights[colnames(presence), , drop = FALSE] != 0) > 0
  scores <- replace(fit$factors[[mode]], !is_observed, NA)
  level_counts <- crossprod(!is.na(scores))
  indices <- which(is_tested & level_counts > 3, arr.ind = TRUE)
  if (nrow(indices) == 0) {
    return(NULL)
  }
  data.frame(
    first = indices[, 1],
    second = indices[, 2],
    mode = names(fit$factors)[mode],
    correlation = correlate_columns(scores)[indices],
    p_value = test_rank_correlations(scores, level_counts)[indices]
  )
}

# Spearman's test, which a few extreme levels cannot decide, by Fisher's z. Autocorrelated columns
# have fewer effective levels, by Bartlett's formula for two AR(1) series.
test_rank_correlations <- function(scores, level_counts) {
  ranks <- apply(scores, 2, rank, na.last = "keep")
  autocorrelations <- apply(ranks, 2, function(column) {
    column <- column[!is.na(column)]
    correlate_columns(cbind(column[-1], column[-length(column)]))[2]
  })
  products <- pmax(tcrossprod(autocorrelations), 0)
  effective_counts <- level_counts * (1 - products) / (1 + products)
  z <- atanh(abs(correlate_columns(ranks))) * sqrt(pmax(effective_counts - 3, 0) / 1.06)
  2 * stats::pnorm(-z)
}

# `NA` for a column that is constant or has fewer than two values.
correlate_columns <- function(x) {
  if (nrow(x) < 2) {
    return(matrix(NA_real_, ncol(x), ncol(x)))
  }
  suppressWarnings(stats::cor(normalize_columns(x), use = "pairwise.complete.obs"))
}
