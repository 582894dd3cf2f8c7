test_that("a saved fit predicts the same in a new R, without library()", {
  skip_on_cran()
  x <- run_with_seed(draw_low_rank(c(30, 20), 2) + draw_noise(c(30, 20), 0.1))
  fits <- lapply(models, function(model) model(x))
  predictions <- callr::r(
    function(fits, x) {
      rankfold::tensor_outer(1, 1)
      lapply(fits, stats::predict, x)
    },
    list(fits, x)
  )
  expect_identical(predictions, lapply(fits, predict, x))
})

test_that("a seed gives the same answer on a cluster", {
  skip_on_cran()
  skip_if_not_installed("future")
  run_workload <- function() {
    withr::local_seed(2)
    list(
      fit_large_models(2),
      cp_select(iris3, 1:3),
      cp_split_half(cp_als(iris3, 2)),
      cp_bootstrap(cp_als(iris3, 2), times = 9),
      gmmm(simulate_blocks(rows = 30, widths = rep(6, 3)), 3, lambda = "cv")
    )
  }
  expected <- run_workload()
  previous <- future::plan(future::multisession, workers = 2)
  withr::defer(future::plan(previous))
  expect_identical(run_workload(), expected)
  workers <- run_tasks(
    1:2,
    function(item, control) c(Sys.getpid(), control$threads),
    control = list(threads = 64)
  )
  expect_length(setdiff(vapply(workers, `[`, 1, 1), Sys.getpid()), 2)
  expect_lte(workers[[1]][2] + workers[[2]][2], max(2, parallelly::availableCores()))
})

test_that("long work shows one bar with the objective, and none in R Markdown", {
  withr::local_options(cli.progress_show_after = 0, cli.dynamic = FALSE, knitr.in.progress = TRUE)
  expect_null(new_control(1, NULL)$report)
  run_workload <- function() new_control(1, TRUE)$report(3, 0.125)
  expect_match(paste(capture_messages(run_workload()), collapse = ""), "objective 0.125")
})

test_that("a stopped job cancels its futures", {
  skip_on_cran()
  skip_if_not_installed("future", "1.49.0")
  previous <- future::plan(future::multisession, workers = 2)
  withr::defer(future::plan(previous))
  run_job <- function(item, control) if (item == 1) stop("failed") else Sys.sleep(600)
  expect_error(run_tasks(1:2, run_job, control = new_control()), "failed")
  # future warns of the cancelled one when it reuses its worker.
  later <- suppressWarnings(run_tasks(1:2, function(item, control) item, control = new_control()))
  expect_identical(later, list(1L, 2L))
})

test_that("when R runs out of memory inside the core, later fits are unharmed", {
  skip_on_cran()
  outcome <- callr::r(function() {
    mem.maxVSize(300)
    catch_message <- function(code) tryCatch(code, error = conditionMessage)
    messages <- c(
      catch_message(rankfold::cp_als(structure(1:2e8, dim = c(2e4, 1e4)), 1)),
      catch_message(rankfold::tensor_outer(1:2e4, 1:1e4)),
      catch_message(rankfold:::core_draw_uniform(2e4, 2500, 1))
    )
    list(messages, rankfold::rpmtf(matrix(stats::rnorm(4e4), 200), 1)$rank)
  })
  expect_match(outcome[[1]], "memory")
  expect_identical(outcome[[2]], 1L)
})
