get_rank_bounds <- function(x) {
  unlist(
    run_with_seed(tensor_rank(x))[c("lower", "rank", "border_rank", "exact")], use.names = FALSE
  )
}

test_that("matrices, zeros and the W tensor have their known ranks", {
  expect_equal(get_rank_bounds(run_with_seed(draw_low_rank(c(40, 30), 4))), c(4, 4, 4, TRUE))
  expect_equal(get_rank_bounds(array(0, 2:4)), c(0, 0, 0, TRUE))
  expect_equal(get_rank_bounds(array(1, 2:4)), c(1, 1, 1, TRUE))
  w <- array(c(0, 1, 1, 0, 1, 0, 0, 0), c(2, 2, 2))
  expect_equal(get_rank_bounds(w), c(3, 3, 2, TRUE))
  result <- run_with_seed(tensor_rank(w), 2)
  expect_lt(compute_relative_error(fitted(result$border_fit), w), 1e-3)
  expect_gt(result$border_fit$weights[1], 10)
  expect_output(print(result), "not a proof")
})

test_that("a 2 x 2 x 2 tensor has the rank that its hyperdeterminant says", {
  for (seed in 1:25) {
    x <- run_with_seed(draw_noise(c(2, 2, 2)), seed)
    mixed <- det(x[, , 1] + x[, , 2]) - det(x[, , 1]) - det(x[, , 2])
    rank <- if (mixed^2 > 4 * det(x[, , 1]) * det(x[, , 2])) 2 else 3
    expect_equal(get_rank_bounds(x), c(rank, rank, rank, TRUE))
  }
})

test_that("2 x 2 matrices can be multiplied with 7 products, which is not called exact", {
  index <- expand.grid(i = 1:2, j = 1:2, k = 1:2)
  x <- array(0, c(4, 4, 4))
  x[cbind(index$i + 2 * index$j - 2, index$j + 2 * index$k - 2, index$i + 2 * index$k - 2)] <- 1
  expect_equal(get_rank_bounds(x), c(6, 7, 7, FALSE))
  expect_lt(compute_relative_error(fitted(run_with_seed(tensor_rank(x))$fit), x), 1e-10)
})
