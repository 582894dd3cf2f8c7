#' Update a fit with a stream of records
#'
#' `update(fit, newdata = )` takes further frames of a video, or rows of a table, in
#' time and memory that are independent of the stream's length. It tracks a changing background.
#'
#' The fit buffers a sample of its recent records: at least 48, or a million cells,
#' from a window of seven times as many. New records are classified by the current model.
#' Their excess loss over the buffered records accumulates, as does the buffer's turnover,
#' and when the sum reaches a threshold, the model is refitted to the buffer. So an abrupt
#' change triggers a refit at once, and a drift does so periodically. Such a call takes
#' slightly longer than [rpmtf()] does on the buffer.
#'
#' A refit masks the flagged cells, so that slow objects do not enter the background. But each
#' variable's flag rate in the last 48 records, or more where flags come in runs, is tested against
#' the rates in the first fit. If it is too high, the variable is refitted to those records alone.
#' So a sensor that comes online late, or whose level or gain changes for good, is learned anew. To
#' monitor a process against a fixed normal state, use [rpmtf_diagnostics()] without updates.
#'
#' [rpmtf()] does the same for a [chunked_tensor()], a few million cells at a time.
#'
#' @param object A fit of the default model of [rpmtf()]. For the first update it must hold
#'   its data.
#' @param newdata Further records, as for [predict.rankfold_rpmtf()].
#' @param ... Without `newdata`: arguments of [rpmtf()] to change; see [rankfold_fit].
#' @return A fit of the new records alone, so `fitted()`, [rpmtf_outliers()] and `plot()`
#'   show those, with `NA` for an empty record. Its `stream` has the number of records processed,
#'   `seen`, and the number of `refits`.
#' @examples
#' days <- matrix(rnorm(4000, 20), 200) + rep(c(0, 15), each = 100) %o% rep(0:1, 10)
#' days[195, 3] <- 0
#' fit <- rpmtf(days[1:60, ], records = "rows")
#' for (first in seq(61, 191, 10)) {
#'   fit <- update(fit, newdata = days[first + 0:9, ])
#' }
#' which(rpmtf_outliers(fit), arr.ind = TRUE)
#' @export
update.rankfold_rpmtf <- function(object, ..., newdata = NULL) {
  if (is.null(newdata)) {
    return(update.rankfold_fit(object, ...))
  }
  update_stream(check_fit(object, "object"), newdata, ...)
}

# The buffer holds `buffer_cell_count` cells, within these bounds on its number of records.
min_buffer_record_count <- 48
max_buffer_record_count <- 5000
buffer_cell_count <- 1e6
# It samples a window of this multiple of its capacity, but holds all of the `latest_record_count`,
# so that an abrupt change has enough records to form a component.
buffer_window_ratio <- 7
latest_record_count <- 4

compute_buffer_capacity <- function(variable_count) {
  min(max(buffer_cell_count %/% variable_count, min_buffer_record_count), max_buffer_record_count)
}

update_stream <- function(fit, newdata, ..., threads = getOption("rankfold.threads", 2)) {
  check_dots(...)
  control <- new_control(threads)
  mixture <- fit$mixture %||% abort(
    "argument",
    "With `newdata`, `object` must be a fit of the default model, not of the Laplace model."
  )
  aligned <- align_records(fit, newdata, control)
  stream <- fit[["stream"]] %||% new_stream(fit)
  stream$expected_flags <- stream[["expected_flags"]] %||%
    estimate_expected_flags(stream, length(mixture$centres))
  fitted <- fit_new_mixture_levels(aligned, mixture, fit, control)
  stream <- buffer_records(stream, aligned$transformed$x, aligned$mode, fitted)
  stream$refit_statistic <- stream$refit_statistic +
    compute_refit_increment(stream, fitted, length(mixture$centres))
  if (stream$refit_statistic >= 1) {
    refit <- with_core_errors(refit_stream(stream, mixture, fit$settings$rank, control), "newdata")
    stream <- refit$stream
    mixture <- refit$mixture
    fitted <- fit_new_mixture_levels(aligned, mixture, fit, control)
  }
  replace_fit_records(fit, aligned, mixture, fitted, control, stream)
}

