# The choice of which mode of a matrix holds the records.

# The mode that the arguments or the class of `input` determine, or else NULL. `input` is `x` before
# its conversion.
get_given_record_mode <- function(input, x, settings) {
  is_table <- inherits(input, c("data.frame", "SummarizedExperiment"))
  orientation <- settings$records %||%
    attr(settings$init, "records") %||%
    if (is_table) "rows" else if (length(dim(x)) > 2) "columns"
  if (!is.null(orientation)) match(orientation, record_orientations)
}

# The record mode of a small, nearly square matrix is ambiguous. Both modes are fitted up to this
# cell count, aspect ratio, and absolute log-likelihood ratio in nats per cell.
ambiguous_orientation_limits <- c(cell_count = 400, aspect_ratio = 1.15, log_ratio = 0.4)

# The candidate record modes by the cells' marginal likelihood, the more likely first.
propose_record_modes <- function(x, control) {
  log_ratio <- core_compute_row_evidence(as_frame_cells(x), control)
  is_ambiguous <- all(
    c(length(x), max(dim(x)) / min(dim(x)), abs(log_ratio)) <= ambiguous_orientation_limits
  )
  orient_pair(1:2, if (log_ratio >= 0) 1 else 2)[c(TRUE, is_ambiguous)]
}

# The fit with the highest evidence over the candidate modes. Variables in mixed units look like the
# transpose of a table whose records differ in scale, so R's convention breaks the symmetry: records
# in the columns must also beat records in the rows, wherever those could be more likely.
fit_best_orientation <- function(x, settings, control) {
  modes <- propose_record_modes(x, control)
  fits <- lapply(modes, fit_transformed_mixture, x = x, settings = settings, control = control)
  if (!1 %in% modes) {
    transform <- choose_transform(x, 1, settings$transform, control)
    if (is_row_fit_needed(x, transform, fits[[1]])) {
      fits[[2]] <- fit_transformed_mixture(x, 1, settings, control, transform)
    }
  }
  fits[[which.min(vapply(fits, compute_orientation_loss, 1))]]
}

# The negative log evidence in the data's units. Each variable's median and log scale are estimated
# outside of the bound, so each gets an Occam factor: that of the BIC, with a prior that is wide
# enough to reach the value of a typical variable.
compute_orientation_loss <- function(fit) {
  mixture <- fit$fields$mixture
  counts <- mixture$variables$observed
  compute_penalty <- function(values, units) {
    distances <- (values - stats::median(values[counts > 0])) / units
    sum((log(counts) + log1p(pmin(distances^2, .Machine$double.xmax)))[counts > 0]) / 2
  }
  fit$objective - fit$log_jacobian + compute_penalty(mixture$centres, mixture$scales) +
    compute_penalty(log(mixture$scales), 1)
}

# A screen that saves the second fit. The marginal likelihood that proposed the columns is misled by
# skew, which the rows' `transform` removes, and by the components, which the residuals lack.
is_row_fit_needed <- function(x, transform, column_fit) {
  has_log_variables(transform) ||
    (nrow(x) <= ncol(x) && has_column_noise(sample_residuals(x, column_fit)))
}

# The screen reads at most this many rows and columns.
max_screened_slice_count <- 128

sample_residuals <- function(x, fit) {
  rows <- subsample_indices(nrow(x), max_screened_slice_count)
  columns <- subsample_indices(ncol(x), max_screened_slice_count)
  cells <- apply_transform(x[rows, columns, drop = FALSE], fit$transform[rows], 2)$x
  cells /
    fit$unit -
    tcrossprod(fit$u[rows, , drop = FALSE] %*% fit$s, fit$v[columns, , drop = FALSE])
}

# Whether the BIC of Cauchy `residuals` prefers a scale for each column to one for each row, and to
# a common one. The geometric mean of their magnitudes estimates a Cauchy scale.
has_column_noise <- function(residuals) {
  logs <- log(abs(replace(residuals, residuals == 0, NA)))
  compute_loss <- function(logs) {
    log_scales <- rowMeans(logs, na.rm = TRUE)
    sum(log1p(exp(2 * (logs - log_scales))) + log_scales, na.rm = TRUE) +
      nrow(logs) * log(ncol(logs)) / 2
  }
  compute_loss(t(logs)) < min(compute_loss(logs), compute_loss(matrix(logs, 1)))
}
