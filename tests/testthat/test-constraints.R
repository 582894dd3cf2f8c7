# Curves over uneven times, in any order.
simulate_curves <- function(count = 40) {
  times <- sample(cumsum(stats::runif(count, 0.2, 2)))
  relative_time <- times / max(times)
  structure(
    cbind(1 + sin(6 * relative_time), exp(-30 * (relative_time - 0.5)^2)),
    dimnames = list(times, NULL)
  )
}

test_that("an orthogonal mode is the Procrustes solution, and cures degeneracy", {
  withr::local_seed(1)
  x <- draw_low_rank(c(12, 9, 7), 3) + draw_noise(c(12, 9, 7), 0.5)
  incomplete <- mask_cells(x, 0.3)
  for (data in list(x, incomplete, as_sparse(incomplete, "missing"))) {
    fit <- cp_als(data, 3, orthogonal = 2, ridge = 0, tol = 1e-15)
    expect_equal(crossprod(fit$factors[[2]]), diag(3))
    filled <- fitted(fit) + replace_na_with_zero(residuals(fit))
    parts <- svd(compute_naive_mttkrp(filled, absorb_weights(fit), 2))
    expect_equal(unname(fit$factors[[2]]), tcrossprod(parts$u, parts$v), tolerance = 1e-5)
    expect_non_increasing(
      cp_als(data, 3, orthogonal = 2, init = "random", tol = 0, max_iter = 30)$trace
    )
  }
  border <- array(c(0, 1, 1, 0, 1, 0, 0, 0), c(2, 2, 2))
  expect_output(print(cp_als(border, 2)), "`orthogonal`")
  expect_false(cp_als(border, 2, orthogonal = 1)$degenerate)
})

test_that("a smooth column is the penalised regression with the likeliest strength", {
  withr::local_seed(2)
  shape <- simulate_curves()[, 1]
  x <- outer(shape, rep(1, 4)) + draw_noise(c(40, 4), 0.5)
  fit <- cp_als(x, 1, smooth = 1, fixed = 2, init = list(NULL, rep(1, 4)), tol = 1e-14)
  sorted <- order(as.numeric(names(shape)))
  steps <- diff(as.numeric(names(shape))[sorted])
  second_differences <- diff(diff(diag(40)) / steps) / sqrt((steps[-1] + steps[-39]) / 2)
  build_system <- function(power) 4 * diag(40) + exp(power) * crossprod(second_differences)
  sums <- rowSums(x)[sorted]
  compute_cost <- function(power) {
    160 * log(sum(x^2) - sum(sums * solve(build_system(power), sums))) +
      determinant(build_system(power))$modulus - 38 * power
  }
  power <- stats::optimize(compute_cost, c(-10, 20))$minimum
  found <- unname(fitted(fit)[sorted, 1])
  expect_equal(found, solve(build_system(power), unname(sums)), tolerance = 0.005)
  residual_sums <- unname(sums) - 4 * found
  expect_equal(abs(stats::cor(residual_sums, drop(crossprod(second_differences) %*% found))), 1)
})

test_that("smoothing lowers the error, interpolates, and leaves exact data alone", {
  withr::local_seed(3)
  truth <- tensor_kruskal(
    list(abs(draw_noise(c(12, 2))), simulate_curves(), abs(draw_noise(c(6, 2))))
  )
  x <- truth + draw_noise(dim(truth), 0.7)
  unseen <- order(as.numeric(dimnames(x)[[2]]))[c(10, 25)]
  x[, unseen, ] <- NA
  rough <- compute_relative_error(fitted(cp_als(x, 2))[, -unseen, ], truth[, -unseen, ])
  for (nonneg in c(FALSE, TRUE)) {
    fit <- cp_als(x, 2, smooth = 2, nonneg = nonneg)
    expect_lt(compute_relative_error(fitted(fit), truth), 0.85 * rough)
    expect_lt(compute_relative_error(fitted(fit)[, unseen, ], truth[, unseen, ]), rough)
    expect_non_increasing(update(fit, init = "random", tol = 0, max_iter = 20)$trace)
  }
  expect_gte(min(fit$factors[[2]]), 0)
  expect_lt(cp_als(truth, 2, smooth = 2)$error, 1e-8)
  dated <- x
  dimnames(dated)[[2]] <- as_labels(.POSIXct(1e5 * as.numeric(dimnames(x)[[2]]), "UTC"))
  expect_equal(cp_als(dated, 2, smooth = 2, nonneg = TRUE)$weights, fit$weights, tolerance = 1e-3)
  slices <- lapply(1:6, function(slice) x[, , slice])
  expect_false(anyNA(parafac2_als(slices, 2, smooth = "columns")$factors$columns))
})

