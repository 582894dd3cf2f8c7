# The default model, on what real tables, time series and videos have.

flag_outliers <- function(x, ...) rpmtf_outliers(rpmtf(x, ...))

test_that("typos are found in a table of mixed units, and do not move its fit", {
  typos <- cbind(c("Ohio", "Iowa", "Utah"), c("Life Exp", "Illiteracy", "Murder"))
  fit <- rpmtf(replace(state.x77, typos, c(7.08, 50, 450)))
  expect_true(all(rpmtf_outliers(fit)[typos]))
  expect_lt(mean(rpmtf_outliers(fit)), 0.03)
  expect_lt(max(abs(fitted(fit)[, "Life Exp"] - 71)), 4)
  expect_named(fit$noise, colnames(state.x77))
})

test_that("a variable's units, sign and origin, and row and column order, change nothing", {
  withr::local_seed(1)
  tables <- list(state.x77, mtcars, swiss, quakes, simulate_outliers(c(3000, 60), 4, sd = 0.1)$x)
  for (x in lapply(tables, as.matrix)) {
    units <- rep(10^stats::runif(ncol(x), -8, 8) * sample(c(-1, 1), ncol(x), TRUE), each = nrow(x))
    # A logarithm depends on the sign and the origin, but not on the unit.
    expect_equal(fitted(rpmtf(x * abs(units))) / abs(units), fitted(rpmtf(x)), tolerance = 1e-6)
    fit <- rpmtf(x, transform = "none")
    rescaled <- rpmtf(x * units, transform = "none")
    expect_identical(rpmtf_outliers(rescaled), rpmtf_outliers(fit))
    expect_lt(max(abs(fitted(rescaled) / units - fitted(fit)) / fit$noise[col(x)]), 1e-6)
    expect_identical(flag_outliers(x + 1000 * col(x), transform = "none"), rpmtf_outliers(fit))
    rows <- sample(nrow(x))
    expect_identical(flag_outliers(x[rows, ]), flag_outliers(x)[rows, ])
  }
})

test_that("each variable's noise is estimated", {
  sd <- rep(c(0.05, 0.2, 1), 10)
  x <- run_with_seed(
    simulate_table(draw_noise(c(1000, 2)), 30, 0) + draw_noise(c(1000, 30)) * rep(sd, each = 1000)
  )
  fit <- rpmtf(x)
  expect_identical(fit$rank, 2L)
  # The scale of a t with 15 degrees of freedom is a little below the standard deviation.
  expect_lt(max(abs(log(fit$noise / (0.95 * sd)))), 0.15)
})

test_that("rounding, counts, ties and clusters are no outliers", {
  for (seed in 1:3) {
    withr::local_seed(seed)
    still <- round(
      array(sample(50:200, 300, TRUE), c(15, 20, 100)) + draw_noise(c(15, 20, 100), 0.5)
    )
    expect_lt(mean(flag_outliers(still)), 0.005)
    ratings <- pmin(pmax(round(4 + 0.3 * stats::rnorm(300) + draw_noise(c(300, 25), 0.5)), 1), 5)
    expect_lt(mean(flag_outliers(ratings)), 0.01)
    counts <- draw_log_link_counts(log(stats::rgamma(400, 2, 7) %o% stats::rgamma(50, 2, 2)))
    expect_lt(mean(flag_outliers(counts)), 0.02)
    answers <- simulate_table(draw_noise(c(300, 2)), 30) > 2
    expect_lt(mean(flag_outliers(answers)), 0.005)
    expect_lt(mean(flag_outliers(cbind(scale(answers), draw_noise(c(300, 3))))), 0.005)
    often_zero <- pmax(simulate_table(draw_noise(c(300, 2)), 30) - 0.5, 0)
    expect_lt(mean(flag_outliers(often_zero)), 0.03)
    expect_lt(mean(flag_outliers(scale(often_zero))), 0.03)
    clusters <- 5 * diag(5)[sample(5, 200, TRUE), rep(1:5, 8)] + draw_noise(c(200, 40), 0.2)
    expect_lt(mean(flag_outliers(clusters)), 0.005)
  }
})

