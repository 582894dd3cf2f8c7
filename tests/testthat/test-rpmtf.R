test_that("the default call recovers the low-rank part and its rank", {
  withr::local_seed(1)
  cases <- list(
    list(fraction = 0.1),
    list(fraction = 0.4),
    list(size = 1e4),
    list(draw = stats::runif),
    list(rank = 1),
    list(dim = c(1500, 100), fraction = 0.2),
    list(dim = c(100, 100), rank = 15, fraction = 0.2),
    list(dim = c(60, 5000)),
    list(dim = c(400, 400), rank = 40, fraction = 0.2)
  )
  for (case in cases) {
    case <- utils::modifyList(list(dim = c(200, 200), rank = 5), case)
    data <- do.call(simulate_outliers, case)
    fit <- rpmtf(data$x)
    expect_equal(fit$rank, case$rank)
    expect_lt(
      compute_relative_error(fitted(fit), data$truth),
      if (identical(case$fraction, 0.4)) 9e-6 else 3e-7
    )
  }
  data <- simulate_outliers(c(200, 200), 5, sd = 0.1)
  expect_lt(compute_relative_error(fitted(rpmtf(data$x)), data$truth), 0.031)
  data <- simulate_outliers(c(200, 200), 5)
  expect_lt(compute_relative_error(fitted(rpmtf(mask_cells(data$x, 0.5))), data$truth), 7e-6)
})

test_that("a long, narrow table gets its rank, and is not taken for a video", {
  for (seed in 1:3) {
    for (case in list(list(c(20000, 20), 3), list(c(20, 20000), 3), list(c(5000, 40), 10))) {
      data <- run_with_seed(simulate_outliers(case[[1]], case[[2]], sd = 0.1), seed)
      fit <- rpmtf(data$x)
      expect_equal(fit$rank, case[[2]])
      expect_lt(compute_relative_error(fitted(fit), data$truth), 0.1)
    }
  }
})

test_that("many weak components are all found", {
  data <- run_with_seed(simulate_outliers(c(250, 1000), 40, 0.2, sd = 0.02, draw = stats::runif))
  expect_identical(rpmtf(data$x)$rank, 40L)
})

test_that("rows and columns of very different sizes are all recovered", {
  data <- run_with_seed(simulate_outliers(c(250, 2000), 5, 0.2, sd = 0.02, draw = stats::rlnorm))
  expect_lt(compute_relative_error(fitted(rpmtf(data$x)), data$truth), 0.01)
  for (seed in 1:3) {
    data <- run_with_seed(simulate_outliers(c(200, 1000), 20, 0.2, draw = stats::rlnorm), seed)
    expect_lt(compute_relative_error(fitted(rpmtf(data$x)), data$truth), 5e-4)
  }
})

test_that("columns in far larger units than the rest do not keep their outliers", {
  for (seed in 1:3) {
    data <- run_with_seed(simulate_outliers(c(400, 30), 3, 0.05, sd = 0.05), seed)
    units <- rep(10^seq(-2, 3, length.out = 30), each = 400)
    fit <- rpmtf(data$x * units)
    expect_lt(compute_relative_error(fitted(fit) / units, data$truth), 0.15)
  }
})

test_that("variational intervals cover the truth", {
  for (fraction in c(0, 0.2)) {
    data <- run_with_seed(simulate_outliers(c(150, 100), 4, fraction, sd = 0.2))
    fit <- rpmtf(data$x, method = "vb")
    covered <- mean(abs(fitted(fit) - data$truth) < 1.96 * fit$sd)
    expect_gt(covered, 0.9)
    expect_lt(covered, 0.98)
  }
})

test_that("variational Bayes converges on data far from zero", {
  x <- run_with_seed(draw_low_rank(c(60, 40), 2)) + 1000
  fit <- rpmtf(x, method = "vb")
  expect_true(fit$converged)
  expect_lt(max(abs(fitted(fit) - x)), 0.01)
})

test_that("a moving object stays out of the background, in grey and in colour", {
  withr::local_seed(2)
  for (size in list(c(24, 30, 40), c(24, 30, 3, 40))) {
    scene <- simulate_video(size)
    video <- scene$video
    fit <- rpmtf(video)
    expect_lt(compute_relative_error(fitted(fit), scene$background), 0.01)
    expect_gt(mean(rpmtf_outliers(fit) == scene$moving), 0.999)
    expect_equal(fitted(update(fit, init = fit)), fitted(fit), tolerance = 1e-3)
    frame <- array(video, size[-length(size)])
    expect_equal(predict(fit, frame), array(fitted(fit), dim(frame)), tolerance = 1e-3)
    expect_equal(predict(fit, at = rbind(size, 1)), fitted(fit)[c(length(video), 1)])
  }
})

test_that("a dim, noisy video has one background", {
  background <- array(100 + run_with_seed(draw_noise(c(48, 64), 5)), c(48, 64, 80))
  moving <- abs(slice.index(background, 1) - 20) < 8 &
    abs(slice.index(background, 2) - 0.7 * slice.index(background, 3)) < 6
  fit <- rpmtf(replace(background, moving, 220) + run_with_seed(draw_noise(dim(background), 8), 2))
  expect_lt(compute_relative_error(fitted(fit), background), 0.02)
})

test_that("records are a data frame's rows, an array's frames, and a matrix's by its data", {
  x <- run_with_seed(
    simulate_table(draw_noise(c(30, 2)), 200, 0.1) + rep(stats::runif(200, 0, 100), each = 30)
  )
  expect_identical(rpmtf(x)$records, "rows")
  expect_identical(rpmtf(t(x))$records, "columns")
  expect_identical(rpmtf(as.data.frame(t(x)))$records, "rows")
  expect_identical(rpmtf(array(x, c(5, 6, 200)))$records, "columns")
  expect_identical(rpmtf(x, records = "columns")$records, "columns")
  expect_identical(rpmtf(as.matrix(USJudgeRatings))$records, "rows")
  expect_rankfold_error(rpmtf(x, records = "frames"), "argument", "\"columns\"")
})

test_that("a fit's settings reproduce it, and \"vb\" only adds `sd`", {
  video <- run_with_seed(simulate_video(c(24, 30, 40)))$video
  for (x in list(state.x77, swiss, volcano, video)) {
    fit <- rpmtf(x)
    again <- rpmtf(x, fit$rank, records = fit$records, lambda = fit$lambda, eps = fit$eps)
    expect_equal(fitted(again), fitted(fit))
    variational <- update(fit, method = "vb")
    expect_identical(coef(variational), coef(fit))
    expect_identical(dim(variational$sd), dim(x))
  }
})

test_that("a given rank counts the centres", {
  for (rank in 1:3) {
    fit <- rpmtf(volcano, rank)
    expect_identical(qr(fitted(fit))$rank, rank)
    best <- with(svd(volcano, rank, rank), u %*% (d[seq_len(rank)] * t(v)))
    expect_lt(
      compute_relative_error(fitted(fit), volcano), 2 * compute_relative_error(best, volcano)
    )
  }
})

test_that("a fit starts another on data in other units", {
  data <- run_with_seed(simulate_outliers())
  fit <- rpmtf(data$x)
  for (scale in c(0, 1e-200, 2, 1e6)) {
    expect_equal(fitted(rpmtf(data$x * scale, init = fit)), data$truth * scale, tolerance = 1e-4)
  }
})
