# Inputs that trouble other packages, for every model. Those that only one model can meet are among
# that model's tests.

for (name in names(models)) {
  fit_model <- function(...) run_with_seed(models[[name]](...))
  x <- create_example_matrix()
  fit <- fit_model(x)

  test_that(paste(name, "fits exact data at too high a rank, even past its shortest mode"), {
    cases <- run_with_seed(list(
      list(array(1, 2:4), 2),
      list(array(1, 2:4), 5),
      list(draw_low_rank(c(30, 20), 2), 5),
      list(draw_low_rank(c(30, 20), 2), 20),
      list(draw_low_rank(c(30, 20), 2), 25),
      list(draw_low_rank(if (name == "parafac2") c(256, 64, 9) else c(256, 64, 3, 3), 1), 4)
    ))
    for (case in cases) {
      expect_lt(
        compute_relative_error(get_fitted_array(fit_model(case[[1]], case[[2]])), case[[1]]), 1e-4
      )
    }
  })

  test_that(paste(name, "fits zeros with weights of 0"), {
    for (rank in 1:3) {
      zeros <- fit_model(array(0, 3:5), rank)
      expect_true(has_no_nan(zeros))
      magnitudes <- unlist(zeros[intersect(c("weights", "s", "core", "error"), names(zeros))])
      expect_identical(max(abs(c(magnitudes, get_fitted_array(zeros)))), 0)
    }
  })

  test_that(paste(name, "keeps its shapes at rank 1, and for a single row or column"), {
    for (plain in list(matrix(1, 2, 3), matrix(1, 30, 20), matrix(3, 1, 1))) {
      expect_equal(get_fitted_array(fit_model(plain)), plain, tolerance = 1e-6, ignore_attr = TRUE)
    }
    for (data in list(x, x[1, , drop = FALSE], x[, 1, drop = FALSE], array(x, c(40, 1, 24)))) {
      single <- fit_model(data, 1)
      expect_true(all(vapply(single[["factors"]] %||% coef(single), is.matrix, NA)))
      expect_identical(dim(get_fitted_array(single)), dim(data))
      expect_true(all(is.finite(get_fitted_array(single))))
    }
  })

  test_that(paste(name, "follows the scale of the data"), {
    for (scale in c(1e-150, 1e-8, 1e8, 1e150)) {
      expect_equal(
        get_fitted_array(fit_model(x * scale)) / scale, get_fitted_array(fit), tolerance = 1e-6
      )
    }
  })

  test_that(paste(name, "predicts a constant column as it is"), {
    # CP has no offsets, so the constant must be one of the data's directions.
    data <- run_with_seed(
      cbind(1, draw_noise(c(40, 1))) %*% cbind(draw_noise(c(2, 23)), c(7, 0), 0)
    )
    expect_equal(
      unname(get_fitted_array(fit_model(data))[, 24:25]), data[, 24:25], tolerance = 1e-5
    )
  })

  # These two have no penalty that shrinks the components.
  if (!name %in% c("parafac2", "tucker")) {
    test_that(paste(name, "with a huge penalty is an empty model that still works"), {
      empty <- if (name == "cp") fit_model(x, ridge = 1e9) else fit_model(x, lambda = 1e9)
      expect_lt(max(abs(c(0, empty[["weights"]], empty[["s"]]))), 1e-6)
      expect_output(print(summary(empty)), "Converged")
      expect_s3_class(ggplot2::ggplot_build(autoplot(empty))$plot, "ggplot")
      expect_true(all(is.finite(unlist(predict(empty, x)))))
    })
  }

  test_that(paste(name, "recovers 10% to 90% of hidden cells, and its objective never rises"), {
    truth <- run_with_seed(draw_low_rank(c(300, 250), 2))
    for (fraction in c(0.1, 0.5, 0.9)) {
      incomplete <- fit_model(
        run_with_seed(mask_cells(truth + draw_noise(dim(truth), 0.01), fraction), 2)
      )
      expect_lt(compute_relative_error(get_fitted_array(incomplete), truth), 0.02)
      expect_non_increasing(incomplete$trace, get_loss_resolution(name))
    }
  })

  test_that(paste(name, "does not blow up inside a band or a staircase of NA"), {
    create_peaks <- function(size) {
      sapply(c(0.35, 0.65) * size, function(centre) stats::dnorm(seq_len(size), centre, size / 6))
    }
    truth <- tensor_kruskal(list(create_peaks(80), create_peaks(50)))
    truth <- truth / max(truth)
    slant <- row(truth) / 80 - col(truth) / 50
    for (hidden in list(abs(slant) < 0.06, slant > 0.3)) {
      values <- get_fitted_array(
        fit_model(replace(truth + run_with_seed(draw_noise(dim(truth), 0.003)), hidden, NA))
      )
      expect_lt(compute_relative_error(values[!hidden], truth[!hidden]), 0.02)
      expect_lt(max(abs(values[hidden])), 1.5)
    }
  })

  test_that(paste(name, "gives NA for a row, a column or a slice that has no data"), {
    incomplete <- x
    incomplete[3, ] <- incomplete[, 5] <- incomplete[7, 7] <- NA
    fit <- fit_model(incomplete)
    expect_identical(unname(is.na(get_fitted_array(fit))), row(x) == 3 | col(x) == 5)
    unobserved <- unique(tidy(fit)$index[is.na(tidy(fit)$value)])
    # PARAFAC2 lists its rows after its columns.
    expect_identical(unobserved, if (name == "parafac2") c(5L, 3L) else c(3L, 5L))
    cube <- run_with_seed(draw_low_rank(c(9, 8, 7), 1))
    hidden <- slice.index(cube, 3) == 4
    expect_identical(unname(is.na(get_fitted_array(fit_model(replace(cube, hidden, NA))))), hidden)
  })

  test_that(paste(name, "gives one answer however the data is held"), {
    expected <- unname(get_fitted_array(fit))
    forms <- list(
      array(as.integer(x), dim(x)),
      as.table(x),
      as.data.frame(x),
      tibble::as_tibble(as.data.frame(x))
    )
    if (requireNamespace("Matrix", quietly = TRUE)) {
      forms <- c(forms, Matrix::Matrix(x), Matrix::Matrix(x, sparse = TRUE))
    }
    for (form in forms) {
      expect_equal(unname(get_fitted_array(fit_model(form))), expected, tolerance = 1e-4)
    }
    expect_equal(get_fitted_array(fit_model(x > 0)), get_fitted_array(fit_model((x > 0) + 0)))
    expect_identical(
      dimnames(get_fitted_array(fit_model(stats::xtabs(Freq ~ Hair + Eye, HairEyeColor)))),
      dimnames(HairEyeColor)[1:2]
    )
  })

  test_that(paste(name, "resumes from a fit to the same data in another order"), {
    labelled <- structure(x, dimnames = list(paste0("r", 1:40), paste0("c", 1:24)))
    fit <- fit_model(labelled)
    resumed <- fit_model(labelled[40:1, 24:1], init = fit, max_iter = 2)
    expect_equal(get_fitted_array(resumed)[40:1, 24:1], get_fitted_array(fit), tolerance = 0.01)
  })

  test_that(paste(name, "runs in a forked process after a threaded fit"), {
    skip_on_os("windows")
    skip_on_cran()
    large <- run_with_seed(draw_low_rank(c(900, 600), 2) + draw_noise(c(900, 600)))
    expected <- coef(fit_model(large))
    forked <- parallel::mclapply(1:2, function(index) coef(fit_model(large)), mc.cores = 2)
    expect_equal(forked, list(expected, expected))
  })
}