# A fit like `fit`, of the `aligned` records alone. `fitted` has them under `mixture`.
replace_fit_records <- function(fit, aligned, mixture, fitted, control, stream = NULL) {
  summary <- summarize_tensor(aligned$x, "newdata", control, allow_empty = !is.null(stream))
  record_fields <- c("records", "outliers", "record_losses")
  mixture[record_fields] <- fitted[record_fields]
  x <- aligned$x
  if (!identical(dimnames(x), aligned$labels)) {
    dimnames(x) <- aligned$labels
  }
  transform <- fit[["transform"]] %||% create_identity_transform(fit$dim, aligned$mode)
  result <- build_mixture_result(mixture, x, aligned$mode, transform)
  fields <- build_rpmtf_fields(result, x, summary, fit$settings, control)
  fields[c("scaling", "stream")] <- list(fit$scaling, stream)
  new_fit("rpmtf", fields, fit, replace(fit$settings, "init", "auto"), x, fit[["schema"]])
}

# The state of a stream:
# * the buffered `records` on the transformed scale, their `times`, and the variables `flagged` in
#   each;
# * `expected_flags`, from `estimate_expected_flags()`;
# * `seen` and `refits`, the numbers of records and of refits so far;
# * `refit_statistic`, the refit statistic;
# * `reference`, the reference sample: the posteriors, losses and `values` of records from the last
#   refit.
new_stream <- function(fit) {
  stream <- list(
    records = list(), flagged = list(), times = numeric(), seen = 0, refit_statistic = 0,
    refits = 0,
    reference = fit$mixture[c("records", "record_losses")]
  )
  mode <- get_record_mode(fit)
  x <- apply_transform(get_rpmtf_data(fit, "object"), fit[["transform"]], mode)$x
  stream <- buffer_records(stream, x, mode, fit$mixture)
  stream$reference$values <- select_reference_records(stream)
  stream
}

# Adds the records of `x` that have data to the buffer. Each is a separate vector, so that an update
# copies none of the earlier ones.
buffer_records <- function(stream, x, mode, fitted) {
  dimensions <- get_frame_matrix_dim(dim(x))
  old_count <- length(stream$times)
  indices <- which(fitted$records$observed > 0)
  times <- c(stream$times, stream$seen + indices)
  retained <- thin_record_times(times, compute_buffer_capacity(dimensions[-mode]))
  old_indices <- retained[retained <= old_count]
  new_indices <- indices[retained[retained > old_count] - old_count]
  extract_record <- function(index) {
    end <- index * dimensions[1]
    x[if (mode == 1) seq(index, length(x), dimensions[1]) else (end - dimensions[1] + 1):end]
  }
  new_flagged <- list_flagged_variables(fitted$outliers, dimensions, mode, new_indices)
  stream$records <- c(stream$records[old_indices], lapply(new_indices, extract_record))
  stream$flagged <- c(stream$flagged[old_indices], new_flagged)
  replace(stream, c("times", "seen"), list(times[retained], stream$seen + dimensions[mode]))
}

# For each of the `records` along `mode` of a matrix, the variables of its flagged `cells`.
list_flagged_variables <- function(cells, dimensions, mode, records) {
  positions <- core_compute_positions(cells, dimensions)
  groups <- structure(
    match(positions[, mode], records),
    levels = as.character(records),
    class = "factor"
  )
  unname(split(positions[, -mode], groups))
}

# The indices of at most `capacity` of the increasing `times`, about evenly spaced in the window.
thin_record_times <- function(times, capacity) {
  retained <- which(times > max(times) - buffer_window_ratio * capacity)
  while (length(retained) > capacity) {
    interior <- seq(2, length(retained) - latest_record_count)
    intervals <- times[retained[interior + 1]] - times[retained[interior - 1]]
    # Evicts indices of one parity, so that no iteration removes two adjacent records.
    evicted <- interior[order(intervals)]
    evicted <- evicted[evicted %% 2 == evicted[1] %% 2 & sort(intervals) < 2 * min(intervals)]
    retained <- retained[-utils::head(evicted, length(retained) - capacity)]
  }
  retained
}
