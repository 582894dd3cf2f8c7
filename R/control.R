# The thread count and progress reporter of a call. Until `frame` exits, which closes the progress
# bar, `threads` is also the value of the option `rankfold.threads`.
new_control <- function(
  threads = getOption("rankfold.threads", 2),
  verbose = FALSE,
  frame = parent.frame()
) {
  threads <- check_count(threads, "threads", maximum = limits$threads)
  if (!identical(as.double(threads), getOption("rankfold.threads", 2))) {
    restore_call <- call("options", options(rankfold.threads = as.double(threads)))
    do.call(on.exit, list(restore_call, add = TRUE, after = FALSE), envir = frame)
  }
  is_verbose <- if (is.null(verbose)) {
    interactive() && !isTRUE(getOption("knitr.in.progress"))
  } else {
    check_flag(verbose, "verbose")
  }
  list(threads = threads, report = if (is_verbose) create_progress_reporter(frame))
}

create_progress_reporter <- function(frame) {
  force(frame)
  bar <- NULL
  function(sweeps, objective) {
    # Created lazily, so that short calls have no overhead.
    bar <<- bar %||%
      cli::cli_progress_bar(
        format = paste(
          "{cli::pb_spin} Fitting: {cli::pb_current} sweeps,",
          "objective {cli::pb_status} [{cli::pb_elapsed}]"
        ),
        current = FALSE,
        .envir = frame
      )
    cli::cli_progress_update(
      sweeps,
      status = format(objective, digits = 7),
      id = bar,
      .envir = frame
    )
  }
}

# All randomness comes from seeds drawn here, in the user's process, so no plan can change it.
draw_seed <- function() sample.int(.Machine$integer.max, 1)

derive_seeds <- function(seed, count) core_derive_seeds(seed, count)

# `count` uniform numbers from 0 to 1, and integers from 1 to `maximum`.
draw_uniform_fractions <- function(count, seed) (drop(core_draw_uniform(count, 1, seed)) + 1) / 2

draw_uniform_integers <- function(count, maximum, seed) {
  pmax(ceiling(draw_uniform_fractions(count, seed) * maximum), 1)
}

# Calls `task(items, ..., control)`, which returns a result for each item, on the user's future
# plan.
run_batches <- function(items, task, ..., control) {
  worker_count <- min(count_plan_workers(), length(items))
  batch_indices <- rep_len(seq_len(worker_count), length(items))
  results <- vector("list", length(items))
  create_job <- function(index) {
    list(task = task, arguments = list(items[batch_indices == index], ...))
  }
  collect_result <- function(result, index) results[batch_indices == index] <<- result
  run_jobs <- if (worker_count < 2) run_jobs_locally else run_jobs_on_plan
  run_jobs(seq_len(worker_count), create_job, collect_result, control)
  results
}

# `Inf` for a plan without a limit, such as a job scheduler's.
count_plan_workers <- function() if (isNamespaceLoaded("future")) future::nbrOfWorkers() else 1

# Runs `create_job(item)` for each item, and calls `collect_result(result, item)` in order.
run_jobs_locally <- function(items, create_job, collect_result, control) {
  for (item in items) collect_result(run_job(create_job(item), control), item)
}

# The same on the plan's workers, with at most one pending future for each. `on_failure(item,
# error)` handles a `FutureError`. The globals and packages of `user_function` are exported to the
# workers.
run_jobs_on_plan <- function(
  items,
  create_job,
  collect_result,
  control,
  on_failure = function(...) NULL,
  user_function = NULL
) {
  worker_count <- min(count_plan_workers(), length(items))
  threads <- min(control$threads, max(1, parallelly::availableCores() %/% worker_count))
  dependencies <- find_dependencies(user_function)
  futures <- list()
  # An error from `cancel()` must not mask the original condition.
  on.exit(if (length(futures) > 0) try(future::cancel(futures), silent = TRUE))
  for (index in seq_len(length(items) + worker_count)) {
    if (index > worker_count) {
      item <- items[[index - worker_count]]
      handle_error <- function(error) on_failure(item, error)
      result <- withCallingHandlers(future::value(futures[[1]]), FutureError = handle_error)
      collect_result(result, item)
      futures <- futures[-1]
    }
    if (index <= length(items)) {
      job <- c(create_job(items[[index]]), threads = threads)
      # The job is part of the call, since a global's name could collide with a user's.
      futures[[length(futures) + 1]] <- future::future(
        as.call(list(create_job_closure(job))),
        envir = baseenv(),
        substitute = FALSE,
        globals = dependencies$globals,
        packages = dependencies$packages,
        seed = NULL
      )
    }
  }
}

# The `globals` and `packages` that `user_function` uses. The search needs a name for the function,
# which is not exported.
find_dependencies <- function(user_function) {
  name <- "<rankfold user function>"
  scope <- list2env(stats::setNames(list(user_function), name), parent = baseenv())
  found <- future::getGlobalsAndPackages(as.name(name), scope, maxSize = Inf)
  list(globals = unclass(found$globals)[names(found$globals) != name], packages = found$packages)
}

# Even a plan of one worker is used, since the files may be readable only there.
has_remote_plan <- function() isNamespaceLoaded("future") && inherits(future::plan(), "cluster")

run_job <- function(job, control) {
  do.call(job$task, c(job$arguments, list(control = control)), quote = TRUE)
}

# A closure keeps the job's data out of deparsed calls.
create_job_closure <- function(job) {
  force(job)
  function() {
    control <- new_control(job$threads)
    run_job(job, control)
  }
}

# `run_batches()` for a `task` that takes one item.
run_tasks <- function(items, task, ..., control) {
  run_batches(items, apply_task, each = task, ..., control = control)
}

apply_task <- function(items, each, ..., control) lapply(items, each, ..., control = control)
