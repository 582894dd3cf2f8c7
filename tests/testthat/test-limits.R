# `make limits` runs this file under a cap on memory and time.

# One stored cell among `size` levels of each mode.
create_one_cell_tensor <- function(size, absent = "zero", order = 3) {
  cells <- stats::setNames(rep(list(factor(1, seq_len(size))), order), letters[seq_len(order)])
  sparse_tensor(data.frame(cells, n = 1e4), "n", absent)
}

test_that("ranks, starts, threads and modes past their limits are rejected", {
  for (model in models) {
    expect_rankfold_error(model(volcano, 1e6), "limit", "1,000,000, past the limit of 2,000")
    expect_rankfold_error(model(volcano, starts = 10001), "limit", "limit of 10,000")
    expect_rankfold_error(model(volcano, threads = 257), "limit", "limit of 256")
    expect_rankfold_error(model(array(1, rep(1, 33))), "limit", "limit of 32")
    expect_rankfold_error(model(volcano * 1e-300), "limit", "1e-290")
    expect_rankfold_error(model(volcano * 1e300), "data", "1e300")
  }
})

test_that("a working array past its limit is rejected", {
  x <- replace(matrix(1, 20000, 3), 1, NA)
  for (model in models[c("cp", "rpmtf", "gmmm")]) {
    expect_rankfold_error(model(x, 1000), "limit", "past the limit of 2e+09")
  }
  # These two need less memory for `x`, and have lower limits.
  expect_rankfold_error(
    tucker_als(create_one_cell_tensor(1e5), 1000), "limit", "past the limit of 500,000,000"
  )
  expect_rankfold_error(
    parafac2_als(list(matrix(1, 2e5, 3)), 1000), "limit", "limit of 100,000,000"
  )
  expect_rankfold_error(rpmtf(volcano, 300, method = "em"), "limit", "past the limit of 2e+09")
})

test_that("a huge sparse tensor costs only its cells, and is never made dense", {
  huge <- create_one_cell_tensor(1e5)
  too_large <- "1e+15 cells, past the limit of"
  fit <- run_with_seed(cp_als(huge, 1))
  expect_equal(predict(fit, at = cbind(1, 1, 1)), 1e4)
  expect_rankfold_error(fitted(fit), "limit", too_large)
  expect_rankfold_error(residuals(fit), "limit", too_large)
  expect_rankfold_error(
    fitted(run_with_seed(gmmm(create_one_cell_tensor(1e5, "missing"), 1))), "limit", too_large
  )
  expect_rankfold_error(as.array(huge), "limit", too_large)
  expect_rankfold_error(
    dense_tensor(data.frame(i = 1:1e5, j = 1:1e5, k = 1:1e5, n = 1), "n"), "limit", too_large
  )
  expect_rankfold_error(rpmtf(huge), "limit", too_large)
  expect_rankfold_error(parafac2_als(huge, 1), "limit", too_large)
  expect_rankfold_error(fitted(run_with_seed(tucker_als(huge, 1))), "limit", too_large)
  expect_rankfold_error(tensor_scale(huge, 1), "limit", too_large)
  expect_rankfold_error(tensor_unfold(huge, 1), "limit", too_large)
  expect_rankfold_error(cp_als(huge, 1, loss = "absolute"), "limit", "every absent zero")
  expect_rankfold_error(gmmm(gmmm_block(huge, family = "poisson")), "limit", "every absent zero")
  expect_rankfold_error(
    gmmm(create_one_cell_tensor(1e4, order = 2), lambda = "cv"),
    "limit",
    "past the limit of 30,000,000"
  )
})

test_that("products, ranks and cores past their limits are rejected", {
  long <- numeric(1e5)
  expect_rankfold_error(
    tensor_outer(long, long, long), "limit", "1e+15 cells, past the limit of 4e+09"
  )
  expect_rankfold_error(tensor_kruskal(list(long, long)), "limit", "past the limit of 4e+09")
  expect_rankfold_error(tensor_khatri_rao(long, long), "limit", "1e+10 cells")
  expect_rankfold_error(tensor_rank(array(1, c(20, 20, 20))), "limit", "past the limit of 1,000")
  fit <- run_with_seed(cp_als(draw_noise(rep(2, 8)), 10, max_iter = 1))
  expect_rankfold_error(cp_consistency(fit), "limit", "past the limit of 10,000,000")
})