test_that("symmetric modes share one factor, at a stationary point", {
  withr::local_seed(4)
  shared <- draw_noise(c(9, 3))
  x <- tensor_kruskal(list(shared, draw_noise(c(6, 3)), shared)) + draw_noise(c(9, 6, 9), 0.5)
  for (data in list(x, replace(x, slice.index(x, 1) == slice.index(x, 3), NA))) {
    fit <- cp_als(data, 3, symmetric = c(1, 3), ridge = 0, tol = 1e-15)
    expect_identical(fit$factors[[1]], fit$factors[[3]])
    slopes <- lapply(
      c(1, 3), compute_naive_mttkrp, x = replace_na_with_zero(residuals(fit)), factors = fit$factors
    )
    expect_lt(max(abs(slopes[[1]] + slopes[[2]])), 1e-4)
    expect_gt(max(abs(slopes[[1]])), 0.1)
    expect_non_increasing(update(fit, init = "random", tol = 0, max_iter = 20)$trace)
  }
  expect_lt(cp_als(tensor_kruskal(list(shared, shared, shared)), 3, symmetric = TRUE)$error, 1e-9)
  indefinite <- shared %*% (c(2, -1, 1) * t(shared))
  spectral <- cp_als(indefinite, 3, symmetric = 1:2, orthogonal = 1)
  expect_equal(spectral$weights, svd(indefinite)$d[1:3], tolerance = 1e-6)
})

test_that("gmmm() takes the same constraints", {
  withr::local_seed(5)
  scores <- abs(draw_noise(c(40, 2)))
  times <- cumsum(stats::runif(50, 0.2, 2))
  truth <- tcrossprod(scores, 3 * exp(-outer(times / max(times), c(0.3, 0.65), `-`)^2 / 0.02))
  x <- structure(truth + draw_noise(dim(truth)), dimnames = list(NULL, times))
  x[, 20] <- NA
  blocks <- list(a = gmmm_block(x, c("sample", "time")), b = simulate_table(scores, 10, 0.3))
  fits <- sapply(c("ridge", shape_constraint_names), simplify = FALSE, function(penalty) {
    gmmm(blocks, penalty = c(time = penalty))
  })
  errors <- vapply(
    fits, function(fit) compute_relative_error(fitted(fit)$a[, -20], truth[, -20]), 1
  )
  expect_lt(max(errors[c("smooth", "unimodal")]), 0.9 * errors[["ridge"]])
  expect_lt(compute_relative_error(fitted(fits$smooth)$a[, 20], truth[, 20]), 0.3)
  expect_identical(unname(apply(fits$unimodal$factors$time[-20, ], 2, count_peaks)), c(1L, 1L))
  expect_equal(crossprod(fits$orthogonal$factors$time[-20, ])[1, 2], 0)
  expect_equal(predict(fits$smooth, blocks)$fitted$b, fitted(fits$smooth)$b, tolerance = 0.02)
  expect_rankfold_error(
    gmmm(blocks, lambda = 1, penalty = c(time = "smooth")), "argument", "`lambda = NULL`"
  )
})

test_that("combinations that make no sense are rejected", {
  expect_rankfold_error(
    cp_als(iris3, 2, orthogonal = 1, nonneg = TRUE), "argument", "cannot both hold for mode 1"
  )
  expect_rankfold_error(cp_als(iris3, 4, orthogonal = 3), "argument", "has 3 and `rank` is 4")
  expect_rankfold_error(cp_als(iris3, 2, smooth = 2), "argument", "\"Sepal L.\"")
  expect_rankfold_error(cp_als(iris3, 2, symmetric = 1:2), "argument", "mode 1 (50) and mode 2 (4)")
  expect_rankfold_error(
    cp_als(diag(3), 2, symmetric = TRUE, orthogonal = 1, nonneg = 2), "argument", "cannot both"
  )
  expect_rankfold_error(
    cp_als(diag(3), 2, orthogonal = 1, known = list(1:3, NULL)), "argument", "`known`"
  )
})

test_that("a unimodal mode follows its numeric labels in every model", {
  x <- outer(outer(1:5, stats::dnorm(1:12, 6, 2)), 1:3)
  dimnames(x) <- list(sample = NULL, time = 1:12, batch = NULL)
  x <- x[, sort(colnames(x)), ]
  expect_lt(run_with_seed(cp_als(x, 1, unimodal = "time"))$error, 1e-6)
  expect_gt(run_with_seed(cp_als(unname(x), 1, unimodal = 2))$error, 0.01)
  expect_lt(run_with_seed(parafac2_als(x, 1, unimodal = 2))$error, 1e-6)
  expect_rankfold_error(
    parafac2_als(aperm(x, c(2, 1, 3)), 1, unimodal = 1), "label", "order of their labels"
  )
  noisy <- x + run_with_seed(draw_noise(dim(x), 0.01))
  block <- gmmm_block(noisy, modes = names(dimnames(x)), offsets = FALSE)
  fit <- run_with_seed(gmmm(block, penalty = c(time = "unimodal")))
  expect_lt(compute_relative_error(fitted(fit)[[1]], x), 0.05)
})
