# The structure search on many blocks, and at the maximum rank.

# Each block has the two global components, and the individual one in its column of `individual`.
simulate_many_blocks <- function(individual, column_count) {
  global <- draw_noise(c(nrow(individual), 2))
  lapply(seq_len(ncol(individual)), function(block) {
    simulate_table(cbind(global, individual[, block]), column_count, 0.5)
  })
}

count_types <- function(fit) unlist(glance(fit)[c("global", "local", "individual")])

test_that("the rank does not diverge on many blocks", {
  blocks <- run_with_seed(simulate_many_blocks(draw_noise(c(100, 30)), 10))
  expect_equal(count_types(gmmm(blocks)), c(global = 2, local = 0, individual = 30))
})

test_that("more components than half the rows leave the global ones intact", {
  blocks <- run_with_seed(simulate_many_blocks(draw_noise(c(40, 24)), 6))
  fit <- gmmm(blocks)
  expect_equal(count_types(fit)[["global"]], 2)
  expect_lte(abs(fit$rank - 26), 2)
})

test_that("at the maximum rank, global components stay global beside stronger omitted ones", {
  blocks <- run_with_seed(simulate_many_blocks(1.2 * draw_noise(c(100, 10)), 20))
  expect_equal(count_types(gmmm(blocks, 2)), c(global = 2, local = 0, individual = 0))
})

test_that("at the maximum rank, a weight below the omitted components is dropped", {
  blocks <- run_with_seed({
    scores <- draw_noise(c(1000, 5))
    list(
      a = simulate_table(scores[, 1:3] %*% diag(c(10, 10, 1)), 30, 0.5),
      b = simulate_table(scores[, c(1, 2, 4, 5)] %*% diag(c(10, 0.4, 10, 1)), 30, 0.5)
    )
  })
  expect_equal(count_types(gmmm(blocks))[["global"]], 2)
  expect_equal(count_types(gmmm(blocks, 3)), c(global = 1, local = 0, individual = 2))
})

test_that("a model of rank 0 without effects is evaluated within each tile", {
  x <- run_with_seed(draw_log_link_counts(simulate_table(draw_noise(c(1500, 1)), 40, 0) / 2))
  expect_identical(gmmm(gmmm_block(x, family = "poisson", offsets = FALSE))$rank, 1L)
})
