test_that("a search on subsamples reaches the structure and the evidence of the direct one", {
  withr::local_seed(1)
  scores <- draw_noise(c(240, 3))
  links <- scores %*% draw_noise(c(3, 160), 0.4) + rep(stats::rnorm(160), each = 240)
  counts <- mask_cells(draw_log_link_counts(links + stats::rnorm(240, sd = 0.3)), 0.05)
  cases <- list(
    list(counts, 3),
    list(Matrix::Matrix(draw_binomial(2 * links), sparse = TRUE)),
    list(list(a = counts, b = simulate_table(scores[, 1:2], 20)))
  )
  expected <- lapply(cases, do.call, what = gmmm)
  local_constant("gmmm_subsample_options", list(min_cell_count = 5000, fraction = 1 / 4))
  for (index in seq_along(cases)) {
    fit <- do.call(gmmm, cases[[index]])
    expect_identical(fit$path$stage, c("subsample", "subsample", "data"))
    expect_identical(sort(fit$components$type), sort(expected[[index]]$components$type))
    expect_lt(fit$starts$objective, expected[[index]]$starts$objective + 1e-4 * length(counts))
  }
})