test_that("variables that flag a cluster take it back once it has a component", {
  for (seed in c(63, 110, 181)) {
    withr::local_seed(seed)
    clusters <- 5 * diag(5)[sample(5, 200, TRUE), rep(1:5, 8)] + draw_noise(c(200, 40), 0.2)
    expect_lt(mean(flag_outliers(clusters)), 0.005)
  }
})

test_that("a typo in a constant column is found", {
  x <- run_with_seed(cbind(simulate_table(draw_noise(c(50, 1)), 5, 0.3), 7))
  expect_identical(which(flag_outliers(replace(x, 300, 70))[, 6]), 50L)
})

test_that("garbage records are flagged, and get no component", {
  for (seed in 1:3) {
    withr::local_seed(seed)
    fit <- rpmtf(rbind(draw_noise(c(5, 40), 20), simulate_table(draw_noise(c(195, 3)), 40, 0.1)))
    expect_identical(fit$rank, 3L)
    expect_gt(mean(rpmtf_outliers(fit)[1:5, ]), 0.85)
    inliers <- draw_noise(c(100, 50), 0.05) + rep(stats::runif(50), each = 100)
    expect_true(all(flag_outliers(rbind(inliers, stats::runif(50, 1e4, 2e4)))[101, ]))
  }
})

test_that("a halved day in weeks of demand is flagged", {
  holiday <- cbind(145:192, 22)
  for (seed in 1:5) {
    withr::local_seed(seed)
    levels <- rep(exp(stats::rnorm(210, sd = 0.04)), each = 48)
    x <- (100 + 50 * sinpi(1:336 / 24)) * levels + draw_noise(c(336, 30), 3)
    expect_gt(mean(flag_outliers(replace(x, holiday, x[holiday] / 2))[holiday]), 0.9)
  }
})

test_that("tables as small as 10 x 3 work", {
  withr::local_seed(1)
  found <- replicate(
    20, flag_outliers(simulate_table(draw_noise(c(10, 1)), 3, 0.2) + 30 * (1:30 == 14))[14]
  )
  expect_gte(sum(found), 19)
  errors <- replicate(20, {
    truth <- draw_low_rank(c(10, 10), 3)
    x <- truth + draw_noise(c(10, 10), 0.05) + 10 * (stats::runif(100) < 0.05)
    compute_relative_error(fitted(rpmtf(x)), truth)
  })
  expect_gte(sum(errors < 0.1), 18)
})

test_that("a video has the same flags as an array, a matrix and its transpose", {
  scene <- run_with_seed(simulate_video(c(40, 50, 80)))
  flags <- matrix(flag_outliers(scene$video), ncol = 80)
  expect_gt(compute_f1(flags, c(scene$moving)), 0.999)
  expect_identical(flag_outliers(matrix(scene$video, ncol = 80)), flags)
  expect_identical(t(flag_outliers(t(matrix(scene$video, ncol = 80)))), flags)
})

test_that("a lasting change of light joins the background", {
  scene <- run_with_seed(simulate_video(c(40, 50, 120)))
  # After the last of these, the bar hides some pixels for most of the frames that are left.
  for (first in c(40, 61, 100)) {
    lit <- slice.index(scene$video, 1) > 10 & slice.index(scene$video, 3) >= first
    expect_gt(compute_f1(flag_outliers(scene$video + 40L * lit), scene$moving), 0.97)
  }
})

test_that("without noise, a moving object is flagged and a patchwork is fitted", {
  scene <- run_with_seed(simulate_video(c(60, 80, 100), 0))
  expect_identical(flag_outliers(scene$video), scene$moving)
  withr::local_seed(1)
  patches <- matrix(sample(c(1, 1, 1, 1, 0.7, 0.3, -1), 36, TRUE), 6)
  picture <- patches[rep(1:6, each = 20), rep(1:6, each = 20)]
  marked <- stats::runif(length(picture)) < 0.05
  fit <- rpmtf(replace(picture, marked, stats::runif(sum(marked), -1, 2)))
  expect_lt(compute_relative_error(fitted(fit), picture), 0.01)
})
