#' Detect outlying records
#'
#' Tests each record against the fitted ones, and says which variable is most at fault. Plot the
#' result with `plot(fit, "chart")`, `"contributions"` or `"diagnostics"`.
#'
#' The test sees a single failed variable, a broken correlation, and a far point within the model.
#' It measures a record under the fitted records' covariance, which is shrunk towards their noise:
#' by its Mahalanobis distance, by its largest contribution, and by its distance along the
#' components. A variable's *contribution* is its standardized residual given all the others.
#'
#' The null distributions come from five-fold cross-fitting. The folds are consecutive records, so
#' keep a process in its order of time. Outliers among the fitted records, and a group of up to a
#' quarter of them, are left out of the covariance and of the null distributions; so a small cluster
#' of valid records is flagged too. About 20 fitted records are needed, and a lower `level` needs
#' more. The last four fits' calibrations are cached, so records can be tested one at a time.
#'
#' A fit without its data has no records to hold out. Its p-values compare `residual` and `leverage`
#' with the fitted records' own, and are too small if those are few. A fit of the Laplace model
#' must hold its data, and is evaluated under the default model, initialized from it.
#'
#' @param fit A fit from [rpmtf()].
#' @param newdata New records, as for [predict.rankfold_rpmtf()]. They are
#'   compared with the fitted records.
#' @param level Number between 0 and 1: the probability that a regular record is flagged.
#' @return A data frame with a row for each record, in order, which is `NA`
#'   where the record has no observed cell:
#'   * `index` and `label`.
#'   * `score`, the sum of the next two. It ranks records, and no single cell dominates it.
#'   * `residual`, the distance from the model: \eqn{5 \sum \log(1 + t^2 / 4)}
#'     over its cells' standardized residuals \eqn{t}, each left out of the fit.
#'     It is about the number of variables in a regular record.
#'   * `leverage`, the distance within the model: \eqn{(k + 4) \log(1 + d^2 / 4)},
#'     for the robust Mahalanobis distance \eqn{d} of its \eqn{k} scores.
#'   * `outlying`: whether `p.value` is below `level`.
#'   * `p.value`: the probability that a regular record is as extreme.
#'   * `variable`: the label, or else the number, of the variable with the largest contribution.
#' @seealso [rpmtf_outliers()] for single cells.
#' @examples
#' fit <- rpmtf(USJudgeRatings[1:35, ])
#' new <- USJudgeRatings[36:43, ]
#' new$WRIT[2] <- 5
#' subset(rpmtf_diagnostics(fit, new, level = 0.01), outlying)
#' plot(fit, "chart", newdata = new)
#' @export
rpmtf_diagnostics <- function(fit, newdata = NULL, level = 0.001) {
  check_required(fit)
  diagnose_records(check_fit(fit, "fit", "rpmtf"), newdata, check_level(level), "fit")$table
}

# Returns the `table` of `rpmtf_diagnostics()` and, unless the fit lacks its data, the
# `contributions`, with a column for each record.
diagnose_records <- function(fit, newdata, level, arg) {
  control <- new_control()
  mixture <- get_or_fit_mixture(fit, arg, control)
  aligned <- if (!is.null(newdata)) align_records(fit, newdata, control)
  fitted <- if (is.null(aligned)) {
    mixture
  } else {
    fit_new_mixture_levels(aligned, mixture, fit, control)
  }
  # The latest batch of a stream has too few records to be the reference sample.
  reference <- replace(mixture, names(fit$stream$reference), fit$stream$reference)
  distances <- with_core_errors(compute_record_distances(fitted, reference, control), arg)
  has_records <- has_reference_records(fit) && (!is.null(fit[["data"]]) || !is.null(aligned))
  tested <- with_core_errors(arg = arg, if (has_records) {
    monitor_records(fit, mixture, aligned, arg, control)
  } else {
    compare_record_distances(distances, compute_record_distances(reference, reference, control))
  })
  factors <- orient_pair(fit[c("u", "v")], get_record_mode(fit))
  labels <- if (is.null(aligned)) rownames(factors[[1]]) else aligned$labels[[aligned$array_mode]]
  variables <- if (has_records) find_largest_rows(tested$contributions) else NA_integer_
  variable_labels <- rownames(factors[[2]]) %||% as_labels(seq_len(nrow(factors[[2]])))
  table <- list2DF(list(
    index = seq_along(distances$leverage),
    label = labels %||% rep(NA_character_, length(distances$leverage)),
    score = distances$residual + distances$leverage,
    residual = distances$residual,
    leverage = distances$leverage,
    outlying = tested$p_values < level,
    p.value = tested$p_values,
    variable = variable_labels[ifelse(is.na(tested$p_values), NA_integer_, variables)]
  ))
  list(table = table, contributions = tested[["contributions"]], variables = variable_labels)
}

compare_record_distances <- function(distances, reference) {
  get_statistics <- function(distances) cbind(distances$residual, distances$leverage)
  # `residual` already allows for the missing cells.
  calibration <- fit_calibration(get_statistics(reference), rep(1, length(reference$residual)))
  list(p_values = compute_p_values(calibration, get_statistics(distances), 1, "new"))
}

# The `residual` and the `leverage` of the records in `fitted`, with those of `mixture` as the
# reference sample.
compute_record_distances <- function(fitted, mixture, control) {
  is_observed <- mixture$records$observed > 0
  variable_count <- sum(mixture$variables$observed > 0)
  cell_loss <- stats::median(
    mixture$record_losses[is_observed] / mixture$records$observed[is_observed]
  )
  cell_counts <- replace(fitted$records$observed, fitted$records$observed == 0, NA)
  # Rescales the loss of an incomplete record to the mean and the variance of a complete one.
  excess <- (fitted$record_losses - cell_loss * cell_counts) * sqrt(variable_count / cell_counts)
  components <- seq_len(count_mixture_components(mixture))
  squared_distances <- compute_robust_distances(
    fitted$records$means[, components, drop = FALSE],
    mixture$records$means[is_observed, components, drop = FALSE],
    mixture$records$posterior_covariance[components, components],
    control
  )
  list(
    residual = pmax(cell_loss * variable_count + excess, 0),
    leverage = compute_leverage(replace(squared_distances, is.na(cell_counts), NA), mixture)
  )
}

# The squared distances of the rows of `scores` under the robust scatter of `reference_scores`, plus
# their `error_covariance`.
compute_robust_distances <- function(scores, reference_scores, error_covariance, control) {
  if (ncol(scores) == 0) {
    return(numeric(nrow(scores)))
  }
  # For noise-free data the error is nearly 0, so rounding error bounds the scatter.
  min_scatter <- error_covariance + diag(1e-12 * colMeans(reference_scores^2), ncol(scores))
  core_compute_robust_distances(scores, reference_scores, min_scatter, control)
}

# The Student t loss with 4 degrees of freedom: logarithmic in the tail, like `residual`.
compute_leverage <- function(squared_distances, mixture) {
  (count_mixture_components(mixture) + 4) * log1p(squared_distances / 4)
}

count_mixture_components <- function(mixture) ncol(mixture$records$means) - 1
