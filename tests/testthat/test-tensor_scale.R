test_that("centring and scaling leave out missing cells", {
  x <- tensor_scale(run_with_seed(mask_cells(iris3, 0.1)), center = 1, scale = 2)
  expect_equal(max(abs(apply(x, 2:3, mean, na.rm = TRUE))), 0)
  expect_equal(unname(apply(x^2, 2, mean, na.rm = TRUE)), rep(1, 4))
  expect_identical(range(tensor_scale(matrix(0.1, 7, 2), center = 1, scale = 2)), c(0, 0))
})

test_that("predict() treats raw data as the fit's data was treated, and only once", {
  for (steps in list(list(center = 1, scale = 2), list(center = 2, scale = 1))) {
    x <- do.call(tensor_scale, c(list(iris3), steps))
    fit <- run_with_seed(cp_als(x, 2))
    expect_equal(predict(fit, iris3[3:5, , ]), fit$factors[[1]][3:5, ], tolerance = 1e-4)
    expect_equal(predict(fit, x[3:5, , ]), predict(fit, iris3[3:5, , ]))
    expect_equal(predict(fit, x[3, , ]), predict(fit, iris3[3, , ]))
  }
  blocks <- run_with_seed(simulate_blocks())
  fit <- run_with_seed(gmmm(lapply(blocks, tensor_scale, center = 1, scale = 2)))
  expect_equal(predict(fit, blocks)$scores, fit$factors$sample, tolerance = 0.02)
})

test_that("a fit to part of a scaled tensor records the steps of that part", {
  part <- tensor_scale(iris3, center = 1, scale = 2)[1:30, 2:4, ]
  fit <- run_with_seed(cp_als(part, 1))
  expect_equal(predict(fit, iris3[1:30, 2:4, ]), fit$factors[[1]], tolerance = 1e-4)
})