# PARAFAC2 predicts only for new slices, so it has separate versions of these tests below.
for (name in setdiff(names(models), "parafac2")) {
  fit_model <- function(...) run_with_seed(models[[name]](...))
  x <- create_example_matrix()
  fit <- fit_model(x)
  # New columns of `x`, and what the fit makes of them.
  predict_columns <- function(fit, columns) {
    switch(
      name,
      cp = ,
      tucker = t(predict(fit, columns, mode = 2)),
      rpmtf = predict(fit, columns),
      gmmm = t(predict(fit, columns, mode = 2)$scores)
    )
  }

  test_that(paste(name, "gives NA for a new column without data, and leaves the others alone"), {
    predicted <- predict_columns(fit, cbind(x[, 1:2], NA))
    expect_true(all(is.na(predicted[, 3])))
    expect_equal(predicted[, 1:2], predict_columns(fit, x[, 1:2]), tolerance = 1e-3)
  })

  test_that(paste(name, "matches new data by label, and shows labels as they are"), {
    odd <- c("%s", "{x}", "`a`", "\u4e2d\u6587")
    labelled <- structure(x, dimnames = list(c(odd, paste0("r", 5:40)), NULL))
    fit <- fit_model(labelled)
    expected <- predict_columns(fit, labelled)
    reversed <- predict_columns(fit, labelled[40:1, ])
    expect_equal(if (name == "rpmtf") reversed[40:1, ] else reversed, expected)
    expect_identical(tidy(fit)$label[1:4], odd)
    expect_true(all(odd %in% unlist(augment(fit)[1:4, 1:2])))
    expect_identical(autoplot(fit, "scores", mode = 1)$data$label[1:4], odd)
    for (label in paste0(odd, "?")) {
      expect_rankfold_error(predict_columns(fit, matrix(1, dimnames = list(label))), "label", label)
    }
    expect_rankfold_error(fit_model(replace(labelled, 2, Inf)), "data", "\"{x}\"")
  })
}

