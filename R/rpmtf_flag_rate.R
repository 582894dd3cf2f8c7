# Which variables of a stream have changed: a test of each one's flag rate against the expected one.

# The test looks back this many run lengths, and has this level for all variables together.
test_window_run_count <- 48
changed_variable_level <- 0.001
# The expected rate is this quantile of the variables' rates in the stream's first fit. In a video
# it is that of a busy pixel.
expected_flag_rate_quantile <- 0.99

# The `rate` at which a variable may be flagged, and the mean `run_length` of its flags in time,
# which is long where objects move slowly.
estimate_expected_flags <- function(stream, variable_count) {
  counts <- count_flags(stream$flagged, variable_count)
  count <- stats::quantile(counts, expected_flag_rate_quantile, type = 1, names = FALSE)
  cells <- list_flagged_cells(stream$flagged, variable_count)
  repeat_count <- sum((cells + variable_count) %in% cells)
  spacing <- get_window_span(stream, seq_along(stream$times)) / length(stream$times)
  list(
    rate = (count + 1) / (length(stream$flagged) + 2),
    run_length = 1 + spacing * repeat_count / (length(cells) - repeat_count + 1)
  )
}

list_flagged_cells <- function(flagged, variable_count) {
  unlist(flagged) + variable_count * rep(seq_along(flagged) - 1, lengths(flagged))
}

count_flags <- function(flagged, variable_count) {
  tabulate(as.integer(unlist(flagged)), variable_count)
}

# The indices of the buffered records of the last `run_count` run lengths, and at least `min_count`.
get_latest_records <- function(stream, run_count, min_count = run_count) {
  duration <- run_count * stream$expected_flags$run_length
  count <- max(sum(stream$times > max(stream$times) - duration), min_count)
  utils::tail(seq_along(stream$times), count)
}

get_test_window <- function(stream) get_latest_records(stream, test_window_run_count)

get_window_span <- function(stream, window) diff(range(stream$times[window])) + 1

# The variables that are flagged more often than expected, by a binomial test with one trial for
# each run length.
detect_changed_variables <- function(stream, variable_count) {
  window <- get_test_window(stream)
  expected <- stream$expected_flags
  trial_count <- min(length(window), ceiling(get_window_span(stream, window) / expected$run_length))
  level <- changed_variable_level / variable_count
  critical_count <- stats::qbinom(level, trial_count, expected$rate, lower.tail = FALSE)
  counts <- count_flags(stream$flagged[window], variable_count)
  which(counts * trial_count > critical_count * length(window))
}
