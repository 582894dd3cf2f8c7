run_naive_parafac2 <- function(x, factors, sweeps) {
  for (sweep in seq_len(sweeps)) {
    targets <- lapply(
      seq_along(x), function(k) factors[[1]] %*% (factors[[3]][k, ] * t(factors[[2]]))
    )
    rotations <- Map(x, targets, f = function(slice, target) {
      parts <- svd(tcrossprod(slice, target))
      tcrossprod(parts$u, parts$v)
    })
    projected <- simplify2array(Map(crossprod, rotations, x))
    for (mode in 1:3) {
      gram <- Reduce(`*`, lapply(factors[-mode], crossprod))
      factors[[mode]] <- compute_naive_mttkrp(projected, factors, mode) %*% solve(gram)
    }
  }
  Map(`%*%`, rotations, targets)
}

simulate_chromatograms <- function(sd = 0.003) {
  truth <- list(matrix(stats::runif(36), 12), matrix(stats::runif(30, 0.3, 2), 10))
  peaks <- lapply(
    1:10, function(run) outer(1:50, c(17, 25, 33) + stats::rnorm(1, 0, 2), stats::dnorm, 3)
  )
  x <- lapply(
    1:10,
    function(run) peaks[[run]] %*% (truth[[2]][run, ] * t(truth[[1]])) + draw_noise(c(50, 12), sd)
  )
  list(x = x, truth = truth, peaks = peaks)
}

test_that("the fit is that of the plain algorithm, and has the model's form", {
  data <- run_with_seed(simulate_parafac2(rank = 2, sd = 0.2))
  fit <- run_with_seed(parafac2_als(data$x, 2, tol = 1e-14))
  expected <- run_naive_parafac2(data$x, c(list(diag(2)), data$truth), 1200)
  expect_equal(fitted(fit), expected, tolerance = 1e-5)
  expect_equal(fit$error, compute_relative_error(unlist(expected), unlist(data$x)))
  expect_equal(residuals(fit), Map(`-`, data$x, fitted(fit)))
  for (slice in c(1, 12)) {
    profile <- fit$profiles[[slice]]
    expect_equal(crossprod(profile), fit$cross_product)
    amounts <- fit$weights * fit$factors$slices[slice, ]
    expect_equal(profile %*% (amounts * t(fit$factors$columns)), fitted(fit)[[slice]])
  }
  expect_equal(diag(fit$cross_product), c(1, 1))
  expect_gt(min(fit$factors$slices), 0)
  expect_non_increasing(
    run_with_seed(parafac2_als(data$x, 3, init = "random", tol = 0, max_iter = 40))$trace
  )
  expect_equal(update(fit, init = fit)$weights, fit$weights, tolerance = 1e-6)
})

test_that("exact slices are recovered, with missing cells too, and what has no data is NA", {
  withr::local_seed(2)
  data <- simulate_parafac2()
  fit <- parafac2_als(data$x, 3)
  expect_lt(fit$error, 1e-10)
  expect_equal(cp_match(fit, data$truth)$score, 1)
  expect_equal(cp_consistency(fit), 100)
  incomplete <- lapply(data$x, mask_cells, 0.2)
  incomplete[[2]][] <- NA
  incomplete <- lapply(incomplete, function(slice) replace(slice, col(slice) == 4, NA))
  fit <- parafac2_als(incomplete, 3)
  expect_true(all(is.na(c(fit$factors$slices[2, ], fit$factors$columns[4, ], fitted(fit)[[2]]))))
  get_observed_cells <- function(slices) unlist(lapply(slices[-2], function(slice) slice[, -4]))
  expect_lt(
    compute_relative_error(get_observed_cells(fitted(fit)), get_observed_cells(data$x)), 1e-8
  )
})

test_that("a list, a list in other column orders and an array give one fit", {
  slices <- run_with_seed(simulate_parafac2(sd = 0.1)$x)
  slices <- stats::setNames(lapply(slices, `colnames<-`, letters[1:10]), LETTERS[1:12])
  fit <- run_with_seed(parafac2_als(slices, 3))
  shuffled <- replace(slices, 2, list(as.data.frame(slices[[2]][, 10:1])))
  expect_equal(run_with_seed(parafac2_als(shuffled, 3))$factors, fit$factors)
  x <- stack_padded_slices(as_slice_list(slices))
  names(dimnames(x)) <- c("time", "mass", "run")
  boxed <- run_with_seed(parafac2_als(x, 3))
  expect_equal(boxed$factors, stats::setNames(fit$factors, c("mass", "run")))
  expect_equal(fitted(boxed) + residuals(boxed), x)
  expect_equal(augment(boxed)$.fitted, unlist(fitted(fit), use.names = FALSE))
  expect_equal(predict(fit, at = data.frame(3, "b", "C")), unname(fitted(fit)$C[3, "b"]))
  expect_identical(subset(tidy(boxed), slice %in% "B")$value, c(boxed$profiles$B))
})

