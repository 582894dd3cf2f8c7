# Multi-start optimization by successive halving (Jamieson and Talwalkar, 2016), for every model.
#
# A *state* is a plain list that a solver's `advance_states()` can resume. Before its first round it
# may be only a `kind` and a `seed`. This file adds the index of its `start`, its `objective`, the
# `history` of that, and its `sweep_count`.
#
# A *search* has the surviving `states`, best first; a `log` with each start's latest result; and
# the `path` of rounds that were run.
#
# A *round* has a `max_iter` and a `tol`. The best state survives it or, if that is more, its
# `survivor_count` or its `survivor_fraction` of all starts.
#
# A *problem* has `options` with `max_iter` and `tol`. It may have a `stage`, if it only stands in
# for the data; an `objective_offset`, for the loss that it cannot see; and a `target` objective, at
# which no further start is tried.

# States whose objectives differ by less than this, relatively, are in the same basin.
basin_tolerance <- 1e-5

# The best fit from the solver's own starts, under its own schedule.
run_multistart <- function(solver, problem, settings, seed, control) {
  states <- solver$create_starts(problem, settings, seed, control)
  run_successive_halving(solver, problem, states, solver$rounds, control)
}

# Returns the best state, with the tables of its search. Without `rounds` this is best-of-n.
run_successive_halving <- function(solver, problem, states, rounds, control) {
  search <- halve_search(new_search(states), solver, problem, rounds, control)
  finish_search(search, solver, problem, control)
}

new_search <- function(states) list(states = number_starts(states), log = list(), path = list())

number_starts <- function(states) {
  for (index in seq_along(states)) {
    states[[index]]$start <- states[[index]][["start"]] %||% index
  }
  states
}

get_incumbent <- function(search) if (length(search$states) > 0) search$states[[1]]

# Runs `rounds` until a single state is left.
halve_search <- function(search, solver, problem, rounds, control) {
  run_rounds(search, solver, problem, rounds, control, min_state_count = 2)
}

run_rounds <- function(search, solver, problem, rounds, control, min_state_count = 1) {
  start_count <- length(search$states)
  for (round in rounds) {
    if (length(search$states) < min_state_count) {
      break
    }
    limited <- problem
    limited$options$max_iter <- min(round$max_iter, problem$options$max_iter)
    limited$options$tol <- max(round$tol, problem$options$tol)
    survivor_count <- max(round$survivor_count, ceiling(round$survivor_fraction * start_count), 1)
    search <- run_round(search, solver, limited, survivor_count, control)
  }
  search
}

# Runs the survivors to the problem's own tolerance, and returns the best with `starts` and `path`.
finish_search <- function(search, solver, problem, control) {
  if (!isTRUE(get_incumbent(search)[["is_finished"]])) {
    problem$options$is_final <- TRUE
    search <- run_round(search, solver, problem, 1, control)
  }
  best <- get_incumbent(search)
  best$starts <- bind_records(log_states(search$log, list(best)))
  best$path <- bind_records(search$path)
  best
}

run_round <- function(search, solver, problem, survivor_count, control) {
  states <- advance_until_target(search$states, solver, problem, control)
  search$states <- select_survivors(states, solver, survivor_count)
  search$log <- log_states(search$log, states)
  search$path[[length(search$path) + 1]] <- list(
    stage = states[[1]]$stage,
    method = get_incumbent(search)[["method"]] %||% problem$options[["method"]] %||% solver$method,
    starts = length(states),
    sweeps = sum(lengths(lapply(states, `[[`, "trace")))
  )
  search
}

# The states up to the first that reaches the problem's `target`, so no plan can change them.
advance_until_target <- function(states, solver, problem, control) {
  advance_batch <- function(batch) {
    results <- run_batches(batch, solver$advance_states, problem, control = control)
    Map(continue_state, batch, results, list(problem))
  }
  if (is.null(problem[["target"]])) {
    return(advance_batch(states))
  }
  advanced <- list()
  for (batch in split(states, (seq_along(states) - 1) %/% count_plan_workers())) {
    advanced <- c(advanced, advance_batch(batch))
    first_index <- match(TRUE, get_objectives(advanced) <= problem$target)
    if (!is.na(first_index)) {
      return(advanced[seq_len(first_index)])
    }
  }
  advanced
}

# A solver's `result`, with the bookkeeping of the `state` that it came from.
continue_state <- function(state, result, problem) {
  history <- c(state[["history"]], (problem[["objective_offset"]] %||% 0) + result$trace)
  result$objective <- result[["objective"]] %||% history[length(history)]
  c(result, list(
    start = state$start,
    kind = state$kind,
    stage = problem[["stage"]] %||% "data",
    history = history,
    sweep_count = (state[["sweep_count"]] %||% 0L) + length(result$trace)
  ))
}

get_objectives <- function(states) vapply(states, `[[`, 1, "objective")

# The best `count` states, one from each basin.
select_survivors <- function(states, solver, count) {
  if (length(states) == 1) {
    return(states)
  }
  if (!is.null(solver$filter_states)) {
    states <- solver$filter_states(states)
  }
  objectives <- get_objectives(states)
  ranking <- order(objectives)
  sorted <- objectives[ranking]
  is_duplicate <- sorted[-1] - sorted[-length(sorted)] <= basin_tolerance * abs(sorted[-1])
  distinct <- ranking[!c(FALSE, is_duplicate)]
  states[distinct[seq_len(min(count, length(distinct)))]]
}

log_states <- function(log, states) {
  for (state in states) {
    log[[state$start]] <- list(
      start = state$start,
      objective = state$objective,
      sweeps = state$sweep_count,
      kind = state$kind,
      stage = state$stage
    )
  }
  log
}

# A data frame from lists that have the same fields.
bind_records <- function(records) {
  columns <- do.call(Map, c(list(c), records))
  structure(columns, class = "data.frame", row.names = .set_row_names(length(records)))
}
