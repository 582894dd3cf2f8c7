test_that("new samples are scored, and their other blocks predicted", {
  blocks <- lapply(
    run_with_seed(simulate_blocks(matrix(1, 2, 3), 150, sd = 0.1)), `colnames<-`, LETTERS[1:25]
  )
  for (lambda in list(NULL, 0.5)) {
    fit <- run_with_seed(gmmm(lapply(blocks, utils::head, 130), lambda = lambda))
    expect_equal(predict(fit, fit$data)$scores, fit$factors$sample, tolerance = 0.01)
    new <- predict(fit, newdata = list(a = rbind(blocks$a[131:150, 25:1], NA)))
    expect_lt(compute_relative_error(new$fitted$b[1:20, ], blocks$b[131:150, ]), 0.12)
    expect_true(all(is.na(c(new$scores[21, ], new$fitted$b[21, ]))))
  }
  expect_rankfold_error(predict(fit, list(a = cbind(Z = 1))), "label", "\"Z\"")
  expect_rankfold_error(predict(fit, list(z = blocks$a)), "argument", "named by block")
})

test_that("ratings are predicted from their observed cells alone", {
  withr::local_seed(1)
  link <- draw_low_rank(c(300, 200), 2)
  ratings <- mask_cells(draw_binomial(link, 4), 0.85)
  fit <- gmmm(gmmm_block(as_sparse(ratings, "missing"), family = "binomial", size = 4))
  hidden <- which(is.na(ratings), arr.ind = TRUE)
  expect_identical(fit$rank, 2L)
  expect_gt(stats::cor(predict(fit, at = hidden), stats::plogis(link[hidden])), 0.93)
})

test_that("a sparse Matrix gives the fit of the dense one", {
  skip_if_not_installed("Matrix")
  counts <- run_with_seed(draw_log_link_counts(draw_low_rank(c(60, 30), 2) / 2 - 1))
  for (family in c("gaussian", "poisson")) {
    compute_fitted <- function(x) {
      fitted(run_with_seed(gmmm(gmmm_block(x, family = family), tol = 1e-10)))
    }
    expect_equal(
      compute_fitted(Matrix::Matrix(counts, sparse = TRUE)),
      compute_fitted(counts),
      tolerance = 1e-3
    )
  }
})

test_that("counts that span many orders of magnitude are scored as they were fitted", {
  for (seed in 1:3) {
    counts <- run_with_seed(
      draw_log_link_counts(pmin(2 * draw_low_rank(c(100, 15), 2) + 4 * stats::rnorm(100), 20)),
      seed
    )
    for (penalty in c("ridge", "nonneg")) {
      fit <- run_with_seed(
        gmmm(gmmm_block(counts, family = "poisson"), penalty = penalty, max_iter = 200)
      )
      expect_equal(
        log1p(predict(fit, counts)$fitted[[1]]), log1p(fitted(fit)[[1]]), tolerance = 0.05
      )
    }
  }
})

test_that("the mode of new levels is given by number, name or block", {
  blocks <- run_with_seed(simulate_blocks(rows = 40, widths = rep(10, 3)))
  fit <- gmmm(blocks)
  scores <- lapply(list(2, "a_mode2", "a"), function(mode) {
    predict(fit, list(a = blocks$a[, 1:3]), mode = mode)$scores
  })
  expect_identical(scores[-1], scores[c(1, 1)])
  expect_equal(scores[[1]], fit$factors$a_mode2[1:3, ], tolerance = 0.1, ignore_attr = TRUE)
})