test_that("shifting peaks can be non-negative and unimodal, and new slices are scored", {
  withr::local_seed(3)
  data <- simulate_chromatograms()
  for (constraints in list(list(nonneg = "rows"), list(nonneg = TRUE, unimodal = 1))) {
    fit <- do.call(parafac2_als, c(list(data$x, 3), constraints))
    match <- cp_match(fit, data$truth)
    expect_gt(match$score, 0.995)
    expect_gte(min(unlist(fit$profiles)), 0)
    expect_true(fit$converged)
    expect_equal(crossprod(fit$profiles[[4]]), fit$cross_product, tolerance = 1e-4)
    expect_gt(min(diag(stats::cor(fit$profiles[[4]], data$peaks[[4]][, match$order]))), 0.98)
    expect_equal(fit$error, compute_relative_error(unlist(fitted(fit)), unlist(data$x)))
  }
  expect_identical(unique(apply(do.call(cbind, fit$profiles), 2, count_peaks)), 1L)
  new <- predict(fit, list(rbind(0, 0, data$x[[1]]), data$x[[2]] * NA, 2 * data$x[[3]]))
  expect_equal(new[, ], fit$factors$slices[1:3, ] * c(1, NA, 2), tolerance = 0.01)
  expect_identical(dim(attr(new, "profiles")[[1]]), c(52L, 3L))
  square <- parafac2_als(data$x, 3, orthogonal = c("rows", "columns"))
  expect_equal(square$cross_product, diag(3))
  expect_equal(crossprod(square$factors$columns), diag(3))
})

test_that("cp_select() finds the rank", {
  data <- run_with_seed(simulate_parafac2(rank = 2, sd = 0.2))
  choice <- run_with_seed(cp_select(data$x, 1:3, nonneg = "slices"))
  expect_identical(choice$rank, 2L)
  expect_equal(residuals(choice$fit), Map(`-`, data$x, fitted(choice$fit)))
  expect_match(choice$reason, "The halves are of slices")
})

test_that("hard numbers give finite fits", {
  for (rank in c(2, 5)) {
    expect_lt(run_with_seed(parafac2_als(array(1, 2:4), rank))$error, 1e-8)
  }
  zero <- parafac2_als(array(0, 2:4), 2)
  expect_identical(c(zero$error, zero$weights), numeric(3))
  expect_equal(
    parafac2_als(list(volcano), 2)$error^2, 1 - sum(svd(volcano)$d[1:2]^2) / sum(volcano^2)
  )
  x <- run_with_seed(simulate_parafac2(sd = 0.1)$x)
  weights <- run_with_seed(parafac2_als(x, 3))$weights
  for (scale in c(1e-150, 1e150)) {
    expect_equal(
      run_with_seed(parafac2_als(lapply(x, `*`, scale), 3))$weights / scale,
      weights,
      tolerance = 1e-4
    )
  }
  expect_rankfold_error(parafac2_als(list(diag(2), diag(3)), 1), "data", "differ in its size")
  expect_rankfold_error(parafac2_als(list(diag(2), diag(2) / 0), 1), "data", "`x[[2]]` has Inf")
  expect_rankfold_error(parafac2_als(volcano, 1), "data", "3 modes")
  expect_rankfold_error(parafac2_als(x, 2, smooth = 1), "argument", "which shifts")
})

test_that("profiles do not explode inside missing cells", {
  withr::local_seed(4)
  # Each spectrum is nearly all in one column, and that column has missing cells.
  spectra <- rbind(diag(2), matrix(0.02, 8, 2))
  x <- replicate(4, simplify = FALSE, {
    mask_cells(tcrossprod(draw_noise(c(40, 2)), spectra) + draw_noise(c(40, 10), 0.2), 0.2)
  })
  fit <- parafac2_als(x, 2)
  expect_lt(max(abs(unlist(fitted(fit)))), 1.5 * max(abs(unlist(x)), na.rm = TRUE))
  sum_squares <- function(slices) sum(unlist(slices)^2, na.rm = TRUE)
  expect_equal(fit$error^2, sum_squares(residuals(fit)) / sum_squares(x))
  expect_non_increasing(update(fit, init = "random", tol = 0, max_iter = 30)$trace)
})

test_that("the search with a few missing cells reaches the optimum of the complete data", {
  withr::local_seed(5)
  whole <- simulate_parafac2(14, 40, 60, 3, 0.2)$x
  start <- parafac2_als(whole, 3)
  for (count in c(1, 8, 60)) {
    x <- whole
    for (slice in sample(14, count, TRUE)) {
      x[[slice]][sample(length(x[[slice]]), 1)] <- NA
    }
    fit <- parafac2_als(x, 3)
    expect_equal(fit$error, parafac2_als(x, 3, init = start)$error, tolerance = 1e-6)
    sum_squares <- function(slices) sum(unlist(slices)^2, na.rm = TRUE)
    expect_equal(fit$error^2, sum_squares(residuals(fit)) / sum_squares(x))
  }
})

test_that("a slice whose labels are positions keeps its alignment beside unlabelled ones", {
  x <- run_with_seed(simulate_parafac2(3, sd = 0.1)$x)
  short <- `colnames<-`(x[[1]][, 9:1], 9:1)
  x[[1]][, 10] <- NA
  fit <- run_with_seed(parafac2_als(c(list(short), x[-1]), 2))
  expect_equal(fit$error, run_with_seed(parafac2_als(x, 2))$error, tolerance = 1e-6)
})

test_that("a new slice's scores do not depend on the noise of the others", {
  withr::local_seed(1)
  x <- lapply(simulate_parafac2(sd = 0.1)$x, mask_cells, 0.05)
  fit <- parafac2_als(x, 3)
  noisy <- x[[2]] + draw_noise(dim(x[[2]]))
  expect_equal(predict(fit, list(noisy, x[[1]]))[2, ], predict(fit, x[[1]])[1, ])
  expect_equal(predict(fit, x[[1]])[1, ], fit$factors[[2]][1, ], tolerance = 0.05)
})
