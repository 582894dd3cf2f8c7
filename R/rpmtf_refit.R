# When and how a stream's model is refitted to its buffer of records.

# For a buffer of up to `buffer_cell_count` cells, a refit is triggered by an excess loss of this
# fraction of the buffer's loss, or by the replacement of this fraction of the buffer.
refit_loss_threshold <- 0.02
refit_turnover_threshold <- 0.06
# Each further multiple of that cell count raises both thresholds by this multiple of their value,
# which keeps refits below half of the run time.
refit_size_penalty <- 2.5
# A record with more than this fraction of flagged cells indicates a change of the background.
changed_record_fraction <- 0.25

is_changed_record <- function(flagged, variable_count) {
  lengths(flagged) > changed_record_fraction * variable_count
}

# The increment of the refit statistic for the new records in `fitted`. A refit is triggered at 1,
# which two consecutive changed records reach at once.
compute_refit_increment <- function(stream, fitted, variable_count) {
  if (all(is_changed_record(utils::tail(stream$flagged, 2), variable_count))) {
    return(1)
  }
  capacity <- compute_buffer_capacity(variable_count)
  turnover <- length(fitted$record_losses) / (stream$seen - stream$times[1] + 1)
  excess_loss <- compute_excess_loss(fitted, stream$reference) / capacity
  increment <- max(excess_loss, 0) / refit_loss_threshold + turnover / refit_turnover_threshold
  increment <- increment /
    (1 + refit_size_penalty * max(capacity * variable_count / buffer_cell_count - 1, 0))
  if (length(detect_changed_variables(stream, variable_count)) == 0) {
    return(increment)
  }
  # A changed variable triggers a refit for each turnover of the test window.
  increment + length(fitted$record_losses) / get_window_span(stream, get_test_window(stream))
}

# The loss of the records in `fitted` beyond that expected from `reference`, in units of the mean
# loss of a complete reference record.
compute_excess_loss <- function(fitted, reference) {
  cell_loss <- max(sum(reference$record_losses) / sum(reference$records$observed), 1)
  sum(fitted$record_losses / cell_loss - fitted$records$observed) / max(reference$records$observed)
}

# The reference sample has this many records, or `buffer_cell_count` cells if that is more.
min_reference_record_count <- 20

select_reference_records <- function(stream) {
  count <- max(min_reference_record_count, buffer_cell_count %/% length(stream$records[[1]]))
  stream$records[unique(round(seq(1, length(stream$records), length.out = count)))]
}

# Returns the refitted `mixture`, and the `stream` with its flags and reference sample updated.
refit_stream <- function(stream, mixture, rank, control) {
  changed <- detect_changed_variables(stream, length(mixture$centres))
  settings <- c(list(rank = rank), default_mixture_stopping)
  best <- search_mixture(mask_buffer(stream, changed), 2, settings, control)
  mixture <- rotate_to_principal_components(best$mixture)
  stream <- update_changed_variables(stream, changed, mixture)
  values <- select_reference_records(stream)
  cells <- as_frame_cells(do.call(cbind, values))
  reference <- core_fit_new_slices(cells, mixture, 2, "records", control)
  stream$reference <- c(reference[c("records", "record_losses")], list(values = values))
  stream[c("refit_statistic", "refits")] <- list(0, stream$refits + 1)
  list(mixture = mixture, stream = stream)
}

# The buffer as a matrix, for a refit. Flagged cells are masked, because a short buffer cannot
# distinguish a slow object from the background. But changed records are kept whole, and so is a
# variable whose current run of flags is longer than expected, or a mask would perpetuate its flags.
# The `changed` variables are fitted to all cells of the test window, and to those alone.
mask_buffer <- function(stream, changed) {
  buffer <- do.call(cbind, stream$records)
  flagged <- replace(stream$flagged, is_changed_record(stream$flagged, nrow(buffer)), list(NULL))
  latest <- get_latest_records(stream, 1, latest_record_count)
  unmasked <- c(changed, which(count_flags(stream$flagged[latest], nrow(buffer)) == length(latest)))
  is_masked <- replace(rep(TRUE, nrow(buffer)), unmasked, FALSE)
  masked <- lapply(flagged, function(variables) variables[is_masked[variables]])
  buffer[list_flagged_cells(masked, nrow(buffer))] <- NA
  buffer[changed, -get_test_window(stream)] <- NA
  buffer
}

# Gives the `changed` variables the flags of the refitted `mixture`. Those that then pass the test
# have been relearned, so their earlier cells are dropped. The others had only a burst of outliers.
update_changed_variables <- function(stream, changed, mixture) {
  variable_count <- length(mixture$centres)
  is_changed <- replace(logical(variable_count), changed, TRUE)
  window <- get_test_window(stream)
  stream$flagged[window] <- Map(
    stream$flagged[window],
    list_flagged_variables(mixture$outliers, c(variable_count, length(stream$records)), 2, window),
    f = function(old, new) c(old[!is_changed[old]], new[is_changed[new]])
  )
  relearned <- setdiff(changed, detect_changed_variables(stream, variable_count))
  if (length(relearned) > 0) {
    stream$records[-window] <- lapply(stream$records[-window], replace, relearned, NA)
    stream$flagged[-window] <- lapply(stream$flagged[-window], setdiff, relearned)
  }
  stream
}
