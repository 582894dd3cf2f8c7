test_that("true components replicate, and one of noise does not", {
  withr::local_seed(1)
  x <- simulate_eems(30, 2)$x
  for (data in list(x, as_sparse(mask_cells(x, 0.5), "missing"), as_sparse(x, "zero"))) {
    expect_true(all(cp_split_half(cp_als(data, 2), splits = 3)$validated))
  }
  halves <- cp_split_half(cp_als(simulate_weighted_cp(c(2, 1)), 3))
  expect_identical(halves$validated, c(C1 = TRUE, C2 = TRUE, C3 = FALSE))
  expect_output(print(halves), "of the splits for: C3")
  expect_rankfold_error(
    cp_split_half(cp_als(x[1, , , drop = FALSE], 1)), "argument", "sample has 1"
  )
})

test_that("the table has the cosines between the halves' loadings", {
  x <- aperm(run_with_seed(simulate_eems(sd = 0.2)$x), c(2, 1, 3))
  halves <- run_with_seed(cp_split_half(cp_als(x, 3), "sample", splits = 2))
  expect_identical(dim(tidy(halves)), c(12L, 4L))
  rows <- subset(halves$table, split == 2 & mode == "excitation")
  pair <- lapply(halves$halves[[2]], `[[`, "excitation")
  expect_equal(rows$congruence, colSums(pair[[1]] * pair[[2]]))
})
