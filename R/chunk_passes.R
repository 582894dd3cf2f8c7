# Passes over a tensor on disk, on the user's future plan.

format_chunk_name <- function(x, index) {
  file <- x$files[[index]]
  detail <- if (!is.null(x[["array"]])) {
    paste0(" (slices ", as_labels(file[1]), " to ", as_labels(file[2]), ")")
  } else if (is_string(file)) {
    paste0(" (", quote_text(file), ")")
  }
  paste0("Chunk ", index, detail)
}

# After the first pass, a chunk must match its recorded hashes, and is put in label order.
read_chunk <- function(x, index) {
  chunk <- with_chunk_errors(x, index, "cannot be read", {
    as_dense(as_tensor(load_chunk(x, x$files[[index]]), "chunk"), "chunk")
  })
  if (is.null(x$sizes)) {
    return(chunk)
  }
  last_mode <- length(dim(x))
  expected_dims <- as.integer(replace(dim(x), last_mode, x$sizes[index]))
  is_unchanged <- identical(as.integer(dim(chunk)), expected_dims) &&
    is_chunk_unchanged(chunk, x[["hashes"]][[index]], x$norms[index])
  if (!is_unchanged) {
    abort("chunk", format_chunk_name(x, index), " has changed since `chunked_tensor()` read it.")
  }
  reorder_by_labels(chunk, replace(get_mode_labels(x), last_mode, list(NULL)))
}

# `rlang::hash()` may change between versions of R or rlang, which the hash of a constant reveals.
get_hash_version <- function() rlang::hash(list(0.5, 1L, "a", NULL))

hash_chunk <- function(chunk) {
  c(version = get_hash_version(), object = rlang::hash(chunk), content = hash_content(chunk))
}

# Independent of storage mode, attribute order, encoding and ALTREP, which `c()` materializes.
hash_content <- function(chunk) {
  materialize <- function(values) c(values, use.names = FALSE)
  labels <- get_mode_labels(chunk)
  text <- c(list(names(labels) %||% character(length(labels))), unname(labels))
  rlang::hash(list(
    materialize(dim(chunk)),
    lapply(text, function(strings) materialize(enc2utf8(as.character(strings)))),
    as.double(materialize(unclass(chunk)))
  ))
}

# The `object` hash needs no copy of the chunk, so it is compared first. A saved tensor may have
# `hashes` of another version, or none, and then only its `norm` can be compared.
is_chunk_unchanged <- function(chunk, hashes, norm) {
  if (!identical(hashes[["version"]], get_hash_version())) {
    return(isTRUE(abs(core_summarize(as_cells(chunk), new_control())$norm - norm) <= 1e-12 * norm))
  }
  rlang::hash(chunk) == hashes[["object"]] || hash_content(chunk) == hashes[["content"]]
}

load_chunk <- function(x, file) {
  array <- x[["array"]]
  if (is.null(array)) {
    return(x$read(file))
  }
  if (isS4(array)) {
    loadNamespace(attr(class(array), "package"))
  }
  as.array(take_levels(array, length(dim(array)), seq(file[1], file[2])))
}

# Names the chunk in any error of `code`. Includes the last warning, since a failing connection
# reports its cause there.
with_chunk_errors <- function(x, index, problem, code) {
  warnings <- list()
  value <- withCallingHandlers(
    code,
    warning = function(warning) {
      warnings <<- c(warnings, list(warning))
      invokeRestart("muffleWarning")
    },
    error = function(error) {
      causes <- vapply(c(utils::tail(warnings, 1), list(error)), conditionMessage, "")
      abort(
        "chunk",
        format_chunk_name(x, index),
        " ",
        problem,
        ": ",
        paste(causes, collapse = "; ")
      )
    }
  )
  lapply(warnings, warning)
  value
}

# The minimum number of cells in a worker's job, which amortizes the overhead of a future.
min_job_cell_count <- 2.5e8
max_jobs_per_worker <- 8

# The chunks of each job.
split_chunk_jobs <- function(x) {
  chunk_count <- length(x$files)
  worker_count <- min(count_plan_workers(), chunk_count)
  jobs_per_worker <- if (is.null(x$sizes)) {
    1
  } else {
    ceiling(prod(dim(x)) / worker_count / min_job_cell_count)
  }
  job_length <- max(chunk_count / worker_count / min(jobs_per_worker, max_jobs_per_worker), 1)
  # A job whose length is a power of two returns one partial sum, and many jobs balance the load.
  job_length <- if (jobs_per_worker >= max_jobs_per_worker) {
    2^floor(log2(job_length))
  } else {
    job_length
  }
  unname(split(seq_len(chunk_count), ceiling(seq_len(chunk_count) / job_length - 1e-9)))
}

