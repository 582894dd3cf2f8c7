draw_items <- function(link, thresholds = c(-0.5, 1, 2)) {
  matrix(findInterval(link + draw_noise(dim(link), 0.7), thresholds), nrow(link))
}

test_that("interval losses and their gradients are those of plain formulas, far into the tails", {
  withr::local_seed(1)
  factors <- list(cbind(seq(-6, 6, length.out = 37)), cbind(c(0.3, 1, -1.5)))
  link <- tcrossprod(factors[[1]], factors[[2]])
  scales <- list(cbind(stats::runif(37, 0.5, 2)), cbind(c(1, 9, 0.3)))
  deviation <- 1 / sqrt(tcrossprod(scales[[1]], scales[[2]]))
  x <- mask_cells(matrix(sample(0:3, 111, TRUE), 37) + 0, 0.1)
  bounds <- c(-unbounded_threshold, -1, 0.2, 0.5, unbounded_threshold)
  compute_interval_loss <- function(lower, upper, link) {
    signs <- ifelse(lower + upper > 2 * link, -1, 1)
    tails <- lapply(list(lower, upper), function(bound) {
      stats::pnorm(signs * (bound - link) / deviation, log.p = TRUE)
    })
    -do.call(pmax, tails) -
      log1p(-exp(-abs(tails[[1]] - tails[[2]]))) -
      log(deviation * sqrt(2 * pi))
  }
  formulas <- list(
    ordinal = function(link) compute_interval_loss(bounds[x + 1], bounds[x + 2], link),
    censored = function(link) {
      ifelse(x <= 1, compute_interval_loss(bounds[1], 1, link), (x - link)^2 / deviation^2 / 2)
    }
  )
  for (loss in names(formulas)) {
    rules <- new_cell_rules(loss, width = 1e3, bounds = list(if (loss == "ordinal") bounds else 1))
    for (data in list(x, as_sparse(x, "missing"))) {
      result <- visit_cells(
        as_cells(data),
        factors,
        new_control(),
        rules,
        "normal",
        scales = scales
      )
      expect_equal(result$loss, sum(formulas[[loss]](link), na.rm = TRUE), tolerance = 1e-10)
      slopes <- (formulas[[loss]](link + 1e-5) - formulas[[loss]](link - 1e-5)) / 2e-5
      expect_equal(
        result$sums[, 2] * factors[[1]] - result$sums[, 1],
        replace_na_with_zero(slopes) %*% factors[[2]],
        tolerance = 1e-6
      )
    }
  }
})

test_that("a lognormal block is a Gaussian one of its logarithms, with an unbiased mean", {
  withr::local_seed(2)
  scores <- draw_noise(c(3000, 1))
  logs <- scores %*% rbind(rep(0.7, 6)) + draw_noise(c(3000, 6), 0.7)
  other <- scores %*% rbind(rep(1, 3)) + draw_noise(c(3000, 3), 2)
  expected <- mean(exp(logs))
  logs[1:1500, ] <- NA
  fit <- gmmm(list(a = exp(logs), b = other))
  expect_identical(fit$blocks$a$family, "lognormal")
  expect_equal(fit$factors, gmmm(list(a = log(exp(logs)), b = other))$factors, tolerance = 1e-6)
  # Without the variance of the noise or of the scores, these would be 22% or 13% lower.
  expect_equal(mean(fitted(fit)$a[1501:3000, ]), expected, tolerance = 0.05)
  expect_equal(mean(fitted(fit)$a[1:1500, ]), expected, tolerance = 0.05)
  predicted <- predict(fit, list(b = other[1:1500, ]))$fitted$a
  expect_equal(predicted, fitted(fit)$a[1:1500, ], tolerance = 0.01)
  cells <- predict(fit, block = "a", at = cbind(c(1, 2000), 2), se = TRUE)
  expect_equal(cells$fit, fitted(fit)$a[c(1, 2000), 2])
  expect_true(all(cells$se > 0))
})

test_that("a table of Gaussian and lognormal columns ignores their units", {
  withr::local_seed(3)
  x <- mask_cells(draw_low_rank(c(150, 8), 2) + draw_noise(c(150, 8), 0.5), 0.1)
  x[, 1:3] <- exp(x[, 1:3])
  units <- rep(10^c(3, -2, 0, 1, 5, -4, 0, 2), each = 150)
  family <- rep(c("lognormal", "gaussian"), c(3, 5))
  fit <- gmmm(gmmm_block(x, family = family))
  expect_identical(fit$rank, 2L)
  expect_equal(
    fitted(gmmm(gmmm_block(x * units, family = family)))[[1]] / units, fitted(fit)[[1]],
    tolerance = 1e-5
  )
  expect_lt(max(cp_diagnostics(fit)$residual), 3)
})

test_that("a chosen lognormal accepts new zeros, and a declared one refuses them", {
  withr::local_seed(4)
  x <- exp(draw_low_rank(c(80, 10), 2) + draw_noise(c(80, 10), 0.3))
  new <- replace(x[1:2, ], 1:2, c(0, -1))
  for (data in list(x, gmmm_block(x))) {
    expect_equal(predict(gmmm(data), new), predict(gmmm(data), replace(new, 1:2, min(x[, 1]))))
  }
  fit <- gmmm(gmmm_block(x, family = "lognormal"))
  expect_rankfold_error(predict(fit, new), "data", "must be positive")
  expect_rankfold_error(gmmm_block(new, family = "lognormal"), "data", "must be positive")
})

