test_that("components do not explode inside missing cells", {
  withr::local_seed(1)
  for (trial in 1:4) {
    x <- simulate_weighted_cp(c(1, 1, 1))
    expect_lt(max(abs(fitted(cp_als(mask_cells(x, 0.95), 3))), na.rm = TRUE), 3 * max(abs(x)))
  }
  # Most samples miss most visits, and the rank is too high.
  x <- draw_low_rank(c(80, 12, 4), 1) + draw_noise(c(80, 12, 4))
  x[aperm(array(stats::runif(320) < 0.6, c(80, 4, 12)), c(1, 3, 2))] <- NA
  expect_lt(max(abs(fitted(cp_als(x, 4))), na.rm = TRUE), 2 * max(abs(x), na.rm = TRUE))
})

test_that("the ridge follows the noise, and one missing cell changes little", {
  withr::local_seed(2)
  exact <- draw_low_rank(c(20, 15, 10), 2)
  errors <- draw_noise(dim(exact))
  mask <- mask_cells(0 * exact, 0.3)
  ridges <- vapply(c(0, 0.01, 0.1), function(sd) cp_als(exact + sd * errors + mask, 2)$ridge, 1)
  expect_lt(ridges[1], 1e-20)
  expect_equal(ridges[3] / ridges[2], 100, tolerance = 0.05)
  x <- exact + errors
  complete <- cp_als(x, 2)
  expect_identical(complete$ridge, 0)
  expect_equal(cp_als(replace(x, 1, NA), 2)$weights, complete$weights, tolerance = 0.005)
  fit <- cp_als(x + mask, 2)
  expect_output(print(fit), "ridge")
  expect_equal(fitted(update(fit, ridge = fit$ridge)), fitted(fit), tolerance = 1e-4)
  expect_equal(fitted(cp_als(1e9 * (x + mask), 2)), 1e9 * fitted(fit), tolerance = 1e-4)
  expect_identical(update(fit, ridge = 0)$ridge, 0)
})

test_that("the summary has each component's fraction in missing cells", {
  x <- run_with_seed(mask_cells(round(draw_low_rank(c(9, 8, 7), 2)), 0.3))
  for (data in list(x, as_sparse(x, "zero"), as_sparse(x, "missing"))) {
    fit <- run_with_seed(cp_als(data, 2))
    fractions <- vapply(1:2, FUN.VALUE = 1, function(component) {
      sum(compute_naive_kruskal(lapply(fit$factors, `[`, , component, drop = FALSE))[is.na(x)]^2)
    })
    expect_equal(summary(fit)$components$in_missing, fractions)
  }
})

test_that("large groups that nothing ties together are rejected, and stray cells are not", {
  x <- run_with_seed(simulate_eems(12, 2)$x)
  batches <- replace(x, (slice.index(x, 1) <= 6) == (slice.index(x, 2) %% 2 == 0), NA)
  expect_rankfold_error(
    cp_als(batches, 2), "data", "sample 1, 2, 3 and 3 more, with emission \"300\""
  )
  expect_rankfold_error(cp_als(as_sparse(batches, "missing"), 2), "data", "2 groups")
  expect_rankfold_error(cp_als(x, 2, weights = !is.na(batches)), "data", "2 groups")
  expect_rankfold_error(cp_select(batches), "data", "2 groups")
  for (modes in list(1:3, 3:1, c(3, 1, 2))) {
    on_disk <- chunked_tensor(save_chunks(aperm(batches, modes), 3))
    expect_rankfold_error(cp_als(on_disk, 2), "data", "2 groups")
  }
  batches[1, , ] <- x[1, , ]
  expect_lt(run_with_seed(cp_als(chunked_tensor(save_chunks(aperm(batches), 3)), 2))$error, 0.05)
  expect_lt(compute_relative_error(fitted(run_with_seed(cp_als(batches, 2))), x), 0.05)
  stray <- replace(x, xor(slice.index(x, 1) == 1, slice.index(x, 2) == 1), NA)
  expect_lt(run_with_seed(cp_als(stray, 2))$error, 0.05)
})

test_that("a list of a few missing cells gives the sums of a pass over all cells", {
  withr::local_seed(1)
  x <- replace(draw_low_rank(c(70, 60, 50), 2), c(1, 512, 513, 131073, 21e4), NA)
  fit <- cp_als(x, 2)
  problem <- create_cp_problem(x, check_cp_settings(x, c(fit$settings, rank = 2)), new_control())
  expect_equal(problem$missing_cells$positions, unname(which(is.na(x), arr.ind = TRUE)))
  expect_equal(problem$slices, lapply(1:3, function(mode) apply(!is.na(x), mode, sum)))
  expected <- colSums(compute_naive_khatri_rao(fit$factors)[is.na(x), ]^2)
  expect_equal(fit$in_missing, expected, ignore_attr = TRUE)
})
