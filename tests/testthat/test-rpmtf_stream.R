test_that("a stream follows a background that changes, in a memory that does not grow", {
  withr::local_seed(1)
  scene <- lapply(simulate_video(c(150, 140, 23), 0L), function(x) x[, , rep_len(1:23, 600)])
  lit <- slice.index(scene$video, 1) > 75 & slice.index(scene$video, 3) > 400
  video <- scene$video + 40L * lit + sample(-2:2, length(lit), TRUE)
  fit <- rpmtf(video[, , 1:400])
  sizes <- scores <- NULL
  for (first in seq(401, 591, 10)) {
    fit <- update(fit, newdata = video[, , first + 0:9])
    scores <- c(scores, compute_f1(rpmtf_outliers(fit), scene$moving[, , first + 0:9]))
    sizes <- c(sizes, utils::object.size(fit))
  }
  expect_gt(min(scores), 0.95)
  expect_lt(max(sizes), 1.1 * min(sizes))
  expect_lt(max(abs(fitted(fit) - (scene$background + 40 * lit)[, , 591:600])), 3)
  expect_output(print(fit), "latest of 600 frames")
})

test_that("rows of a table come one at a time, in its units and with its labels", {
  withr::local_seed(1)
  table <- as.data.frame(simulate_table(draw_noise(c(260, 2)), 8, 0.2) %*% diag(10^(1:8)))
  table[260, 3] <- 1e5
  fit <- rpmtf(table[1:200, ])
  for (row in 201:260) {
    fit <- update(fit, newdata = table[row, 8:1])
  }
  expect_identical(which(rpmtf_outliers(fit)[1, ]), c(V3 = 3L))
  expect_identical(dimnames(fitted(fit)), list("260", names(table)))
  expect_true(rpmtf_diagnostics(fit)$outlying)
  expect_lt(fit$stream$refits, 30)
  expect_rankfold_error(update(fit, newdata = table, rank = 2), "argument", "rank")
  expect_rankfold_error(
    update(rpmtf(table, lambda = 1), newdata = table), "argument", "default model"
  )
})

test_that("the sample covers the recent past, and holds the latest records", {
  times <- NULL
  for (first in seq(1, 2000, 7)) {
    times <- c(times, first + 0:6)
    times <- times[thin_record_times(times, 48)]
  }
  expect_identical(utils::tail(times, 4), 1999:2002 + 0)
  expect_lte(length(times), 48)
  expect_gt(diff(range(times)), 300)
  expect_lte(max(diff(times)), 16)
})

test_that("long records are scored as well from a sample of their cells", {
  withr::local_seed(1)
  data <- simulate_outliers(c(20000, 44), 2, sd = 0.1)
  fit <- rpmtf(data$x[, 1:40], records = "columns")
  expect_lt(compute_relative_error(predict(fit, data$x[, 41:44]), data$truth[, 41:44]), 0.05)
})

test_that("a video on disk is followed frame by frame, however it is cut", {
  withr::local_seed(1)
  scene <- simulate_video(c(20, 30, 1100))
  flag_outliers <- function(count) {
    flags <- list()
    chunks <- chunked_tensor(save_chunks(scene$video, count))
    fit <- rpmtf(chunks, each = function(fit) flags <<- c(flags, list(rpmtf_outliers(fit))))
    expect_identical(fit$stream$seen, 1100)
    unlist(flags)
  }
  flags <- flag_outliers(1)
  expect_gt(compute_f1(flags, scene$moving), 0.95)
  expect_identical(flag_outliers(7), flags)
})

test_that("a changed variable is relearned, and one with a burst of outliers is not", {
  withr::local_seed(1)
  x <- simulate_table(draw_noise(c(900, 2)), 12, 0.3) + 20
  x[1:200, 1] <- NA
  x[1:200, 2] <- 20
  x[-(1:600), 3] <- 2 * x[-(1:600), 3]
  x[791:800, 4] <- 50
  fit <- rpmtf(x[1:200, ], records = "rows")
  for (first in seq(200, 700, 100)) {
    fit <- update(fit, newdata = x[first + 1:100, ])
  }
  expect_true(all(rpmtf_outliers(fit)[91:100, 4]))
  expect_identical(is.na(fit$stream$records[[1]][1:4]), c(TRUE, TRUE, TRUE, FALSE))
  expect_lt(max(colMeans(rpmtf_outliers(update(fit, newdata = x[801:900, ])))), 0.03)
})

test_that("a flag rate is significant as by a binomial test", {
  stream <- list(times = 1:100, expected_flags = list(rate = 0.05, run_length = 1))
  stream$flagged <- lapply(100:1, function(age) which(age <= 1:20))
  p_values <- stats::pbinom(0:19, 48, 0.05, lower.tail = FALSE)
  expect_identical(detect_changed_variables(stream, 20), which(p_values < 0.001 / 20))
})

test_that("an empty record is NA, and leaves the stream as it was", {
  withr::local_seed(1)
  x <- simulate_table(draw_noise(c(61, 2)), 12, 0.3)
  fit <- update(rpmtf(x[1:60, ], records = "rows"), newdata = matrix(NA_real_, 1, 12))
  expect_true(all(is.na(c(rpmtf_outliers(fit), fitted(fit), rpmtf_diagnostics(fit)$p.value))))
  expect_output(print(fit), "latest of 61 rows")
  expect_length(fit$stream$records, 60)
  expect_false(rpmtf_diagnostics(update(fit, newdata = x[61, ]))$outlying)
})

test_that("frames on disk keep their numbers across a blank stretch", {
  withr::local_seed(1)
  video <- simulate_video(c(20, 30, 1100))$video
  video[, , 501:1000] <- NA
  numbers <- NULL
  rpmtf(chunked_tensor(save_chunks(video, 3)), each = function(fit) {
    numbers <<- c(numbers, dimnames(fitted(fit))[[3]])
  })
  expect_identical(numbers, as.character(c(1:500, 1001:1100)))
})
