# The answers of version 0.5.0, as literal numbers. Each problem has one optimum that every start
# reaches, so the numbers depend on the model and its objective, but not on the seed, the search,
# the kernel path or the BLAS. A change to one of them is a change to what users get.

# RANKFOLD_FIT_SEED changes the seed of the fits, and leaves the data as it is.
with_fit_seed <- function(code) {
  run_with_seed(code, as.integer(Sys.getenv("RANKFOLD_FIT_SEED", "1")))
}

# The fitted values at 10%, 50% and 90% of the cells, in storage order.
get_fitted_sample <- function(fit) {
  values <- unlist(fitted(fit), use.names = FALSE)
  values[round(c(0.1, 0.5, 0.9) * length(values))]
}

# The error is stationary at an optimum, so it has a tighter tolerance than the parameters.
expect_decomposition <- function(fit, error, weights, fitted, tolerance = 2e-4) {
  testthat::expect_true(fit$converged)
  testthat::expect_equal(fit$error, error, tolerance = 1e-5)
  testthat::expect_equal(unname(fit$weights), weights, tolerance = tolerance)
  testthat::expect_equal(get_fitted_sample(fit), fitted, tolerance = tolerance)
}

small_size <- c(14, 12, 10)
small_tensor <- run_with_seed(
  simulate_weighted_cp(c(3, 2, 1), small_size) + draw_noise(small_size, 0.5)
)
large_tensor <- run_with_seed(simulate_weighted_cp(c(3, 1, 0.3), c(50, 40, 30)))

test_that("CP and its rank selection give the released answer", {
  selection <- with_fit_seed(cp_select(small_tensor, 1:4))
  expect_identical(selection$rank, 3L)
  errors <- unname(vapply(selection$fits[1:3], `[[`, 1, "error"))
  expect_equal(errors, c(0.6815705, 0.3414767, 0.2032633), tolerance = 1e-5)
  for (fit in list(selection$fit, with_fit_seed(cp_als(small_tensor, 3)))) {
    expect_decomposition(
      fit, 0.2032633, c(73.85449, 61.72925, 28.20039), c(0.3281227, 8.583068, 9.076298)
    )
  }
})

test_that("CP with missing cells gives the released answer", {
  x <- run_with_seed(mask_cells(small_tensor, 0.3), 2)
  expect_decomposition(
    with_fit_seed(cp_als(x, 3)),
    0.1999616, c(73.39884, 61.45254, 28.13714), c(0.1503604, 8.573548, 8.887495)
  )
})

test_that("non-negative CP gives the released answer, with active constraints", {
  draw_rectified <- function(count) pmax(stats::rnorm(count, 0.5), 0)
  x <- run_with_seed(draw_low_rank(small_size, 2, draw_rectified) + draw_noise(small_size, 0.3))
  fit <- with_fit_seed(cp_als(x, 2, nonneg = TRUE))
  expect_decomposition(fit, 0.1707595, c(52.95542, 40.15012), c(0, 0, 0))
  expect_equal(fitted(fit)[c(20, 500, 1300)], c(0.3676331, 0.3908554, 0.4368575), tolerance = 2e-4)
  expect_identical(sum(unlist(fit$factors) == 0), 10L)
})

test_that("CP with the absolute loss gives the released answer", {
  x <- run_with_seed(simulate_outliers(small_size, 2, sd = 0.1)$x)
  expect_decomposition(
    with_fit_seed(cp_als(x, 2, loss = "absolute")),
    0.8727769, c(34.45283, 21.88546), c(-0.01419032, -0.9422107, -3.53877), tolerance = 5e-4
  )
})

test_that("Poisson CP gives the released answer", {
  x <- run_with_seed(draw_counts(3 * draw_low_rank(small_size, 2, stats::rexp)))
  expect_decomposition(
    with_fit_seed(cp_als(x, 2, loss = "poisson")),
    0.217056, c(436.9755, 221.1749), c(16.95165, 66.48883, 44.11896)
  )
})

