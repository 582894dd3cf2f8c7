test_that("odd records stand out in the part that they should, and few others do", {
  withr::local_seed(1)
  loadings <- draw_noise(c(2, 20))
  x <- draw_noise(c(300, 2)) %*% loadings + draw_noise(c(300, 20), 0.3)
  x[1, ] <- x[1, ] + stats::rnorm(20, sd = 1.5)
  x[2, ] <- c(5, -5) %*% loadings + stats::rnorm(20, sd = 0.3)
  x[3, ] <- NA
  x[4:100, 1:10] <- NA
  rownames(x) <- paste0("r", 1:300)
  for (fit in list(rpmtf(x), rpmtf(x, 2, lambda = 1))) {
    table <- rpmtf_diagnostics(fit)
    expect_identical(table$label, rownames(x))
    expect_equal(table$score, table$residual + table$leverage)
    expect_identical(c(which.max(table$residual), which.max(table$leverage)), 1:2)
    expect_identical(table$outlying[1:3], c(TRUE, TRUE, NA))
    expect_lt(mean(table$outlying[-(1:3)]), 0.02)
    new <- rpmtf_diagnostics(fit, x[c(200, 2, 1), ])
    expect_identical(new$label, c("r200", "r2", "r1"))
    expect_identical(new$outlying, c(FALSE, TRUE, TRUE))
  }
  expect_rankfold_error(rpmtf_diagnostics(fit, unname(x[, 1:2])), "data", "new records")
})

test_that("a tight group is not masked by a component fitted to it", {
  for (seed in 1:3) {
    withr::local_seed(seed)
    x <- simulate_table(draw_noise(c(200, 3)), 20, 0.3)
    x[1:40, ] <- rep(stats::rnorm(20, sd = 2), each = 40) + draw_noise(c(40, 20), 0.1)
    outlying <- rpmtf_diagnostics(rpmtf(x))$outlying
    expect_true(all(outlying[1:40]))
    expect_lt(mean(outlying[-(1:40)]), 0.02)
  }
})

test_that("robust distances are those from the bulk alone", {
  withr::local_seed(1)
  bulk <- draw_noise(c(5000, 3)) %*% draw_noise(c(3, 3))
  points <- rbind(bulk, 30 + draw_noise(c(1000, 3), 0.01))
  distances <- core_compute_robust_distances(bulk, points, diag(0, 3), new_control())
  plain <- stats::mahalanobis(bulk, colMeans(bulk), stats::cov(bulk))
  expect_equal(distances, plain, tolerance = 0.1)
})

test_that("exact data, and data without components, have finite distances", {
  inputs <- run_with_seed(list(draw_low_rank(c(30, 20), 2), draw_noise(c(30, 5)), matrix(1, 4, 3)))
  for (x in inputs) {
    expect_true(all(is.finite(rpmtf_diagnostics(rpmtf(x))$score)))
  }
})

test_that("new records keep the level, and a failed sensor is named, despite outliers and NA", {
  withr::local_seed(1)
  x <- as.data.frame(mask_cells(simulate_table(draw_noise(c(700, 2)), 30, 0.5), 0.05))
  x[sample(200, 20), 7] <- 40
  fit <- rpmtf(x[1:200, ])
  clean <- rpmtf_diagnostics(fit, x[-(1:200), ], level = 0.05)
  expect_identical(clean$outlying, clean$p.value < 0.05)
  expect_equal(mean(clean$outlying) / 0.05, 1, tolerance = 0.7)
  faulty <- replace(x, "V7", x$V7 - 5)[which(!is.na(x$V7) & seq_len(700) > 200), ]
  table <- rpmtf_diagnostics(fit, faulty)
  expect_gt(mean(table$outlying & table$variable == "V7"), 0.98)
  expect_equal(rpmtf_diagnostics(fit, faulty[3, ])$p.value, table$p.value[3])
  expect_rankfold_error(rpmtf_diagnostics(fit, level = 1), "argument", "`level`")
})

test_that("a broken correlation in a weak direction is flagged, and so is a far point", {
  withr::local_seed(1)
  loadings <- draw_noise(c(2, 10))
  x <- draw_noise(c(400, 2)) %*% loadings + draw_noise(c(400, 10))
  x[, 10] <- rowSums(x[, 6:9]) + stats::rnorm(400, sd = 0.01)
  new <- rbind(x[1, ] + (1:10 == 10) / 2, x[2, ] + c(12, 0) %*% loadings)
  new[2, 10] <- sum(new[2, 6:9])
  table <- rpmtf_diagnostics(rpmtf(x[-(1:3), ]), rbind(new, x[3, ]))
  expect_identical(table$outlying, c(TRUE, TRUE, FALSE))
})

test_that("few wide records keep the level", {
  withr::local_seed(1)
  x <- simulate_table(draw_noise(c(220, 4)), 250, 0.1)
  table <- rpmtf_diagnostics(rpmtf(x[1:20, ], records = "rows"), x[-(1:20), ])
  expect_lt(mean(table$outlying), 0.02)
})

test_that("a fit without its data compares the records' distances", {
  withr::local_seed(1)
  x <- simulate_table(draw_noise(c(200, 2)), 12, 0.3)
  x[1, ] <- stats::rnorm(12, sd = 3)
  fit <- rpmtf(x, keep_data = FALSE)
  expect_identical(which(rpmtf_diagnostics(fit)$outlying), 1L)
  expect_identical(rpmtf_diagnostics(fit, x[1:2, ])$outlying, c(TRUE, FALSE))
  expect_rankfold_error(autoplot(fit, "contributions"), "fit", "keep_data")
})

test_that("residuals, tables and plots take new records", {
  withr::local_seed(1)
  x <- as.data.frame(simulate_table(draw_noise(c(110, 2)), 6, 0.2))
  fit <- rpmtf(x[1:100, ])
  new <- x[101:110, 6:1]
  new$V2[4] <- new$V2[4] + 6
  expect_equal(residuals(fit, newdata = new), as.matrix(new) - predict(fit, new))
  cells <- augment(fit, newdata = new)
  worst <- cells[which.max(cells$.contribution), ]
  expect_identical(unlist(worst[1:2], use.names = FALSE), c("104", "V2"))
  expect_true(worst$.outlier)
  chart <- autoplot(fit, "chart", newdata = new)$data
  expect_identical(chart$p.value, rpmtf_diagnostics(fit, new)$p.value)
  bars <- autoplot(fit, "contributions", newdata = new, records = "104")$data
  expect_equal(bars$contribution[bars$variable == "V2"], worst$.contribution)
  expect_identical(sum(autoplot(fit, "cells", newdata = new)$data$kind == "Too high"), 1L)
  expect_rankfold_error(autoplot(fit, "scores", newdata = new), "argument", "`newdata`")
})