test_that("zeros among skewed measurements do not rule out the logarithm", {
  withr::local_seed(9)
  x <- exp(draw_low_rank(c(80, 12), 2) + draw_noise(c(80, 12), 0.3))
  x[x < 0.1] <- 0
  expected <- fitted(gmmm(x))
  expect_gt(min(expected[[1]]), 0)
  for (data in list(gmmm_block(x), as_sparse(x, "zero"))) {
    expect_equal(fitted(gmmm(data)), expected, ignore_attr = TRUE)
  }
})

test_that("ordinal items have their own thresholds, and beat the Gaussian family", {
  withr::local_seed(5)
  items <- draw_items(draw_low_rank(c(300, 20), 3) + rep(stats::rnorm(20), each = 300))
  masked <- mask_cells(items, 0.1)
  fit <- gmmm(masked)
  expect_identical(sum(gmmm_variance(fit) > 0.02), 3L)
  expect_non_increasing(fit$trace)
  expect_equal(
    fit$blocks[[1]]$ordinal_scales[[4]]$thresholds,
    stats::qnorm(stats::ecdf(masked[, 4])(0:2))
  )
  compute_error <- function(fit) mean((fitted(fit)[[1]] - items)[is.na(masked)]^2)
  expect_lt(compute_error(fit), 0.95 * compute_error(gmmm(gmmm_block(masked, family = "gaussian"))))
  expect_true(all(fitted(fit)[[1]] >= 0 & fitted(fit)[[1]] <= 3))
  # Only the order of the values matters, and a new value is the nearest fitted one.
  expect_equal(gmmm(gmmm_block(masked^2 - 5, family = "ordinal"))$factors, fit$factors)
  expect_equal(predict(fit, rbind(rep(7, 20))), predict(fit, rbind(rep(3, 20))))
})

test_that("a new user's ordinal ratings are the items' means", {
  withr::local_seed(10)
  items <- draw_items(draw_low_rank(c(300, 8), 1) + rep(1:8 / 4, each = 300))
  dimnames(items) <- list(user = paste0("u", 1:300), item = letters[1:8])
  cells <- top_cells(gmmm(gmmm_block(items, family = "ordinal")), "new", 8)
  expect_equal(cells$.fitted, unname(colMeans(items)[as.character(cells$item)]), tolerance = 0.03)
})

test_that("ordinal values are fitted alike however they are stored", {
  withr::local_seed(6)
  items <- draw_items(draw_low_rank(c(80, 10), 1))
  for (shift in c(0, -1)) {
    expected <- fitted(gmmm(gmmm_block(items + shift, family = "ordinal")))
    for (absent in c("zero", "missing")) {
      block <- gmmm_block(as_sparse(items + shift, absent), family = "ordinal")
      expect_equal(fitted(gmmm(block)), expected, tolerance = 1e-3, ignore_attr = TRUE)
    }
  }
})

test_that("values under a detection limit are censored, on either scale", {
  withr::local_seed(7)
  truth <- draw_low_rank(c(100, 30), 2)
  x <- truth + draw_noise(dim(truth), 0.3)
  limits <- apply(x, 2, stats::quantile, 0.4)
  is_censored <- x <= rep(limits, each = 100)
  fit <- gmmm(gmmm_block(replace(x, is_censored, -99), detection_limit = limits))
  expect_identical(fit$rank, 2L)
  expect_non_increasing(fit$trace)
  # The limit itself is 0.9 too high.
  expect_lt(abs(mean((fitted(fit)[[1]] - truth)[is_censored])), 0.1)
  expect_equal(predict(fit, x[1:5, ])$scores, fit$factors[[1]][1:5, ], tolerance = 0.02)
  logged <- gmmm(gmmm_block(exp(x) * !is_censored, detection_limit = exp(limits)))
  expect_identical(logged$blocks[[1]]$family, "lognormal")
  expect_equal(logged$factors, fit$factors, tolerance = 1e-4)
})

test_that("a detection limit is refused where it has no meaning", {
  x <- matrix(1:12, 4)
  expect_limit_error <- function(code, text) expect_rankfold_error(code, "argument", text)
  expect_limit_error(gmmm_block(x, detection_limit = 1:2), "3 levels")
  expect_limit_error(gmmm_block(x, detection_limit = "low"), "finite numbers")
  expect_limit_error(gmmm_block(x, family = "poisson", detection_limit = 1), "Gaussian family")
  expect_limit_error(gmmm_block(x, family = "lognormal", detection_limit = 0), "positive")
  expect_limit_error(gmmm_block(x, offsets = 1:4, detection_limit = 1), "`offsets`")
  expect_limit_error(gmmm(gmmm_block(x, detection_limit = 1), lambda = 1), "`lambda`")
})

test_that("new samples have their own depth, even if the fitted ones are equally deep", {
  withr::local_seed(8)
  rates <- exp(draw_low_rank(c(100, 30), 2) / 3 + 3)
  counts <- matrix(stats::rpois(3000, rates), 100)
  fit <- gmmm(counts)
  deeper <- predict(fit, 3 * counts)
  # A sample's total of about 700 has a sampling error of 4%.
  expect_equal(deeper$fitted[[1]], 3 * fitted(fit)[[1]], tolerance = 0.06)
  expect_equal(deeper$scores, fit$factors[[1]], tolerance = 0.1)
})
