test_that("lognormal columns are fitted on the log scale, and the others are not", {
  withr::local_seed(1)
  x <- simulate_lognormal_table()
  x[10:12] <- log(x[10:12])
  x[5, 2] <- x[5, 2] / 1000
  fit <- rpmtf(x)
  expect_identical(fit$transform, stats::setNames(rep(c("log", "identity"), c(9, 3)), names(x)))
  expect_true(rpmtf_outliers(fit)[5, 2])
  expect_lt(mean(rpmtf_outliers(fit)), 0.002)
  expect_output(print(fit), "log scale: V1, V2, V3, V4, V5 and 4 more")
  for (linear in list(update(fit, transform = "none"), update(fit, lambda = 1))) {
    expect_identical(unique(linear$transform), "identity")
  }
  expect_identical(unique(rpmtf(array(t(x[1:9]), c(3, 3, 300)))$transform), "identity")
  expect_rankfold_error(rpmtf(x, transform = "log"), "argument", "`transform`")
})

test_that("a positive linear mixture of skewed sources stays linear", {
  withr::local_seed(1)
  spectra <- t(outer(1:60, c(15, 30, 45), stats::dnorm, sd = 12)) + 0.01
  x <- exp(draw_noise(c(100, 3), 0.7)) %*% spectra + draw_noise(c(100, 60), 5e-4)
  expect_identical(unique(rpmtf(x, records = "rows")$transform), "identity")
})

test_that("every method is in the data's units, in either orientation", {
  x <- run_with_seed(mask_cells(as.matrix(simulate_lognormal_table(100)), 0.05))
  fit <- rpmtf(x, records = "rows", method = "vb")
  logs <- rpmtf(log(x), records = "rows", transform = "none", method = "vb")
  expect_equal(fit$u %*% fit$s %*% t(fit$v), fitted(logs))
  expect_equal(rpmtf_diagnostics(fit, x[1:5, ]), rpmtf_diagnostics(logs, log(x[1:5, ])))
  expect_equal(fit$sd / fitted(fit), sqrt(expm1(logs$sd^2)))
  expect_equal(fitted(fit) + residuals(fit), x)
  expect_equal(glance(fit)$mean_residual, mean(abs(residuals(fit)), na.rm = TRUE))
  expect_equal(augment(fit)$.fitted, fitted(fit)[!is.na(x)])
  expect_equal(predict(fit, x) / exp(predict(logs, log(x))), fitted(fit) / exp(fitted(logs)))
  transposed <- rpmtf(t(x), records = "columns")
  expect_equal(fitted(transposed), t(fitted(fit)))
  expect_equal(predict(transposed, t(x[1:3, ])), t(predict(fit, x[1:3, ])))
  for (model in list(fit, transposed)) {
    expect_equal(predict(model, at = arrayInd(seq_along(x), model$dim)), c(fitted(model)))
  }
  columns <- predict(fit, cbind(a = x[, 1], b = log(x[, 2]) - 2))
  expected <- predict(logs, cbind(a = log(x[, 1]), b = log(x[, 2]) - 2))
  expect_equal(columns[, "b"], expected[, "b"], tolerance = 1e-3)
  expect_lt(max(abs(log(columns[, "a"]) - expected[, "a"] - 0.6^2 / 2)), 0.1)
})

test_that("a fitted or imputed value is the lognormal mean", {
  withr::local_seed(1)
  scores <- stats::rnorm(2000)
  x <- as.data.frame(exp(scores + draw_noise(c(2000, 4), 0.7)))
  fit <- rpmtf(x)
  expect_equal(mean(as.matrix(x) / fitted(fit)), exp(-0.11), tolerance = 0.05)
  # Given one column, another has a log mean of `slope` times its log, and this variance.
  slope <- 1 / 1.49
  imputed <- predict(fit, data.frame(V1 = exp(-1:1), V2 = NA, V3 = NA, V4 = NA))
  expected <- exp(slope * -1:1 + (1.49 - slope) / 2)
  expect_equal(unname(rowMeans(imputed[, -1])) / expected, rep(1, 3), tolerance = 0.05)
})

test_that("a non-positive value in a log variable is an outlier", {
  x <- run_with_seed(simulate_lognormal_table())
  x[3, 1] <- 0
  x[4, 2] <- -x[4, 2]
  fit <- rpmtf(x[1:200, ])
  expect_identical(unique(fit$transform), "log")
  expect_true(all(rpmtf_outliers(fit)[cbind(3:4, 1:2)]))
  new <- x[201:204, ]
  new[1, 5] <- -1
  new[2, ] <- 0
  expect_identical(rpmtf_outliers(fit, newdata = new), as.matrix(new) <= 0)
  expect_identical(rpmtf_diagnostics(fit, new)$outlying, c(TRUE, TRUE, FALSE, FALSE))
  expect_true(all(predict(fit, new) > 0))
  expect_identical(rpmtf_outliers(update(fit, newdata = new)), as.matrix(new) <= 0)
})

test_that("frequent zeros, and zeros among counts, are no outliers", {
  x <- run_with_seed(simulate_lognormal_table())
  x[1:60, 1] <- 0
  x[[2]] <- floor(x[[2]] / min(x[[2]]) - 0.1)
  fit <- rpmtf(x)
  expect_identical(unname(fit$transform[1:3]), c("identity", "identity", "log"))
})

test_that("a stream keeps its transform through refits, in memory and on disk", {
  x <- run_with_seed(as.matrix(simulate_lognormal_table(700)))
  fit <- rpmtf(x[1:100, ])
  for (first in seq(101, 601, 100)) {
    fit <- update(fit, newdata = x[first + 0:99, ])
  }
  expect_gt(fit$stream$refits, 0)
  chunked <- rpmtf(chunked_tensor(save_chunks(t(x), 2)))
  for (model in list(fit, chunked)) {
    expect_identical(unique(model$transform), "log")
    expect_lt(mean(rpmtf_outliers(model)), 0.005)
    expect_lt(stats::median(abs(residuals(model) / fitted(model))), 0.45)
  }
})

test_that("a fit of an earlier release is not transformed, and neither is its refit", {
  saved <- lapply(readRDS(test_path("fixtures", "format-4.rds")), `[[`, "fit")
  fit <- check_fit(Find(function(fit) !is.null(fit[["mixture"]]), saved), "fit")
  expect_identical(unname(fit$transform), rep("identity", length(fit$noise)))
  skewed <- run_with_seed(simulate_lognormal_table())
  expect_identical(unique(update(fit, x = skewed, records = "rows")$transform), "identity")
})
