# What must hold for every model.

for (name in names(models)) {
  fit_model <- function(...) run_with_seed(models[[name]](...))
  x <- create_example_matrix()
  fit <- fit_model(x)

  test_that(paste(name, "rejects bad data and arguments"), {
    expect_rankfold_error(fit_model(replace(x, c(43, 50), Inf)), "data", "Inf at [3, 2]")
    expect_rankfold_error(fit_model(x * NA), "data", "no observed cell")
    expect_rankfold_error(fit_model(data.frame(x, age = c("n/a", 2:nrow(x)))), "data", "\"age\"")
    expect_rankfold_error(fit_model(x[0, ]), "data", "no cells")
    expect_rankfold_error(fit_model(x, max_itr = 3), "argument", "Did you mean `max_iter`?")
    expect_rankfold_error(residuals(fit_model(x, keep_data = FALSE)), "fit", "keep_data = TRUE")
    expect_rankfold_error(fitted(replace(fit, "format", fit_format + 1L)), "fit", "newer rankfold")
  })

  test_that(paste(name, "leaves its inputs alone, and runs exactly `max_iter` sweeps at tol = 0"), {
    before <- serialize(list(x, fit), NULL)
    expect_length(fit_model(x, init = fit, max_iter = 7, tol = 0)$trace, 7)
    expect_identical(serialize(list(x, fit), NULL), before)
  })

  test_that(paste(name, "answers the common methods"), {
    expect_output(print(summary(fit)), "Converged.*C2")
    expect_output(print(fit_model(x, max_iter = 1, tol = 0)), "Raise `max_iter`")
    expect_identical(update(fit, rank = 1)$rank, if (name == "tucker") c(1L, 1L) else 1L)
    expect_identical(predict(fit), fitted(fit))
    # PARAFAC2 also has a level for its one slice.
    expect_identical(nrow(tidy(fit)), 2L * (40L + 24L + (name == "parafac2")))
    expect_equal(as.list(glance(fit)[c("rank", "nobs")]), list(rank = 2, nobs = 960))
    expect_equal(augment(fit)$.resid, as.vector(x - get_fitted_array(fit)))
    expect_equal(augment(fit)$.resid, as.vector(unlist(residuals(fit), use.names = FALSE)))
  })
}

test_that("errors carry the user's call", {
  expect_identical(conditionCall(expect_error(cp_als(iris3, 0))), quote(cp_als(iris3, 0)))
  expect_identical(
    conditionCall(expect_error(gmmm(list(gmmm_block(letters))))),
    quote(gmmm_block(letters))
  )
})

test_that("fits saved in any format still open and predict the same", {
  names <- c(seq_len(fit_format), "1-gmmm", "4-streams")
  files <- test_path("fixtures", paste0("format-", names, ".rds"))
  for (saved in unlist(lapply(files, readRDS), recursive = FALSE)) {
    expect_equal(fitted(saved$fit), saved$fitted)
    arguments <- saved[setdiff(names(saved), c("fit", "fitted", "predicted"))]
    predicted <- do.call(predict, c(list(saved$fit), arguments))
    expect_equal(predicted, saved$predicted, tolerance = 1e-5)
    expect_output(print(summary(saved$fit)), "Converged")
    expect_true(update(saved$fit, init = saved$fit)$converged)
  }
})

test_that("nobs(), weights() and augment(data = ) do what they do for other models", {
  x <- create_example_matrix()
  dimnames(x) <- list(plot = paste0("p", 1:40), year = 2001:2024)
  long <- run_with_seed(as.data.frame(as.table(x))[sample(960, 30), ])
  cells <- as.matrix(long[1:2])
  x[cells[1, , drop = FALSE]] <- NA
  long$slices <- 1L
  for (name in names(models)) {
    model <- models[[name]]
    fit <- run_with_seed(model(x))
    expect_equal(nobs(fit), 959)
    expect_null(weights(fit))
    table <- augment(fit, long)
    expect_identical(table[names(long)], long)
    expect_equal(table$.fitted, get_fitted_array(fit)[cells])
    expect_equal(table$.resid, x[cells] - table$.fitted)
    bare <- run_with_seed(model(x, keep_data = FALSE))
    reversed <- if (name == "parafac2") list(x[40:1, ]) else x[40:1, ]
    expect_identical(augment(bare, data = reversed), augment(fit))
  }
  expect_identical(weights(cp_als(x, 1, weights = x^2)), x^2)
  scaled <- cp_als(tensor_scale(iris3, center = 1, scale = 2), 2)
  expect_equal(augment(scaled, iris3), augment(scaled))
})

test_that("streams that were saved in format 4 go on as they would have", {
  for (saved in readRDS(test_path("fixtures", "format-4-streams.rds"))) {
    if (!is.null(saved$fit$stream)) {
      expect_equal(
        fitted(update(saved$fit, newdata = saved$newdata)),
        saved$predicted,
        tolerance = 0.05
      )
    }
  }
})
