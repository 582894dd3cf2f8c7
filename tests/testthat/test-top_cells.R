test_that("top cells are the highest fitted values among the unobserved", {
  withr::local_seed(1)
  x <- mask_cells(draw_low_rank(c(20, 7, 6), 2) + draw_noise(c(20, 7, 6), 0.1), 0.3)
  fits <- list(cp_als(x, 2), cp_als(as_sparse(x, "missing"), 2), tucker_als(x, 2), gmmm(list(x)))
  for (fit in fits) {
    top <- top_cells(fit, c(9, 2), 4)
    fitted <- unname(get_fitted_array(fit))
    get_top_values <- function(row) sort(fitted[row, , ][is.na(x[row, , ])], decreasing = TRUE)[1:4]
    expect_equal(top$.fitted, c(get_top_values(9), get_top_values(2)))
    expect_equal(fitted[sapply(top[1:3], function(key) as.integer(paste(key)))], top$.fitted)
  }
  expect_identical(nrow(top_cells(fits[[1]], 1:20, 100)), sum(is.na(x)))
})

test_that("an unknown user gets the films' offsets, and zeros may count as unseen", {
  withr::local_seed(1)
  stars <- draw_low_rank(c(80, 30), 2) + rep(seq(-3, 3, length.out = 30), each = 80) +
    draw_noise(c(80, 30))
  dimnames(stars) <- list(user = paste0("u", 1:80), film = paste0("f", 1:30))
  fit <- gmmm(list(ratings = mask_cells(stars, 0.5)))
  top <- top_cells(fit, "nobody", 5)
  block <- fit$blocks$ratings
  expect_identical(paste(top$user), rep("nobody", 5))
  expect_equal(top$.fitted, unname(sort(block$intercept + block$effects[[2]], TRUE)[1:5]))

  bought <- draw_counts(draw_low_rank(c(30, 20), 2, stats::rexp))
  fit <- cp_als(as_sparse(bought, "zero"), 2, loss = "poisson")
  expect_identical(nrow(top_cells(fit, 3)), 0L)
  expect_equal(top_cells(fit, 3, 1, zeros = TRUE)$.fitted, max(fitted(fit)[3, bought[3, ] == 0]))
  expect_rankfold_error(top_cells(fit, NA), "argument", "`level`")
})

test_that("the largest values of rows are found in order, past NA", {
  x <- run_with_seed(mask_cells(draw_noise(c(37, 50)), 0.8))
  plain <- apply(x, 1, function(row) replace_na_with_zero(order(-row, na.last = NA)[1:12]))
  expect_equal(core_find_top_k_in_rows(x, 37, 12, new_control()), plain)
})