# Pairwise reduction, so that rounding does not depend on the assignment of chunks to workers.
# `parts` is the stack of unpaired partial results, each with its `first` chunk, its chunk `count`
# and its `value`.
push_partial_result <- function(parts, part, combine) {
  last <- if (length(parts) > 0) parts[[length(parts)]]
  if (!identical(last$count, part$count) || (last$first - 1) %% (2 * last$count) != 0) {
    return(c(parts, list(part)))
  }
  pair <- list(first = last$first, count = 2 * last$count, value = combine(last$value, part$value))
  push_partial_result(utils::head(parts, -1), pair, combine)
}

# Calls `task(chunk, <arguments>, control)` on each chunk, and joins the results in order by
# `combine`. Each matrix of `by_slice` has a row for every level of the last mode, and is a further
# argument with just the chunk's.
map_reduce_chunks <- function(x, task, arguments, combine, control, by_slice = list()) {
  report_progress <- create_pass_progress(length(x$files), control)
  # Omits the fields that workers do not need, which can be as long as the last mode.
  descriptor <- structure(unclass(x)[setdiff(names(x), "slices")], class = class(x))
  if (!is.null(x[["dimnames"]])) {
    descriptor$dimnames[length(dim(x))] <- list(NULL)
  }
  ends <- cumsum(x$sizes)
  create_job <- function(chunks) {
    rows <- lapply(chunks, function(index) {
      lapply(by_slice, function(values) {
        values[ends[index] - (x$sizes[index] - 1):0, , drop = FALSE]
      })
    })
    list(task = run_chunks, arguments = list(descriptor, chunks, task, arguments, rows, combine))
  }
  parts <- list()
  collect_results <- function(results, chunks) {
    for (part in results) parts <<- push_partial_result(parts, part, combine)
    report_progress(length(chunks))
  }
  abort_job <- function(chunks, error) {
    range_text <- if (length(chunks) > 1) paste(", or one of those up to", max(chunks))
    abort(
      "chunk", format_chunk_name(x, chunks[1]), range_text, if (length(chunks) > 1) ",",
      " was with a worker that failed: ", conditionMessage(error)
    )
  }
  if (count_plan_workers() == 1 && !has_remote_plan()) {
    run_jobs_locally(seq_along(x$files), create_job, collect_results, control)
  } else {
    run_jobs_on_plan(
      split_chunk_jobs(x),
      create_job,
      collect_results,
      control,
      abort_job,
      x[["read"]]
    )
  }
  Reduce(combine, lapply(parts, `[[`, "value"))
}

run_chunks <- function(x, chunks, task, arguments, rows, combine, control) {
  run_task <- function(index, slice_arguments) {
    chunk <- read_chunk(x, index)
    call_task <- function(...) task(chunk, ..., control = control)
    task_arguments <- c(list(), arguments, slice_arguments)
    with_chunk_errors(x, index, "cannot be used", do.call(call_task, task_arguments))
  }
  parts <- list()
  for (position in seq_along(chunks)) {
    index <- chunks[position]
    part <- list(first = index, count = 1, value = run_task(index, rows[[position]]))
    parts <- push_partial_result(parts, part, combine)
  }
  parts
}

# A function that counts chunks on a progress bar, which closes with `frame`.
create_pass_progress <- function(chunk_count, control, frame = parent.frame()) {
  if (is.null(control$report)) {
    return(invisible)
  }
  bar <- cli::cli_progress_bar(
    "Reading chunks",
    total = chunk_count, current = FALSE, .envir = frame
  )
  function(increment) cli::cli_progress_update(increment, id = bar, .envir = frame)
}

# For results that are lists of `sums` to add and of `rows` to stack.
combine_parts <- function(first, second) {
  list(sums = Map(`+`, first$sums, second$sums), rows = c(first$rows, second$rows))
}

# The same as `map_reduce_chunks()` for such results, with the `rows` as one matrix beside the sums.
sum_chunks <- function(x, task, arguments, control, by_slice = list()) {
  total <- map_reduce_chunks(x, task, arguments, combine_parts, control, by_slice)
  c(total$sums, list(rows = do.call(rbind, as.list(total$rows))))
}
