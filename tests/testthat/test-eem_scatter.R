test_that("four lines are removed, with zeros below the first", {
  labels <- list(emission = 240:700, excitation = c(250, 300))
  sample <- array(1, lengths(labels), labels)
  at_300 <- eem_scatter(sample, width = 5)[, "300"]
  # Water's Raman line for 300 nm is at 334.1 nm.
  expect_identical(labels$emission[is.na(at_300)], c(295:305, 330:339, 595:605, 664:673))
  expect_identical(labels$emission[at_300 %in% 0], 240:294)
  expect_identical(sum(is.na(eem_scatter(sample, c(5, 0, 0, 0))[, "300"])), 11L)
  expect_identical(eem_scatter(t(sample)), t(eem_scatter(sample)))
  expect_rankfold_error(eem_scatter(unname(sample)), "label", "wavelengths in nanometres")
  expect_rankfold_error(eem_scatter(sample, width = 1:2), "argument", "`width`")
})

test_that("spectra are recovered from under the scatter", {
  data <- run_with_seed(simulate_eems())
  x <- data$x
  shift <- outer(as.numeric(dimnames(x)$emission), as.numeric(dimnames(x)$excitation), `-`)
  scattered <- x + rep(50 * (abs(shift) < 10), each = 20)
  fit <- run_with_seed(cp_als(eem_scatter(scattered), 3, nonneg = TRUE))
  expect_gt(min(cp_match(fit, data$truth)$congruence), 0.98)
  swapped <- aperm(x, c(1, 3, 2))
  expect_identical(eem_scatter(swapped), aperm(eem_scatter(x), c(1, 3, 2)))
  names(dimnames(swapped)) <- NULL
  expect_rankfold_error(eem_scatter(swapped), "data", "is treated as emission")
})

test_that("a width matrix has the widths below and above each line", {
  labels <- list(emission = 240:700, excitation = c(250, 300))
  sample <- array(1, lengths(labels), labels)
  at_300 <- eem_scatter(sample, cbind(c(2, 0, 0, 0), c(6, 0, 3, 0)))[, "300"]
  expect_identical(labels$emission[is.na(at_300)], c(298:306, 600:603))
  expect_identical(labels$emission[at_300 %in% 0], 240:297)
  expect_rankfold_error(eem_scatter(sample, matrix(1, 2, 4)), "argument", "4 x 2")
  expect_rankfold_error(eem_scatter(sample, matrix(1, 2, 2)), "argument", "4 x 2")
})

test_that("whole mode names identify the spectral modes, whose labels must be wavelengths", {
  labels <- list(experiment = 301:302, emission = seq(245, 595, 5), excitation = seq(250, 800, 10))
  x <- array(1, unname(lengths(labels)), labels)
  expected <- eem_scatter(x[1, , ])
  expect_identical(eem_scatter(x)[2, , ], expected)
  names(dimnames(x)) <- c("embryo", "Em (nm)", "excitationWavelength")
  expect_identical(unname(eem_scatter(aperm(x))[, , 1]), unname(t(expected)))
  dimnames(x)[[2]] <- seq_along(labels$emission)
  expect_rankfold_error(eem_scatter(x), "label", "from 100 to 3000")
})
