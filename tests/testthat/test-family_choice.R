get_chosen_family <- function(x, ...) gmmm_block(x, ...)$family

test_that("a matrix gets the family that its values call for", {
  withr::local_seed(1)
  link <- outer(stats::rnorm(100, sd = 0.5), stats::rnorm(300, 0, 2), `+`)
  for (shift in c(-5, 0, 9)) {
    # Large counts of rank-1 rates would equally be a linear mixture with shot noise.
    counts <- draw_log_link_counts(link + shift + draw_low_rank(dim(link), 2) / 4)
    expect_identical(get_chosen_family(counts), "negative_binomial")
  }
  expect_identical(
    get_chosen_family(as_sparse(draw_log_link_counts(link), "zero")), "negative_binomial"
  )
  narrow <- draw_log_link_counts(1 + draw_low_rank(c(80, 8), 2) / 4)
  expect_identical(get_chosen_family(narrow), "negative_binomial")
  expect_identical(get_chosen_family(draw_binomial(link)), "bernoulli")
  expect_identical(get_chosen_family(link > 0), "bernoulli")
  noisy <- link + draw_noise(dim(link), 0.3)
  for (x in list(noisy, noisy + 20, round(100 + 10 * noisy), volcano)) {
    expect_identical(get_chosen_family(x), "gaussian")
  }
  skewed <- exp(1.5 * noisy)
  for (x in list(skewed, 1e200 * skewed, as_sparse(mask_cells(skewed, 0.5), "missing"))) {
    expect_identical(get_chosen_family(x), "lognormal")
  }
  expect_identical(get_chosen_family(skewed, offsets = FALSE), "gaussian")
})

test_that("items are ordinal at any width, and with a column that is not whole", {
  withr::local_seed(1)
  items <- matrix(findInterval(draw_low_rank(c(300, 70), 3) + draw_noise(c(300, 70)), 0:2), 300)
  for (column_count in c(8, 19, 20, 32, 33, 70)) {
    expect_identical(get_chosen_family(items[, seq_len(column_count)]), "ordinal")
  }
  expect_identical(
    get_chosen_family(cbind(items, stats::rnorm(300))), rep(c("ordinal", "gaussian"), c(70, 1))
  )
})

test_that("an item that nearly always has its middle value is ordinal like the others", {
  withr::local_seed(1)
  latent <- cbind(draw_low_rank(c(200, 11), 2), 0) + draw_noise(c(200, 12), 0.4)
  expect_identical(get_chosen_family(matrix(findInterval(latent, c(-0.8, 0.8, 2)), 200)), "ordinal")
})

test_that("a linear mixture of skewed sources stays linear", {
  for (seed in 1:5) {
    withr::local_seed(seed)
    x <- matrix(stats::rlnorm(450), 150) %*% matrix(0.2 + stats::rexp(120), 3)
    expect_identical(get_chosen_family(x + draw_noise(dim(x), 0.02)), "gaussian")
    expect_identical(get_chosen_family(x + sqrt(x) * draw_noise(dim(x), 0.03)), "gaussian")
  }
})

test_that("the likelihoods of a single column are those of plain formulas", {
  withr::local_seed(1)
  x <- cbind(stats::rpois(150, 20))
  likelihoods <- core_compute_family_likelihoods(x, 1L, matrix(TRUE, 1, 4), new_control())
  compute_normal <- function(values, widths) {
    variance <- mean((values - mean(values))^2 + (x %in% range(x)) * widths^2 / 12)
    sum(log(widths)) - 75 * (1 + log(2 * pi * variance))
  }
  counts <- table(x)
  level_count <- length(counts)
  support_cost <- log(level_count) + lchoose(diff(range(x)) - 1, level_count - 2)
  expected <- c(
    compute_normal(x, rep(1, 150)), compute_normal(log(x), 1 / x),
    sum(stats::dpois(x, mean(x), log = TRUE)), sum(counts * log(counts / 150)) - support_cost
  )
  expect_equal(c(likelihoods), expected - c(3, 3, 2, level_count) * log(150) / 2, tolerance = 1e-5)
})

test_that("a table gets a family for each column", {
  withr::local_seed(2)
  table <- data.frame(
    weight = stats::rnorm(200, 70, 9),
    age = round(stats::rnorm(200, 50, 12)),
    enzyme = stats::rlnorm(200, 3),
    visits = stats::rnbinom(200, 2, mu = 3),
    smoker = stats::rbinom(200, 1, 0.3),
    alive = stats::runif(200) < 0.8,
    sex = factor(sample(c("f", "m"), 200, TRUE)),
    site = factor(sample(letters[1:4], 200, TRUE)),
    stage = ordered(sample(4, 200, TRUE))
  )
  expected <- rep(
    c("gaussian", "lognormal", "negative_binomial", "bernoulli", "categorical", "ordinal"),
    c(2, 1, 1, 3, 1, 1)
  )
  expect_identical(get_chosen_family(table), expected)
  expect_output(print(gmmm(table)), "2 gaussian, 1 lognormal, 1 negative_binomial", fixed = TRUE)
  expect_identical(gmmm(table)$rank, 0L)
})

test_that("raw counts need no family, and with a lambda numbers stay Gaussian", {
  withr::local_seed(3)
  link <- draw_low_rank(c(120, 200), 2) / 3 + stats::rnorm(120, sd = 0.7)
  counts <- draw_log_link_counts(link + rep(stats::rnorm(200, 1, 1.5), each = 120))
  fit <- gmmm(counts)
  expect_identical(fit$rank, 2L)
  expect_gte(min(fitted(fit)[[1]]), 0)
  for (data in list(counts, gmmm_block(counts))) {
    expect_identical(gmmm(data, 1, lambda = 50)$blocks[[1]]$family, "gaussian")
  }
})

test_that("counts with too many absent zeros to visit stay Gaussian", {
  cells <- data.frame(i = factor(1:50, 1:1e5), j = factor(rep(1:2, 25), 1:1e5), n = (1:50)^2)
  expect_identical(get_chosen_family(sparse_tensor(cells, "n", "zero")), "gaussian")
})
