get_key_labels <- function(key) {
  table <- list2DF(list(key = key, site = rep("a", length(key)), n = seq_along(key)))
  x <- dense_tensor(table, "n", absent = "zero")
  fit <- cp_als(x, 1)
  # Each value indexes the same cell, whatever other values come with it.
  alone <- vapply(seq_along(key), function(row) {
    predict(fit, at = list2DF(list(key = structure(key[row], class = oldClass(key)), site = "a")))
  }, 1)
  testthat::expect_equal(alone, seq_along(key))
  rownames(x)
}

test_that("different values get different labels, and a single value gets the same label", {
  autumn <- as.POSIXct("2021-11-07", tz = "America/New_York") + 3600 * 0:3
  expect_identical(
    substring(get_key_labels(autumn), 12),
    c("00:00:00", "01:00:00 -0400", "01:00:00 -0500", "02:00:00")
  )
  expect_false(is.unsorted(
    parse_label_coordinates(as_labels(autumn[1] + 600 * 0:24)),
    strictly = TRUE
  ))
  start <- as.POSIXct("2021-01-01", tz = "UTC")
  expect_identical(substring(get_key_labels(start + c(0, 0.1, 0.25)), 18), c("00", "00.1", "00.25"))
  expect_identical(get_key_labels(start + 86400 * 0:1), c("2021-01-01", "2021-01-02"))
  expect_identical(get_key_labels(1.7e18 + c(0, 256))[2], "1700000000000000256")
  expect_identical(get_key_labels(c(0.3, 0.1 + 0.2)), c("0.3", "0.30000000000000004"))
  expect_identical(get_key_labels(seq(0.1, 0.4, 0.1)), c("0.1", "0.2", "0.3", "0.4"))
  expect_identical(get_key_labels(as_integer64(c(-1, -2, 7))), c("-2", "-1", "7"))
  expect_identical(get_key_labels(as_integer64(c(2^62, -3))), c("-3", "4611686018427387904"))
  expect_length(get_key_labels(c("X1", "1")), 2)
})

test_that("labels follow no option, and numbers are matched by value", {
  doses <- c(1e-4, 2.5e-7, 0.5, 1e5, 1e22)
  labels <- as_labels(doses)
  withr::with_options(list(scipen = 999, OutDec = ","), expect_identical(as_labels(doses), labels))
  withr::with_options(list(scipen = -5), expect_identical(as_labels(doses), labels))
  spellings <- c("0.00000025", "0.0001", "1e+05", "X0.5")
  expect_identical(match_labels(spellings, labels, "at", "dose"), c(2L, 1L, 4L, 3L))
})

test_that("labels that nearly match raise an error", {
  blocks <- run_with_seed(unname(simulate_keyed_tables(ids = 1:60)$clean))
  format_labels <- function(first, second) {
    Map(blocks, c(first, second), f = function(x, form) {
      `rownames<-`(x, sprintf(form, as.integer(rownames(x))))
    })
  }
  expect_rankfold_error(gmmm(format_labels("%02d", "%d")), "label", "nearly match")
  expect_rankfold_error(gmmm(format_labels("P%d", "p%d")), "label", "nearly match")
  expect_rankfold_error(gmmm(format_labels("P-%d", "P.%d")), "label", "nearly match")
  expect_identical(nrow(gmmm(format_labels("%d", "X%d"))$factors[[1]]), 60L)
  expect_no_error(check_similar_labels(list(a = c("x", "X", "y"), b = c("x", "Y")), "mode"))
  expect_no_error(check_similar_labels(list(a = c("0.05", "CD4+"), b = c("0.5", "CD4-")), "mode"))
  fit <- cp_als(mtcars, 1)
  expect_rankfold_error(
    predict(fit, at = data.frame("valiant", "mpg")), "label", "The fit has \"Valiant\""
  )
})

test_that("wavelengths from a file are numbers, and dates are times", {
  x <- run_with_seed(draw_low_rank(c(12, 6), 1))
  dimnames(x) <- list(as_labels(as.Date("2020-01-01") + 30 * (1:12)^1.5 %/% 1), 230 + 2.5 * 0:5)
  fit <- cp_als(round_trip_csv(x), 1)
  expect_identical(rownames(fit$factors[[2]])[2], "X232.5")
  expect_equal(predict(fit, x[, 6:1]), fit$factors[[1]])
  axes <- Map(create_mode_axis, fit$factors, 1:2)
  expect_true(all(axes[[1]]$line, axes[[2]]$line))
  expect_equal(stats::cor(axes[[1]]$x, as.double(as.Date(rownames(x)))), 1)
  expect_true("2021" %in% sub(".*(20[0-9]{2}).*", "\\1", axes[[1]]$labels))
  expect_null(parse_numeric_labels(c("X1", "X2", "X3")))
})

test_that("labels that differ only in a Unicode space or dash nearly match", {
  ascii <- c("site A", "P-1", "-5", "a - b", "ab")
  unicode <- c("site\u00a0A", "P\u20131", "\u22125", "a\u2009\u2014 b", "a\u200bb")
  for (index in seq_along(ascii)) {
    slices <- lapply(c(ascii[index], unicode[index]), function(label) {
      matrix(1:4, 2, dimnames = list(c("shared", label), NULL))
    })
    expect_rankfold_error(as_tensor(slices), "label", "nearly match")
  }
})
