test_that("noise is not flagged, and gross outliers are", {
  for (sd in c(0, 0.1)) {
    data <- run_with_seed(simulate_outliers(c(200, 150), sd = sd))
    flags <- rpmtf_outliers(rpmtf(data$x))
    expect_gt(compute_f1(flags, data$outliers), 0.97)
    expect_lt(
      mean(rpmtf_outliers(rpmtf(run_with_seed(simulate_outliers(fraction = 0, sd = sd))$x))), 0.01
    )
  }
})

test_that("a threshold is in the data's units, and missing cells stay missing", {
  fit <- rpmtf(run_with_seed(mask_cells(simulate_outliers()$x, 0.1)))
  expect_identical(rpmtf_outliers(fit, 2), abs(residuals(fit)) > 2)
  expect_identical(is.na(rpmtf_outliers(fit)), is.na(fit$data))
})

test_that("neighbouring pixels share their class, and isolated spikes keep theirs", {
  withr::local_seed(1)
  size <- c(40, 50, 60)
  background <- draw_noise(size) + c(draw_noise(size[1:2], 20))
  indices <- lapply(1:3, slice.index, x = background)
  is_moving <- abs(indices[[1]] - 20) < 6 & abs(indices[[2]] - 0.8 * indices[[3]]) < 4
  fit <- rpmtf(background + 7 * is_moving)
  expect_gt(compute_f1(rpmtf_outliers(fit), is_moving), 0.995)
  expect_lt(compute_f1(rpmtf_outliers(fit, spatial = FALSE), is_moving), 0.985)
  new <- replace(background + 7 * is_moving, 1, NA)[, , 1:30]
  flags <- rpmtf_outliers(fit, newdata = new)
  expect_identical(which(is.na(flags)), 1L)
  expect_gt(compute_f1(flags[, , -1], is_moving[, , 2:30]), 0.995)
  is_spike <- stats::runif(prod(size)) < 0.002
  flags <- rpmtf_outliers(rpmtf(background + 30 * is_moving + 10 * is_spike))
  expect_gt(mean(flags[is_spike]), 0.98)
  expect_rankfold_error(rpmtf_outliers(fit, 1, spatial = TRUE), "argument", "`threshold`")
  expect_rankfold_error(rpmtf_outliers(rpmtf(volcano), spatial = TRUE), "argument", "matrix")
})

test_that("a colour frame has one mask, which a single channel can set", {
  withr::local_seed(1)
  video <- draw_noise(c(12, 14, 3, 30)) + c(draw_noise(c(12, 14, 3), 20))
  video[3:6, 4:8, 2, 9] <- video[3:6, 4:8, 2, 9] + 15
  flags <- rpmtf_outliers(rpmtf(video))
  expect_identical(flags[, , 1, ], flags[, , 2, ])
  expect_true(all(flags[3:6, 4:8, , 9]))
  expect_lt(sum(flags[, , 1, ]), 25)
})