test_that("CP of a tensor that is compressed, or read in chunks, gives the released answer", {
  for (x in list(large_tensor, chunked_tensor(save_chunks(large_tensor, 3)))) {
    expect_decomposition(
      with_fit_seed(cp_als(x, 3)),
      0.03561181, c(642.9784, 237.2055, 66.2279), c(1.659202, 0.3869714, -2.372118)
    )
  }
  x <- run_with_seed(mask_cells(large_tensor, 0.2), 2)
  expect_decomposition(
    with_fit_seed(cp_als(x, 3)),
    0.03558255, c(642.9604, 237.2199, 66.25439), c(1.657696, 0.3871473, -2.375354)
  )
})

test_that("PARAFAC2 gives the released answer, with and without missing cells", {
  slices <- run_with_seed(simulate_parafac2(rank = 2, sd = 0.1)$x)
  expect_decomposition(
    with_fit_seed(parafac2_als(slices, 2)),
    0.09100863, c(25.26079, 14.4494), c(-1.480462, 0.3803353, 0.008209023)
  )
  incomplete <- run_with_seed(lapply(slices, mask_cells, 0.15), 2)
  expect_decomposition(
    with_fit_seed(parafac2_als(incomplete, 2)),
    0.09121769, c(25.36415, 14.43559), c(-1.483522, 0.3804919, 0.008901013), tolerance = 5e-4
  )
})

test_that("Tucker gives the released answer, at given and chosen ranks and with missing cells", {
  expect_tucker <- function(fit, rank, error, core_norm, fitted) {
    expect_identical(fit$rank, rank)
    expect_equal(fit$error, error, tolerance = 1e-5)
    expect_equal(sqrt(sum(fit$core^2)), core_norm, tolerance = 1e-5)
    expect_equal(get_fitted_sample(fit), fitted, tolerance = 2e-4)
  }
  expect_tucker(
    with_fit_seed(tucker_als(iris3, c(3, 2, 2))),
    c(3L, 2L, 2L), 0.07319403, 97.40731, c(3.130696, 2.761339, 5.418905)
  )
  ranks <- c(3L, 2L, 4L)
  x <- run_with_seed(draw_tucker(c(16, 14, 12), ranks) + draw_noise(c(16, 14, 12), 0.5))
  expect_tucker(
    with_fit_seed(tucker_als(x)), ranks, 0.144761, 180.7627, c(-1.175548, 0.3749689, 2.630485)
  )
  incomplete <- run_with_seed(mask_cells(x, 0.3), 2)
  expect_tucker(
    with_fit_seed(tucker_als(incomplete, ranks)),
    ranks, 0.1376631, 180.526, c(-1.145272, 0.3690891, 2.55945)
  )
})

outlier_matrix <- run_with_seed(simulate_outliers(c(50, 20), 2, 0.015, sd = 0.1)$x)
outlier_cells <- c(129, 183, 208, 233, 273, 409, 441, 596, 611, 614, 680, 741, 792, 817, 833)

test_that("RPMTF's mixture model gives the released answer", {
  fit <- with_fit_seed(rpmtf(outlier_matrix, tol = 1e-8))
  expect_identical(fit$rank, 2L)
  expect_equal(which(rpmtf_outliers(fit)), outlier_cells)
  expect_equal(svd(fitted(fit))$d[1:2], c(25.32631, 18.86163), tolerance = 2e-5)
  expect_equal(get_fitted_sample(fit), c(-0.6385969, 1.740185, 0.01691866), tolerance = 2e-4)
  expect_equal(stats::median(fit$noise), 0.101733, tolerance = 5e-4)
  expect_equal(fit$mixture$bound, -236.8887, tolerance = 2e-5)
  default_fit <- with_fit_seed(rpmtf(outlier_matrix))
  expect_equal(which(rpmtf_outliers(default_fit)), outlier_cells)
  expect_equal(fitted(default_fit), fitted(fit), tolerance = 2e-3)
})

