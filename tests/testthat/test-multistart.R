# Each sweep halves the distance from a state's `value` to its `limit`.
halving_solver <- list(
  method = "halving",
  advance_states = function(states, problem, control) {
    lapply(states, function(state) {
      trace <- state$limit + (state$value - state$limit) / 2^seq_len(problem$options$max_iter)
      list(value = trace[length(trace)], limit = state$limit, trace = trace, status = "max_iter")
    })
  }
)

search_limits <- function(limits, values, rounds = list(), ...) {
  states <- Map(list, kind = "given", limit = limits, value = values, USE.NAMES = FALSE)
  problem <- list(options = list(max_iter = 40, tol = 0), ...)
  run_successive_halving(halving_solver, problem, states, rounds, new_control())
}

test_that("without rounds, every start runs to the end and the best is returned", {
  best <- search_limits(c(3, 1, 2), c(4, 900, 5))
  expect_identical(best$start, 2L)
  expect_equal(best$starts$objective, c(3, 1, 2), tolerance = 1e-8)
  expect_identical(best$starts$sweeps, rep(40L, 3))
})

test_that("a round keeps its fraction of the starts, and the table has what each reached", {
  rounds <- list(list(max_iter = 1, tol = 0, survivor_fraction = 0.5), list(max_iter = 2, tol = 0))
  best <- search_limits(c(4, 3, 2, 1), c(4, 7, 14, 99), rounds)
  expect_equal(best$starts$objective, c(4, 3, 8, 50), tolerance = 1e-8)
  expect_identical(best$starts$sweeps, c(3L, 43L, 1L, 1L))
  expect_identical(best$path$starts, c(4L, 2L, 1L))
  expect_identical(best$history[1:3], c(5, 4, 3.5))
})

test_that("starts in one basin count as one survivor", {
  rounds <- list(list(max_iter = 1, tol = 0, survivor_count = 2))
  expect_identical(search_limits(c(2, 2, 1), c(2, 2 + 1e-9, 9), rounds)$start, 3L)
})

test_that("no start is tried after one has reached the target", {
  best <- search_limits(c(3, 2, 1), c(3, 2, 1), target = 2.5)
  expect_identical(best$starts$objective, c(3, 2))
})

test_that("every model reports its starts and its path", {
  x <- create_example_matrix()
  for (model in models) {
    fit <- run_with_seed(model(x, starts = 3))
    expect_identical(fit$starts$start, 1:3)
    expect_true(all(fit$starts$sweeps > 0))
    expect_identical(fit$path$starts[1], 3L)
    expect_identical(fit$path$stage[nrow(fit$path)], "data")
    expect_identical(fit$status, "converged")
  }
})

test_that("starts that end on a compressed tensor keep the objective that they reached there", {
  withr::local_seed(1)
  x <- mask_cells(simulate_weighted_cp(c(3, 2, 1), c(40, 35, 30)), 0.2)
  settings <- check_cp_settings(x, c(get_default_arguments(cp_als), rank = 3))
  problem <- create_cp_problem(x, settings, new_control())
  solver <- get_named_solver("cp")
  reached <- list()
  solver$advance_states <- function(states, problem, control) {
    results <- advance_cp_states(states, problem, control)
    for (index in seq_along(states)) {
      objective <- utils::tail(results[[index]]$trace, 1) + (problem$objective_offset %||% 0)
      reached[[states[[index]]$start]] <<- objective
    }
    results
  }
  starts <- create_cp_starts(problem, settings, 1, new_control())
  search <- search_compressed_cp(solver, problem, starts, new_control())
  table <- finish_search(search, solver, problem, new_control())$starts
  is_compressed <- table$stage == "compressed"
  expect_gt(sum(is_compressed), 10)
  expect_identical(table$objective[is_compressed], unlist(reached)[which(is_compressed)])
})

test_that("PARAFAC2's starts run on the future plan, with the same answer", {
  skip_on_cran()
  skip_if_not_installed("future")
  x <- run_with_seed(lapply(simulate_parafac2(sd = 0.1)$x, mask_cells, 0.02))
  expected <- run_with_seed(parafac2_als(x, 3))
  previous <- future::plan(future::multisession, workers = 2)
  withr::defer(future::plan(previous))
  expect_identical(run_with_seed(parafac2_als(x, 3)), expected)
  # Only the workers lose the core's entry point.
  break_core <- function(item, control) {
    utils::assignInNamespace("core_fit_parafac2", function(...) stop("on a worker"), "rankfold")
  }
  run_tasks(1:2, break_core, control = new_control())
  expect_error(parafac2_als(x, 3), "on a worker")
})

test_that("derived seeds are distinct, and do not depend on their count", {
  seeds <- derive_seeds(1, 1000)
  expect_identical(derive_seeds(1, 3), seeds[1:3])
  expect_identical(anyDuplicated(c(seeds, derive_seeds(2, 1000))), 0L)
})

test_that("a sweep that increases the objective is never the one that converged", {
  # On exact data, RPMTF's approximate weights make its bounds waver.
  traces <- list()
  for (seed in 1:8) {
    x <- run_with_seed(mask_cells(draw_low_rank(c(15, 150), 2), 0.3), seed)
    for (fit in list(rpmtf(x), rpmtf(x, lambda = 1, method = "vb"))) {
      traces <- c(traces, list(fit$trace))
      expect_identical(fit$converged, fit$status == "converged")
      if (fit$converged) expect_non_increasing(utils::tail(fit$trace, 2))
    }
  }
  expect_gt(max(unlist(lapply(traces, diff))), 1e-3)
  fit[c("converged", "status")] <- list(FALSE, "increased")
  expect_output(print(fit), "the objective increased")
})
