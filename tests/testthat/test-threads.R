test_that("the number of threads never changes the answer", {
  expect_identical(fit_large_models(1), fit_large_models(2))
})

test_that("a time limit stops a long fit promptly, and the next fit works", {
  skip_on_cran()
  x <- run_with_seed(draw_noise(c(300, 200)))
  for (model in models) {
    took <- system.time(expect_error(
      {
        setTimeLimit(elapsed = 0.2, transient = TRUE)
        model(
          x,
          max_iter = 1e9,
          tol = 0,
          starts = 2,
          init = if (identical(model, models$cp)) "random" else "auto"
        )
      },
      "time limit"
    ))
    setTimeLimit()
    expect_lt(took[["elapsed"]], 3)
  }
  expect_true(cp_als(iris3, 1)$converged)
})

test_that("the number of threads holds for every call to the core, and no longer", {
  skip_on_cran()
  x <- abs(create_example_matrix())
  seen <- integer()
  record_threads <- function(control) seen <<- union(seen, control$threads)
  package <- asNamespace("rankfold")
  cores <- ls(package, pattern = "^core_")
  cores <- Filter(function(name) "control" %in% names(formals(name)), cores)
  suppressMessages(trace(cores, bquote(.(record_threads)(control)), print = FALSE, where = package))
  withr::defer(suppressMessages(untrace(cores, where = package)))
  for (model in models) {
    fit <- model(x, threads = 1)
    predict(fit, x, threads = 1)
    predict(fit, threads = 1)
  }
  cp_select(x, 1, threads = 1)
  expect_identical(seen, 1L)
  expect_null(getOption("rankfold.threads"))
})