test_that("parafac2 gives NA for a new slice without data, and leaves the others alone", {
  slices <- run_with_seed(simulate_parafac2(rank = 2, sd = 0.1)$x)
  fit <- run_with_seed(parafac2_als(slices, 2))
  predicted <- predict(fit, c(slices[1:2], list(slices[[3]] * NA)))
  expect_true(all(is.na(predicted[3, ])))
  expect_equal(predicted[1:2, ], predict(fit, slices[1:2])[1:2, ], tolerance = 1e-3)
})

test_that("parafac2 matches new data by label, and shows labels as they are", {
  odd <- c("%s", "{x}", "`a`", "\u4e2d\u6587")
  slices <- lapply(
    run_with_seed(simulate_parafac2(rank = 2, sd = 0.1)$x), `colnames<-`, c(odd, paste0("c", 5:10))
  )
  fit <- run_with_seed(parafac2_als(slices, 2))
  expect_equal(predict(fit, slices[[1]][, 10:1]), predict(fit, slices[[1]]))
  expect_identical(tidy(fit)$label[1:4], odd)
  expect_true(all(odd %in% augment(fit)$columns))
  expect_identical(autoplot(fit, "scores", mode = "columns")$data$label[1:4], odd)
  for (label in paste0(odd, "?")) {
    expect_rankfold_error(predict(fit, matrix(1, dimnames = list(NULL, label))), "label", label)
  }
  slices[[1]][1, 2] <- Inf
  expect_rankfold_error(parafac2_als(slices, 2), "data", "\"{x}\"")
})

test_that("pure noise has no components", {
  for (seed in 1:5) {
    x <- run_with_seed(draw_noise(c(100, 60)), seed)
    expect_identical(c(rpmtf(x)$rank, gmmm(list(x[, 1:30], x[, 31:60]))$rank), c(0L, 0L))
  }
})

test_that("a block's units do not change the components", {
  blocks <- run_with_seed(simulate_blocks())
  fit <- run_with_seed(gmmm(blocks))
  rescaled <- run_with_seed(gmmm(replace(blocks, "a", list(1e6 * blocks$a))))
  expect_equal(rescaled$factors, fit$factors, tolerance = 1e-6)
  expect_equal(rescaled$weights, fit$weights * c(1e6, 1, 1), tolerance = 1e-6)
})

test_that("more than 2^31 cells are indexed correctly", {
  skip_if_not(nzchar(Sys.getenv("RANKFOLD_LARGE_TESTS")), "needs 10 GB: set RANKFOLD_LARGE_TESTS")
  x <- array(0L, c(1300, 1300, 1300))
  x[1299, 7, 1298] <- 5L
  fit <- cp_als(x, 1)
  expect_equal(vapply(fit$factors, which.max, 1L), c(1299, 7, 1298))
  expect_equal(fit$weights, 5)
  expect_rankfold_error(rpmtf(x), "limit", "past the limit of 2e+09")
  expect_rankfold_error(gmmm(x), "limit", "past the limit of 2e+09")
})

test_that("a sparse tensor of more than 2^31 cells is indexed correctly", {
  truth <- run_with_seed(draw_factors(c(12, 10, 8), 1))
  cells <- as_long(tensor_kruskal(truth))
  cells[1:3] <- lapply(cells[1:3], function(index) factor(5000 - index, 1:5000))
  x <- sparse_tensor(cells, "value", "missing")
  # RPMTF and PARAFAC2 need a dense array, which test-limits.R shows to be an error.
  for (name in c("cp", "tucker", "gmmm")) {
    expect_equal(
      predict(run_with_seed(models[[name]](x, 1)), at = cells[1:3]), cells$value, tolerance = 0.01
    )
  }
})