test_that("RPMTF's Laplace model gives the released answer", {
  fit <- with_fit_seed(rpmtf(outlier_matrix, 2, lambda = 1))
  expect_identical(fit$rank, 2L)
  expect_equal(which(rpmtf_outliers(fit)), outlier_cells)
  expect_equal(svd(fitted(fit))$d[1:2], c(25.33052, 18.89369), tolerance = 2e-4)
  expect_equal(get_fitted_sample(fit), c(-0.6188131, 1.73038, 0.01942676), tolerance = 1e-3)
  expect_equal(utils::tail(fit$trace, 1), 183.7869, tolerance = 2e-4)
})

# `components` is each component's type, named by the blocks that use it.
expect_gmmm <- function(fit, components, weight_sums, explained, fitted, objective) {
  testthat::expect_identical(
    stats::setNames(fit$components$type, fit$components$blocks), components
  )
  testthat::expect_equal(unname(colSums(abs(fit$weights))), weight_sums, tolerance = 5e-4)
  testthat::expect_equal(unname(fit$explained), explained, tolerance = 1e-4)
  testthat::expect_equal(get_fitted_sample(fit), fitted, tolerance = 5e-4)
  testthat::expect_equal(utils::tail(fit$trace, 1), objective, tolerance = 1e-5)
}

gaussian_blocks <- run_with_seed(simulate_blocks(rows = 60, widths = rep(15, 3)))
individual_components <- c(b = "individual", c = "individual", a = "individual")

test_that("variational GMMM gives the released answer", {
  fit <- with_fit_seed(gmmm(gaussian_blocks, tol = 1e-10))
  expect_gmmm(
    fit,
    components = c(`a, b, c` = "global", `b, c` = "local", `a, b` = "local", individual_components),
    weight_sums = c(2.824309, 2.076569, 1.628763, 1.134636, 0.9711046, 0.8771872),
    explained = c(0.9151605, 0.9487832, 0.8714282),
    fitted = c(0.6227704, 1.165359, -0.04934074),
    objective = -750.4574
  )
  default_fit <- with_fit_seed(gmmm(gaussian_blocks))
  expect_identical(default_fit$components, fit$components)
  expect_equal(fitted(default_fit), fitted(fit), tolerance = 5e-3)
})

test_that("GMMM of mixed families gives the released answer", {
  blocks <- run_with_seed({
    scores <- draw_noise(c(100, 2))
    list(
      a = simulate_table(scores, 15, 0.5),
      b = draw_log_link_counts(1 + simulate_table(scores, 20, 0) / 2),
      c = draw_binomial(2 * simulate_table(scores[, 1, drop = FALSE], 20, 0))
    )
  })
  fit <- with_fit_seed(gmmm(blocks, tol = 1e-10))
  expect_identical(
    vapply(fit$blocks, `[[`, "", "family"),
    c(a = "gaussian", b = "negative_binomial", c = "bernoulli")
  )
  expect_gmmm(
    fit,
    components = c(`a, b, c` = "global", `a, b` = "local"),
    weight_sums = c(3.019906, 1.472881),
    explained = c(0.7571078, 0.5658885, 0.2001791),
    fitted = c(-0.8066705, 1.580774, 0.8509036),
    objective = -6254.925
  )
})

test_that("GMMM with a numeric `lambda` gives the released answer", {
  expect_gmmm(
    with_fit_seed(gmmm(gaussian_blocks, lambda = 3)),
    components = c(`b, c` = "local", `a, b, c` = "global", `a, b` = "local", individual_components),
    weight_sums = c(9.424117, 11.34557, 8.498362, 5.82988, 5.47655, 5.332645),
    explained = c(0.959215, 0.9633077, 0.9592246),
    fitted = c(0.5860454, 1.162872, -0.05446201),
    objective = 455.6632
  )
})
