# Multi-start search on a compressed tensor, with refinement on the data (CANDELINC; Bro and
# Andersson, 1998).
#
# A cycle compresses the data, screens the starts there, and refines the survivors. Where the
# compression depends on the model, which imputes missing cells and winsorizes outliers, cycles
# repeat from the incumbent. A *source* says where the data is:
# * `open()` returns a search without states;
# * `compress(search)` returns the compressed problem, whose `bases` have a matrix for each mode
#   that is solved in their coordinates;
# * `refine(search, incumbent)` takes the survivors to the data, keeps the better of them and the
#   `incumbent`, and sets `next_step`: "restart" to screen the starts again, "refine" or "stop".
# The source of a tensor on disk is in `chunk_source.R`.

run_compressed_search <- function(solver, source, starts, control) {
  starts <- number_starts(starts)
  search <- c(source$open(), list(next_step = "restart", cycle_count = 0))
  while (search$next_step != "stop") {
    incumbent <- get_incumbent(search)
    if (search$next_step == "restart") {
      search <- screen_starts(search, solver, source$compress(search), starts, control)
    }
    search$cycle_count <- search$cycle_count + 1
    search <- source$refine(search, incumbent)
  }
  search
}

new_array_source <- function(solver, problem, control) {
  list(
    open = function() new_search(list()),
    compress = function(search) solver$compress_problem(problem, get_incumbent(search), control),
    refine = function(search, incumbent) {
      if (is.null(solver$refine_search)) {
        return(select_on_data(search, solver, problem, control))
      }
      solver$refine_search(search, incumbent, problem, control)
    }
  )
}

# Ends a search whose compression does not depend on the model.
select_on_data <- function(search, solver, problem, control) {
  search <- halve_search(search, solver, problem, list(solver$selection_round), control)
  replace(search, "next_step", "stop")
}

# Successive halving of the `starts` on the `compressed` problem. An incumbent runs beside them,
# since sweeps there are cheap, and then only the survivors that beat it go on: `is_new_basin` says
# whether there are any.
screen_starts <- function(search, solver, compressed, starts, control) {
  incumbent <- get_incumbent(search)
  extra_index <- length(starts) + 1L
  search$states <- c(
    starts,
    if (!is.null(incumbent)) list(replace(incumbent, "start", extra_index))
  )
  search <- with_coordinates(search, compressed, function(search) {
    run_rounds(search, solver, compressed, solver$rounds, control)
  })
  if (is.null(incumbent)) {
    return(search)
  }
  threshold <- (1 - basin_tolerance) * search$log[[extra_index]]$objective
  is_better <- get_objectives(search$states) < threshold
  search$log[[extra_index]] <- NULL
  search$is_new_basin <- is_better[1]
  search$states <- search$states[c(TRUE, is_better[-1])]
  if (!is_better[1]) {
    search$states[[1]][c("start", "kind")] <- incumbent[c("start", "kind")]
  }
  search
}

# Calls `run(search)` with the states' factors in the coordinates of `compressed$bases`, after
# whitening by `compressed$scales`.
with_coordinates <- function(search, compressed, run) {
  modes <- which(lengths(compressed[["bases"]]) > 0)
  multiply_bases <- function(factors, multiply) {
    replace(factors, modes, Map(multiply, compressed[["bases"]][modes], factors[modes]))
  }
  map_factors <- function(search, transform) {
    search$states <- lapply(search$states, function(state) {
      if (!is.null(state[["factors"]])) {
        state$factors <- transform(state$factors)
      }
      state
    })
    search
  }
  scales <- compressed[["scales"]]
  search <- map_factors(search, function(x) multiply_bases(whiten_factors(x, scales), crossprod))
  map_factors(run(search), function(x) unwhiten_factors(multiply_bases(x, `%*%`), scales))
}

# Selects among the survivors, and runs the best for up to `max_iter` sweeps of the `problem`.
refine_search <- function(search, solver, problem, max_iter, control) {
  if (isTRUE(get_incumbent(search)[["is_finished"]])) {
    return(search)
  }
  selection <- replace(
    solver$selection_round,
    "max_iter",
    min(solver$selection_round$max_iter, max_iter)
  )
  search <- halve_search(search, solver, problem, list(selection), control)
  run_rounds(search, solver, problem, list(list(max_iter = max_iter, tol = 0)), control)
}

# The columns of a compressed mode, for a model of this `rank`.
get_oversampled_rank <- function(rank) rank + max(6, rank %/% 2)
