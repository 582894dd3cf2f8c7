compute_naive_deviance <- function(x, rates) {
  2 * sum(stats::dpois(x, x, log = TRUE) - stats::dpois(x, rates, log = TRUE), na.rm = TRUE)
}

test_that("accelerate = FALSE gives the plain multiplicative updates, dense or sparse", {
  withr::local_seed(1)
  for (level in c(1, 0.03)) {
    x <- draw_counts(level * draw_low_rank(c(19, 11, 9), 2, stats::rexp))
    for (counts in list(x, mask_cells(x, 0.3))) {
      factors <- start <- draw_factors(dim(x), 2, stats::runif)
      for (mode in rep(1:3, 3)) {
        ratios <- replace_na_with_zero(counts / compute_naive_kruskal(factors))
        factors[[mode]] <- factors[[mode]] *
          compute_naive_mttkrp(ratios, factors, mode) /
            compute_naive_mttkrp(1 - is.na(counts), factors, mode)
      }
      for_each_kernel_path(function() {
        for (data in list(counts, as_sparse(counts, "zero"), as_sparse(counts, "missing"))) {
          fit <- cp_als(
            data, 2,
            loss = "poisson", ridge = 0, init = start, accelerate = FALSE, max_iter = 3, tol = 0
          )
          expect_equal(unname(fitted(fit)), compute_naive_kruskal(factors))
          expect_equal(fit$deviance, compute_naive_deviance(counts, compute_naive_kruskal(factors)))
        }
      })
    }
  }
})

test_that("the default fit finds the rates, and its objective never rises", {
  withr::local_seed(2)
  truth <- draw_factors(c(25, 20, 15), 3, stats::rexp)
  x <- draw_counts(tensor_kruskal(truth))
  for (data in list(x, mask_cells(x, 0.5), replace(x, 1, 1e6))) {
    fit <- cp_als(data, 3 + any(data > 1e5, na.rm = TRUE), loss = "poisson")
    expect_gt(cp_match(truth, fit)$score, 0.98)
    expect_equal(fit$deviance, compute_naive_deviance(data, fitted(fit)))
    expect_non_increasing(c(fit$lead_in, fit$trace))
    expect_equal(predict(fit, data), fit$factors[[1]], tolerance = 1e-3)
  }
  independent <- tensor_outer(rowSums(x), rowSums(colSums(x)), colSums(x, dims = 2)) / sum(x)^2
  expect_equal(fitted(cp_als(x, 1, loss = "poisson")), independent)
  twice <- cp_als(x, 2, loss = "poisson", weights = array(c(2, rep(1, 24)), dim(x)))
  repeated <- cp_als(x[c(1:25, 1), , ], 2, loss = "poisson")
  expect_equal(fitted(twice), fitted(repeated)[1:25, , ], tolerance = 1e-3)
  expect_identical(cp_als(0 * x, 2, loss = "poisson")$weights, c(0, 0))
  expect_identical(cp_select(x, 2:4, loss = "poisson")$rank, 3L)
  intervals <- confint(cp_bootstrap(cp_als(x, 3, loss = "poisson"), times = 40))
  expect_gt(
    mean(intervals$conf.low < intervals$estimate & intervals$estimate < intervals$conf.high), 0.9
  )
})

test_that("a tensor of 1e15 cells costs only its counts", {
  withr::local_seed(3)
  group <- rep(0:1, 3000)
  events <- data.frame(i = sample(40, 6000, TRUE), n = 1)
  events[c("j", "k")] <- replicate(2, 10 * group + sample(12, 6000, TRUE), simplify = FALSE)
  events$n[1] <- NA
  events[c("i", "j", "k")] <- lapply(events[c("i", "j", "k")], factor, 1:1e5)
  x <- sparse_tensor(events, "n", "zero")
  fit <- cp_als(x, 2, loss = "poisson", starts = 1)
  expect_true(fit$converged)
  expect_equal(sum(fit$weights * Reduce(`*`, lapply(fit$factors, colSums))), 6000, tolerance = 0.01)
  smaller <- sparse_tensor(
    transform(droplevels(events[-1, ]), j = factor(j, 1:2000), k = factor(k, 1:2000)), "n", "zero"
  )
  expect_identical(cp_select(smaller, 1:3, loss = "poisson")$rank, 2L)
})

test_that("what is not a count is rejected", {
  expect_rankfold_error(cp_als(iris3, 1, loss = "poisson"), "data", "5.1 at [1, 1, 1]")
  expect_rankfold_error(cp_als(-diag(2), 1, loss = "poisson"), "data", "-1 at [1, 1]")
  expect_rankfold_error(cp_als(diag(3), 1, loss = "poisson", smooth = 1), "argument", "`smooth`")
})
