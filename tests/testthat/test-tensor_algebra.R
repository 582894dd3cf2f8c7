test_that("unfolding has Kolda and Bader's order, and folding undoes it", {
  expect_identical(tensor_unfold(array(1:24, c(3, 4, 2)), 2)[1, ], c(1:3, 13:15))
  for (size in list(c(3, 1), c(70, 3, 45), c(2, 90, 1, 67))) {
    x <- run_with_seed(draw_noise(size))
    for (mode in seq_along(size)) {
      expect_identical(tensor_unfold(x, mode), compute_naive_unfolding(x, mode))
      expect_identical(tensor_fold(tensor_unfold(x, mode), mode, size), x)
    }
  }
  expect_identical(rownames(tensor_unfold(HairEyeColor, "Eye")), dimnames(HairEyeColor)$Eye)
})

test_that("the products agree with base R", {
  f <- run_with_seed(draw_factors(c(4, 3, 5), 2))
  expect_equal(tensor_outer(1:2, c(a = 1, b = 3), 4:6), outer(outer(1:2, c(a = 1, b = 3)), 4:6))
  expect_equal(
    tensor_khatri_rao(f[[1]], f[[2]])[, 2], as.vector(kronecker(f[[1]][, 2], f[[2]][, 2]))
  )
  expect_equal(
    tensor_unfold(tensor_kruskal(f, 2:3), 1),
    f[[1]] %*% (2:3 * t(tensor_khatri_rao(f[[3]], f[[2]])))
  )
})

test_that("bad input raises an error that names it", {
  expect_rankfold_error(tensor_unfold(iris3, 4), "argument", "`mode` must be a number from 1 to 3")
  expect_rankfold_error(tensor_fold(diag(3), 1, c(3, 2, 2)), "data", "call for 3 x 4")
  expect_rankfold_error(tensor_khatri_rao(diag(2), diag(3)), "argument", "equally many columns")
})

test_that("a product neither overflows nor gives NaN silently", {
  expect_rankfold_error(tensor_outer(1e300, 1e300), "limit", "largest number")
  expect_rankfold_error(tensor_khatri_rao(1e300, 1e300), "limit", "largest number")
  expect_false(any(is.nan(tensor_outer(c(NaN, 1), 1:2))))
})
