test_that("the true rank is chosen", {
  withr::local_seed(1)
  for (case in list(
    list(c(20, 15, 12), 3, 0.5),
    list(c(9, 8, 7, 6), 2, 1),
    list(c(10, 9, 8), 3, 0),
    list(c(20, 15, 12), 4, 0.5)
  )) {
    choice <- cp_select(draw_low_rank(case[[1]], case[[2]]) + draw_noise(case[[1]], case[[3]]), 1:4)
    expect_equal(c(choice$rank, choice$fit$rank), rep(case[[2]], 2))
    expect_gt(min(choice$table[choice$rank, c("agreement", "split_half")]), 0.9)
  }
  expect_output(print(choice), "Recommended rank: 4")
  expect_identical(cp_select(load_fluorescence("amino"), 1:5)$rank, 3L)
})

test_that("settings reach every fit, and misspelt ones are rejected", {
  choice <- run_with_seed(
    cp_select(as_sparse(mask_cells(iris3, 0.2), "missing"), 1:2, nonneg = TRUE)
  )
  expect_gte(min(unlist(lapply(choice$fits, `[[`, "factors"))), 0)
  expect_rankfold_error(cp_select(iris3, 1:2, noneg = TRUE), "argument", "`noneg`")
})

test_that("small components count, and the default range extends past the answer", {
  withr::local_seed(2)
  for (sizes in list(c(10, 10, 10, 1, 1, 1), rep(1, 8))) {
    choice <- cp_select(simulate_weighted_cp(sizes, c(16, 14, 12)))
    expect_identical(c(choice$rank, max(choice$table$rank)), length(sizes) + c(0L, 3L))
    expect_false(choice$ran_out)
  }
})

test_that("a rank's row does not depend on the range, and a range that runs out says so", {
  x <- run_with_seed(simulate_weighted_cp(c(10, 10, 0.7, 0.7), c(14, 12, 10)))
  whole <- run_with_seed(cp_select(x, 1:6))
  part <- run_with_seed(cp_select(x, 3:4))
  expect_identical(part$table, whole$table[3:4, ], ignore_attr = "row.names")
  expect_identical(c(whole$rank, part$rank), c(4L, 4L))
  expect_identical(c(whole$ran_out, part$ran_out), c(FALSE, TRUE))
  expect_match(part$reason, "Raise `ranks`. The halves are of mode 1")
  expect_match(whole$reason, "Rank 5 predicts held-out cells no better")
  expect_match(run_with_seed(cp_select(x, 5:6))$reason, "No rank is supported.*Lower `ranks`")
})

test_that("a rank that predicts better is not enough, nor is one that fits noise", {
  choice <- run_with_seed(cp_select(load_fluorescence("amino"), 3:4))
  expect_lt(diff(choice$table$held_out), 0)
  expect_identical(choice$table$verdict, c("supported", "unstable"))
  expect_match(run_with_seed(cp_select(draw_noise(c(12, 10, 8)), 1:2))$reason, "may be only noise")
})

test_that("a sparse tensor with too many zeros to hold out is evaluated by split halves", {
  withr::local_seed(3)
  cells <- do.call(rbind, lapply(1:2, function(component) {
    block <- expand.grid(i = 1:40, j = 10 * component + 1:6, k = 10 * component + 1:6)
    cbind(block, n = c(draw_low_rank(c(40, 6, 6), 1, stats::runif)) + stats::rnorm(1440, sd = 0.01))
  }))
  cells[2:3] <- lapply(cells[2:3], factor, 1:1000)
  choice <- cp_select(sparse_tensor(cells, "n", "zero"), 1:3)
  expect_identical(choice$table$held_out, rep(NA_real_, 3))
  expect_identical(choice$rank, 2L)
})

test_that("a model that leaves only noise needs no core consistency", {
  withr::local_seed(7)
  x <- draw_low_rank(c(10, 9, 8, 7), 5)
  choice <- cp_select(x + draw_noise(dim(x), stats::sd(x)), 4:6)
  expect_identical(choice$rank, 5L)
  expect_lt(choice$table$consistency[2], 0)
  expect_match(choice$reason, "In its favour: leftover 0[^;]*Against it: core consistency -")
  flat <- draw_low_rank(c(30, 20), 2) + draw_noise(c(30, 20))
  values <- svd(flat)$d[-1]
  expect_equal(
    cp_select(flat, 1)$table$leftover,
    values[1] / sqrt(sum(values^2) / 600) / (sqrt(30) + sqrt(20)),
    tolerance = 1e-4
  )
})

test_that("the default range goes on through unstable ranks to one that leaves only noise", {
  withr::local_seed(1)
  x <- draw_low_rank(c(10, 9, 8, 7), 10)
  choice <- cp_select(x + draw_noise(dim(x), 0.2 * stats::sd(x)))
  expect_identical(choice$rank, 10L)
  expect_match(paste(choice$table$verdict, collapse = " "), "unstable unstable unstable")
})

test_that("a few noisy samples do not hide a small component", {
  withr::local_seed(1)
  x <- simulate_weighted_cp(c(1, 1, 0.15), c(20, 14, 12))
  x <- x + draw_noise(dim(x)) * c(rep(0.2, 18), 6, 10)
  choice <- cp_select(x, 1:4)
  expect_identical(choice$rank, 3L)
  expect_identical(choice$table$error[3], choice$fit$error)
  expect_equal(choice$fit$noise, cp_als(x, 3, noise = "estimated")$noise, tolerance = 0.05)
  expect_identical(cp_select(x, 1:3, noise = "equal")$rank, 1L)
})

test_that("fluorescence has its four compounds, raw and as the vignette cleans it", {
  withr::local_seed(1)
  x <- load_fluorescence("dorrit")
  expect_identical(cp_select(x, 4:5)$rank, 4L)
  cleaned <- eem_scatter(replace(x, x == 0, NA)[-(2:5), , -(1:4)], width = c(12, 0, 20, 0))
  expect_identical(cp_select(cleaned, 4:5, nonneg = TRUE)$rank, 4L)
})

test_that("noise is equal by default where it cannot be estimated, and an error if requested", {
  expect_null(run_with_seed(cp_select(HairEyeColor, 1, loss = "poisson"))$fit[["noise"]])
  expect_rankfold_error(
    cp_select(HairEyeColor, 1, loss = "poisson", noise = "estimated"), "argument", "`noise`"
  )
  expect_rankfold_error(
    cp_select(iris3, 1, model = "parafac2", noise = "estimated"), "argument", "`noise`"
  )
})

test_that("the splits that a failing rank skips cannot change its verdict", {
  withr::local_seed(1)
  x <- draw_low_rank(c(20, 12, 10), 2) + draw_noise(c(20, 12, 10), 0.3)
  settings <- check_selection_settings(get_named_solver("cp"), x, 4, list())
  specification <- new_array_specification("cp", x, settings, 1, new_control())
  candidates <- list(list(rank = 2), list(rank = 4))
  splits <- run_split_half(specification, candidates, derive_seeds(7, 5), "minimal", new_control())
  expected <- vapply(1:2, FUN.VALUE = 1, function(index) {
    min(compute_replication(lapply(splits, \(halves) match_halves(halves[[index]])$congruence)))
  })
  actual <- measure_split_halves(specification, c(2, 4), 7, new_control())
  expect_equal(actual[1], expected[1])
  expect_gte(actual[2], expected[2])
  expect_identical(actual >= min_split_half_congruence, c(TRUE, FALSE))
})
