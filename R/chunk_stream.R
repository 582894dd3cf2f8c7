# RPMTF of a video on disk, as a stream.

# A batch has about this many cells, or 10 frames if that is more.
stream_batch_cell_count <- 3e6

fit_chunked_rpmtf <- function(x, arguments, each, control) {
  if (!is.null(each) && !is.function(each)) {
    abort_argument("each", "a function", each)
  }
  if (!is.null(arguments$records) && !identical(arguments$records, "columns")) {
    expected <- "NULL or \"columns\" (the last mode) for a `chunked_tensor()`"
    abort_argument("records", expected, arguments$records)
  }
  keep_data <- check_flag(arguments$keep_data, "keep_data")
  arguments[c("records", "keep_data", "verbose")] <- list("columns", TRUE, FALSE)
  fit_first_batch <- function(frames) do.call(rpmtf, c(list(quote(frames)), arguments))
  fit <- stream_chunks(x, fit_first_batch, each %||% identity, control)
  fit$settings$keep_data <- keep_data
  fit$data <- if (keep_data) fit$data
  fit
}

# `fit_first_batch` creates the initial fit, and `each` is called with the fit of every batch.
stream_chunks <- function(x, fit_first_batch, each, control) {
  read_frames <- create_frame_reader(x, create_pass_progress(length(x$sizes), control))
  remaining_count <- utils::tail(dim(x), 1)
  pixel_count <- prod(utils::head(dim(x), -1))
  batch_size <- min(
    max(stream_batch_cell_count %/% pixel_count, 10),
    max_buffer_record_count %/% 10
  )
  fit <- NULL
  while (remaining_count > 0) {
    count <- if (is.null(fit)) max(batch_size, min_buffer_record_count) else batch_size
    count <- min(count, remaining_count)
    frames <- read_frames(count)
    remaining_count <- remaining_count - count
    if (!all(is.na(frames))) {
      fit <- if (is.null(fit)) fit_first_batch(frames) else update_stream(fit, frames)
      each(fit)
    }
  }
  fit
}

# Returns a function that reads the next `count` frames. Unlabelled frames get their indices.
create_frame_reader <- function(x, progress) {
  force(progress)
  last_mode <- length(dim(x))
  chunk_ends <- cumsum(x$sizes)
  chunk_index <- read_count <- 0
  chunk <- NULL
  function(count) {
    frame_indices <- read_count + seq_len(count)
    read_count <<- read_count + count
    by_chunk <- split(frame_indices, findInterval(frame_indices - 1, chunk_ends) + 1)
    parts <- lapply(by_chunk, function(indices) {
      if (chunk_index == 0 || indices[1] > chunk_ends[chunk_index]) {
        chunk_index <<- chunk_index + 1
        chunk <<- read_chunk(x, chunk_index)
        progress(1)
      }
      take_levels(chunk, last_mode, indices - chunk_ends[chunk_index] + x$sizes[chunk_index])
    })
    labels <- get_mode_labels(x)
    labels[[last_mode]] <- labels[[last_mode]][frame_indices] %||% as_labels(frame_indices)
    array(unlist(parts, use.names = FALSE), replace(dim(x), last_mode, count), labels)
  }
}
