test_that("levels are summarised as plain formulas say, however they are stored", {
  x <- run_with_seed(mask_cells(draw_log_link_counts(draw_noise(c(17, 6, 9))), 0.2))
  x[, , 2] <- 3L
  x[1, 1, 3] <- 900L
  apply_by_level <- function(summarise, mode = 3) {
    apply(x, mode, function(values) summarise(values[!is.na(values)]))
  }
  compute_sd <- function(values) sqrt(mean((values - mean(values))^2))
  winsorize_values <- function(values) {
    bulk <- sort(values)[c(1, length(values)) + c(1, -1) * ceiling(length(values) / 20)]
    if (diff(bulk) == 0) values else pmin(values, bulk[2] + 2 * diff(bulk))
  }
  expected <- list(
    observed = apply_by_level(length),
    smallest = apply_by_level(min),
    largest = apply_by_level(max),
    whole = rep(TRUE, 9),
    zeros = apply_by_level(function(values) sum(values == 0)),
    step = c(1, 0, rep(1, 7)),
    mean = apply_by_level(mean),
    sd = apply_by_level(compute_sd),
    centre = apply_by_level(function(values) mean(winsorize_values(values))),
    unit = apply_by_level(function(values) compute_sd(winsorize_values(values)))
  )
  for (data in list(x, x + 0, as_sparse(x, "zero"), as_sparse(x, "missing"))) {
    levels <- summarize_levels(data, new_control(), units = TRUE)
    expect_equal(levels[names(expected)], expected, tolerance = 1e-6)
    expect_equal(summarize_levels(data, new_control(), 2)$mean, apply_by_level(mean, 2))
  }
  expect_equal(summarize_levels(x * 1e200, new_control())$sd, expected$sd * 1e200)
})

test_that("a feature's units and origin do not change the answer", {
  for (seed in 1:4) {
    withr::local_seed(seed)
    blocks <- lapply(simulate_blocks(), mask_cells, (seed %% 2) / 5)
    units <- rep(10^stats::runif(25, -30, 30) * sample(c(-1, 1), 25, TRUE), each = 120)
    fit <- gmmm(blocks)
    other <- gmmm(replace(blocks, "b", list((blocks$b + 100) * units)))
    expect_equal(other$factors$sample, fit$factors$sample, tolerance = 1e-3)
    expect_equal(fitted(other)$b / units - 100, fitted(fit)$b, tolerance = 1e-3)
    expect_equal(gmmm_variance(other), gmmm_variance(fit), tolerance = 1e-3)
  }
})

test_that("features are a block's unshared mode, at any position", {
  blocks <- run_with_seed(simulate_blocks())
  blocks$a <- blocks$a * rep(10^(1:25), each = 120)
  transposed <- Map(function(x, name) gmmm_block(t(x), c(name, "sample")), blocks, names(blocks))
  expect_equal(lapply(fitted(gmmm(transposed)), t), fitted(gmmm(blocks)), tolerance = 1e-3)
})

test_that("weights, factors and effects give a Gaussian block's means in the data's units", {
  x <- run_with_seed(simulate_blocks()$a * rep(1:25, each = 120) + 7)
  fit <- gmmm(x)
  effects <- fit$blocks[[1]]$effects
  link <- tensor_kruskal(fit$factors, fit$weights[1, ]) + outer(effects[[1]], effects[[2]], `+`)
  expect_equal(fitted(fit)[[1]], link + fit$blocks[[1]]$intercept, ignore_attr = TRUE)
})

test_that("features with few values borrow their mean and unit from the others", {
  withr::local_seed(1)
  truth <- 3 + outer(stats::rnorm(300, sd = 0.5), stats::rnorm(200, sd = 0.2), `+`)
  x <- replace(truth + draw_noise(dim(truth)), stats::runif(6e4) > 1 / (col(truth) + 1)^0.8, NA)
  fit <- gmmm(x)
  expect_identical(fit$rank, 0L)
  expect_lt(sqrt(mean((fitted(fit)[[1]] - truth)^2, na.rm = TRUE)), 0.45)
})
