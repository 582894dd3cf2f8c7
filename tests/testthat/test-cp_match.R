test_that("order, signs and scales do not matter", {
  factors <- run_with_seed(draw_factors(c(9, 8, 7), 4))
  other <- lapply(factors, function(factor) -3 * factor[, c(3, 1, 4, 2)])
  expect_equal(cp_match(factors, other)[1:2], list(score = 1, order = c(2, 4, 1, 3)))
  expect_identical(cp_match(factors, lapply(other, `[`, , 1:2))$order, c(2L, NA, 1L, NA))
  expect_rankfold_error(cp_match(factors, factors[3:1]), "argument", "7 x 8 x 9")
})

test_that("the assignment is the best of all", {
  orders <- as.matrix(expand.grid(rep(list(1:5), 4)))
  orders <- orders[apply(orders, 1, anyDuplicated) == 0, ]
  for (seed in 1:20) {
    cost <- run_with_seed(draw_noise(c(4, 5)), seed)
    sum_costs <- function(order) sum(cost[cbind(1:4, order)])
    expect_equal(sum_costs(solve_assignment(max(cost) - cost)), min(apply(orders, 1, sum_costs)))
  }
})
