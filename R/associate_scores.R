#' Test components for association with sample variables
#'
#' Tests each component's scores against each column of a table about the samples,
#' such as clinical data: by regression for numbers and dates, and by one-way analysis
#' of variance for factors, text and logical values.
#'
#' A pair is tested on the samples that have both. For [gmmm()], a sample has no score
#' on a component if it lacks every block that uses it. A pair with nothing to test, as
#' when a variable is constant, has `NA`.
#'
#' @inheritParams top_loadings
#' @param samples A data frame, or one vector. It is matched to the samples by its row
#'   names or by a column of their labels, and may have more or fewer of them. Without
#'   labels on both sides, it is matched by position. Id columns are not tested.
#' @param mode Number or string: the mode of the samples. By default the first; for
#'   [rpmtf()] the records, and for [parafac2_als()] the slices.
#' @return A data frame with a row for each `component` and `variable`, sorted by p-value:
#'   the fraction of the scores' variance that the variable explains (`r_squared`), the F
#'   test's `p.value`, and `p.adjusted` for the false discovery rate over the whole table
#'   (Benjamini and Hochberg).
#' @seealso [top_loadings()], and `plot(fit, type = "associations")`.
#' @examples
#' fit <- cp_als(scale(mtcars[1:7]), 2)
#' associate_scores(fit, transform(mtcars[8:11], gear = factor(gear)))
#' @export
associate_scores <- function(fit, samples, mode = NULL) {
  check_required(fit)
  check_required(samples)
  fit <- check_fit(fit, "fit")
  table <- tabulate_associations(
    fit,
    samples,
    resolve_fit_modes(fit, mode %||% get_sample_mode(fit), TRUE)
  )
  `rownames<-`(table[order(table$p.value, -table$r_squared), ], NULL)
}

# Ordered by variable, and by component within each variable.
tabulate_associations <- function(fit, samples, mode) {
  samples <- read_sample_table(samples, "samples")
  matched <- match_table_rows(samples, describe_fit_levels(fit, mode))
  if (length(matched$variables) == 0) {
    abort("data", "`samples` has only key columns, and no variable to test.")
  }
  scores <- get_observed_scores(fit, mode)
  tests <- lapply(matched$variables, function(column) {
    variable <- as_variable(get_sample_variable(samples, column, matched))
    vapply(seq_len(ncol(scores)), function(index) run_f_test(scores[, index], variable), numeric(2))
  })
  tests <- matrix(as.double(unlist(tests)), 2)
  list2DF(list(
    component = rep(as.character(colnames(scores)), length(matched$variables)),
    variable = rep(make.unique(names(samples$x)[matched$variables]), each = ncol(scores)),
    r_squared = tests[1, ],
    p.value = tests[2, ],
    p.adjusted = stats::p.adjust(tests[2, ], "BH")
  ))
}

# A mode's nonzero components, with NA for levels absent from every block that uses the component.
get_observed_scores <- function(fit, mode) {
  scores <- get_standardized_loadings(fit)[[mode]]
  if (!is.null(get_solver(fit)$get_block_presence)) {
    present <- get_solver(fit)$get_block_presence(fit, mode)
    scores[present %*% (fit$weights[colnames(present), , drop = FALSE] != 0) == 0] <- NA
  }
  scores[, are_nonzero_columns(scores), drop = FALSE]
}

# The R-squared and the p-value of a regression or a one-way ANOVA.
run_f_test <- function(scores, variable) {
  is_complete <- !is.na(scores) & !is.na(variable)
  scores <- standardize_column(scores[is_complete])
  if (is.factor(variable)) {
    sums <- rowsum(cbind(scores, rep(1, length(scores))), as.integer(variable)[is_complete])
    model_df <- nrow(sums) - 1
    r_squared <- sum(sums[, 1]^2 / sums[, 2])
  } else {
    variable <- standardize_column(variable[is_complete])
    model_df <- as.integer(any(variable != 0))
    r_squared <- sum(scores * variable)^2
  }
  residual_df <- length(scores) - 1 - model_df
  if (model_df < 1 || residual_df < 1 || all(scores == 0)) {
    return(c(NA_real_, NA_real_))
  }
  r_squared <- min(r_squared, 1)
  c(r_squared, stats::pbeta(r_squared, model_df / 2, residual_df / 2, lower.tail = FALSE))
}

# Centres `values` and, unless they are constant, scales them to unit norm.
standardize_column <- function(values) {
  values <- values / max(abs(values), 1e-300)
  drop(normalize_columns(cbind(values - mean(values))))
}
