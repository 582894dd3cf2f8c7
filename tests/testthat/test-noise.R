# Two components under noise whose log standard deviation varies so much by sample and by feature.
simulate_heteroscedastic <- function(rows, width, by_sample, by_feature, blocks = 2) {
  lapply(simulate_blocks(matrix(1, blocks, 2), rows, rep(width, blocks), sd = 0), function(signal) {
    sd <- exp(outer(stats::rnorm(rows, 0, by_sample), stats::rnorm(width, 0, by_feature), `+`))
    structure(signal + draw_noise(dim(signal)) * sd, sd = sd, signal = signal)
  })
}

get_noise <- function(fit, measure, block = "a") {
  table <- gmmm_noise(fit)
  table$value[table$block == block & table$measure == measure]
}

test_that("unequal noise is no component, whatever the shape", {
  withr::local_seed(1)
  cases <- list(
    c(100, 150, 0, 0.7), c(1000, 30, 0.5, 0), c(40, 800, 0.3, 0.7), c(50, 20, 0.5, 0.7)
  )
  for (case in cases) {
    blocks <- do.call(simulate_heteroscedastic, as.list(case))
    expect_block_usage(gmmm(blocks), matrix(1, 2, 2))
    expect_block_usage(gmmm(lapply(blocks, mask_cells, 0.2)), matrix(1, 2, 2))
    expect_identical(gmmm(lapply(blocks, function(x) x - attr(x, "signal")))$rank, 0L)
  }
})

test_that("unequal noise is followed, and equal noise stays equal", {
  withr::local_seed(2)
  blocks <- simulate_heteroscedastic(200, 300, 0.4, 0.5)
  fit <- gmmm(blocks)
  sd <- log(attr(blocks$a, "sd"))
  expect_gt(stats::cor(log(get_noise(fit, "sd")), colMeans(sd)), 0.98)
  expect_gt(stats::cor(log(get_noise(fit, "relative")), rowMeans(sd)), 0.96)
  plain <- gmmm(simulate_heteroscedastic(200, 300, 0, 0))
  expect_identical(unique(get_noise(plain, "relative")), 1)
  expect_equal(get_noise(plain, "sd"), rep(1, 300), tolerance = 0.06)
  equal <- gmmm(lapply(blocks, gmmm_block, noise = "equal"), 2)
  expect_length(unique(get_noise(equal, "sd")), 1)
})

test_that("typos and heavy tails are no components, and hardly move the fit", {
  withr::local_seed(3)
  signals <- simulate_blocks(sd = 0)
  noise_generators <- list(
    function(x) replace(x + draw_noise(dim(x), 0.4), sample(3000, 5), c(60, -60, 1e4, 1e9, 1e150)),
    function(x) x + 0.3 * stats::rt(3000, 2),
    function(x) x + 0.3 * (stats::rlnorm(3000) - exp(0.5))
  )
  for (add_noise in noise_generators) {
    for (fraction in c(0, 0.1)) {
      fit <- gmmm(lapply(lapply(signals, add_noise), mask_cells, fraction))
      expect_block_usage(fit, three_block_usage)
      expect_lt(compute_relative_error(fitted(fit)$b, signals$b), 0.2)
      expect_non_increasing(fit$trace)
    }
  }
})

test_that("a component of a few samples is not taken for their noise", {
  for (seed in 1:5) {
    x <- run_with_seed(simulate_blocks(matrix(1, 1, 2), 150, 100)$a, seed)
    x[1:3, 1:20] <- x[1:3, 1:20] + 5
    expect_identical(gmmm(x)$rank, 3L)
  }
})

test_that("tied, rounded and repeated features keep some noise", {
  withr::local_seed(4)
  expect_identical(gmmm(matrix(stats::rexp(3e4) * (stats::runif(3e4) < 0.05), 150))$rank, 0L)
  rounded <- round(draw_noise(c(200, 10)))
  compute_min_sd <- function(family) {
    min(get_noise(gmmm(list(a = gmmm_block(cbind(rounded, rounded), family = family))), "sd"))
  }
  expect_gte(compute_min_sd("gaussian"), sqrt(1 / 12) - 1e-9)
  # A latent value keeps half of the quantization variance, in units of the total variance.
  expect_equal(compute_min_sd("ordinal"), sqrt(1 / 12 / (1 + 1 / 12) / 2), tolerance = 0.1)
})

test_that("overdispersion is by feature", {
  withr::local_seed(5)
  sizes <- exp(stats::rnorm(150, 0.5, 1.2))
  counts <- matrix(stats::rnbinom(3e4, rep(sizes, each = 200), mu = 30), 200)
  for (family in list(NULL, "poisson")) {
    fit <- gmmm(list(a = gmmm_block(counts, family = family)))
    expect_identical(fit$rank, 0L)
    expect_equal(get_noise(fit, "overdispersion"), 1 / sizes, tolerance = 0.15)
  }
  poisson <- gmmm(
    list(a = draw_log_link_counts(outer(stats::rnorm(100), stats::rnorm(80, 1), `+`)))
  )
  expect_lt(max(get_noise(poisson, "overdispersion")), 0.01)
})

test_that("complete blocks give what the same cells give one by one", {
  withr::local_seed(6)
  blocks <- simulate_heteroscedastic(80, 40, 0.4, 0.5)
  for (count in 1:2) {
    complete <- gmmm(blocks[seq_len(count)], tol = 1e-10)
    visited <- gmmm(lapply(blocks[seq_len(count)], as_sparse, "missing"), tol = 1e-10)
    expect_equal(fitted(complete), fitted(visited), tolerance = 1e-3, ignore_attr = TRUE)
    expect_equal(min(complete$trace), min(visited$trace), tolerance = 1e-4)
  }
})

test_that("a block that is mostly zeros gives the same fit without visiting them", {
  skip_if_not_installed("Matrix")
  withr::local_seed(7)
  x <- pmax(draw_low_rank(c(90, 60), 2) + draw_noise(c(90, 60), 0.3) - 0.5, 0)
  fits <- lapply(list(x, Matrix::Matrix(x, sparse = TRUE)), gmmm, 2, tol = 1e-10)
  expect_equal(fitted(fits[[2]]), fitted(fits[[1]]), tolerance = 1e-4)
  expect_equal(gmmm_noise(fits[[2]]), gmmm_noise(fits[[1]]), tolerance = 1e-4)
  layout <- link_blocks(as_blocks(Matrix::Matrix(x, sparse = TRUE)), NULL)
  expect_true(prepare_block(layout$blocks[[1]], layout, TRUE, "x", new_control())$contracted)
})
