# One new record under a fit's mixture, with each cell's prediction solved from the other cells.
predict_naive_record <- function(mixture, values) {
  seen <- !is.na(values)
  x <- ((values - mixture$centres) / mixture$scales)[seen]
  last <- ncol(mixture$variables$means)
  loadings <- mixture$variables$means[seen, -last]
  centred <- x - mixture$variables$means[seen, last]
  prior <- solve(mixture$records$prior_covariance[-last, -last])
  prior_right_side <- prior %*% mixture$records$prior_mean[-last]
  compute_posterior <- function(weights) {
    covariance <- solve(prior + crossprod(loadings, weights * loadings))
    list(
      mean = covariance %*% (prior_right_side + crossprod(loadings, weights * centred)),
      var = covariance
    )
  }
  closeness <- 1 / (1 + (x / mixture$outlier_scale)^2)
  outlying <- mixture$outlier_odds * mixture$variables$odds[seen] *
    closeness * (1.9 - 1.8 * closeness) / (pi * mixture$outlier_scale)
  outlier_rate <- mixture$outlier_odds / (1 + mixture$outlier_odds)
  pseudo_count <- max(20, 0.4 / outlier_rate)
  weights <- +(abs(x) < 5)
  odds <- 1
  for (step in 1:30) {
    scores <- c(compute_posterior(weights * mixture$precisions[seen])$mean, 1)
    precisions <- mixture$precisions[seen] /
      c(1 + scores %*% mixture$variables$posterior_covariance %*% scores)
    others <- lapply(
      seq_along(x), function(cell) compute_posterior(replace(weights * precisions, cell, 0))
    )
    predicted <- mapply(function(other, cell) loadings[cell, ] %*% other$mean, others, seq_along(x))
    variances <- 1 / precisions +
      mapply(function(other, j) loadings[j, ] %*% other$var %*% loadings[j, ], others, seq_along(x))
    t <- (centred - predicted) / sqrt(variances)
    probabilities <- 1 / (1 + stats::dt(t, 15) / sqrt(variances) / (odds * outlying))
    weights <- (1 - probabilities) * 16 / (16 + (t^2 - 1) / (precisions * variances))
    odds <- (sum(probabilities) + pseudo_count * outlier_rate) /
      (sum(1 - probabilities) + pseudo_count * (1 - outlier_rate)) / mixture$outlier_odds
  }
  scores <- c(compute_posterior(weights * precisions)$mean, 1)
  list(
    fitted = c(mixture$variables$means %*% scores) * mixture$scales + mixture$centres,
    flags = replace(rep(NA, length(values)), seen, probabilities > 2 / 3),
    misfit = 5 * sum(log1p(t^2 / 4))
  )
}

test_that("new records are fitted and classified as the naive formulas say, on every path", {
  withr::local_seed(1)
  x <- simulate_table(draw_noise(c(411, 2)), 9, 0.3) + rep(10 * 1:9, each = 411)
  x[sample(length(x), 100)] <- 200
  fit <- rpmtf(x[1:400, ])
  new <- replace(x[401:411, ], c(5, 30, 31), c(500, NA, NA))
  plain <- apply(new, 1, predict_naive_record, mixture = fit$mixture)
  whole <- stats::complete.cases(new)
  for_each_kernel_path(function() {
    expect_lt(max(abs(predict(fit, new) - t(sapply(plain, `[[`, "fitted")))), 2e-3)
    expect_identical(rpmtf_outliers(fit, newdata = new), t(sapply(plain, `[[`, "flags")))
    expect_equal(
      rpmtf_diagnostics(fit, new)$residual[whole], sapply(plain, `[[`, "misfit")[whole],
      tolerance = 2e-3
    )
  })
})

test_that("training records are predicted and flagged as they were fitted", {
  for (x in list(iris[1:4], state.x77, USJudgeRatings)) {
    fit <- rpmtf(x)
    expect_lt(max(abs(predict(fit, x) - fitted(fit)) / apply(x, 2, stats::sd)[col(x)]), 0.1)
    expect_identical(rpmtf_outliers(fit, newdata = x), rpmtf_outliers(fit))
  }
})

test_that("new rows and new columns are told apart, matched by label, and NA if empty", {
  data <- run_with_seed(simulate_outliers(c(65, 50)))
  labels <- list(paste0("r", 1:65), paste0("c", 1:50))
  x <- structure(data$x, dimnames = labels)
  truth <- structure(data$truth, dimnames = labels)
  for (records in c("rows", "columns")) {
    for (lambda in list(NULL, 10)) {
      fit <- rpmtf(x[1:60, 1:45], records = records, lambda = lambda)
      columns <- predict(fit, cbind(x[60:1, 46:50], empty = NA))
      expect_equal(columns[, 1:5], truth[60:1, 46:50], tolerance = 1e-4)
      expect_true(all(is.na(columns[, 6])))
      expect_equal(predict(fit, x[61:65, 45:1]), truth[61:65, 45:1], tolerance = 1e-4)
      expect_equal(predict(fit, x[61, 45:1]), truth[61, 45:1], tolerance = 1e-4)
      expect_equal(predict(fit, x[1:60, 50]), truth[1:60, 50], tolerance = 1e-4)
      flags <- rpmtf_outliers(fit, newdata = x[61:65, 45:1])
      expect_identical(unname(flags), data$outliers[61:65, 45:1])
      expect_identical(rpmtf_outliers(fit, 1e-3, x[61:65, 45:1]), flags)
      expect_rankfold_error(predict(fit, c(new = 1)), "label", "\"new\"")
    }
  }
})

test_that("where both modes fit `newdata`, it holds records", {
  data <- run_with_seed(simulate_outliers(c(80, 40)))
  fit <- rpmtf(as.data.frame(data$x[1:40, ]), keep_data = FALSE)
  expect_equal(unname(predict(fit, data$x[41:80, ])), data$truth[41:80, ], tolerance = 1e-4)
})
