test_that("new slices are scored on the scale of the factors, under the fit's settings", {
  x <- run_with_seed(
    mask_cells(draw_low_rank(c(12, 30, 20), 2, stats::rexp) + draw_noise(c(12, 30, 20), 0.3), 0.1)
  )
  for (settings in list(
    list(),
    list(nonneg = TRUE),
    list(ridge = 0.01),
    list(loss = "absolute"),
    list(loss = "absolute", ridge = 0.01)
  )) {
    fit <- run_with_seed(do.call(cp_als, c(list(x, 2), settings)))
    expect_equal(predict(fit, x), fit$factors[[1]], tolerance = 1e-3)
    one_by_one <- t(apply(x, 3, function(slice) predict(fit, slice, mode = 3)))
    expect_equal(one_by_one, fit$factors[[3]], tolerance = 5e-4)
  }
  expect_identical(
    predict(run_with_seed(cp_als(x, 2, nonneg = TRUE)), -abs(x[1, , ])), matrix(0, 1, 2)
  )
})

test_that("labels decide what new data and cells mean", {
  fit <- run_with_seed(cp_als(iris3, 2))
  expect_equal(predict(fit, iris3[1:3, 4:1, c(2, 3, 1)]), predict(fit, iris3[1:3, , ]))
  expect_identical(
    rowSums(is.na(predict(fit, replace(iris3[1:2, , ], c(TRUE, FALSE), NA)))),
    c(2, 0)
  )
  expect_equal(predict(fit, at = data.frame(7, "Petal W.", "Virginica")), fitted(fit)[7, 4, 3])
  expect_equal(predict(fit, at = cbind(7:8, 4, 3)), fitted(fit)[7:8, 4, 3])
  expect_rankfold_error(
    predict(fit, at = data.frame(7, "{x}%s`", "Virginica")), "label", "\"{x}%s`\""
  )
  expect_rankfold_error(predict(fit, at = cbind(51, 1, 1)), "label", "from 1 to 50")
})
