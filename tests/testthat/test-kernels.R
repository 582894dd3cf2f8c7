awkward_shapes <- list(
  c(1, 1),
  c(7, 1),
  c(1, 9),
  c(33, 35),
  c(300, 41),
  c(13, 700),
  c(5, 31, 9),
  c(37, 1, 29),
  c(3, 4, 5, 6),
  c(2, 3, 2, 3, 2, 3)
)

test_that("dense contraction equals the plain formula on every path", {
  withr::local_seed(1)
  for_each_kernel_path(function() {
    for (size in awkward_shapes) {
      x <- array(sample(-9:9, prod(size), TRUE), size)
      for (rank in c(1, 3, 7, 26)) {
        factors <- draw_factors(size, rank)
        modes <- seq_along(size)
        expected <- lapply(modes, compute_naive_mttkrp, x = x, factors = factors)
        for (values in list(x, x + 0, as_sparse(x, "zero"))) {
          expect_equal(
            lapply(
              modes,
              core_compute_mttkrp,
              cells = as_cells(values),
              factors = factors,
              control = new_control()
            ),
            expected,
            tolerance = 1e-12
          )
        }
        expect_equal(tensor_kruskal(factors), compute_naive_kruskal(factors), tolerance = 1e-12)
      }
    }
  })
})

test_that("threads and slices do not change a large contraction", {
  withr::local_seed(2)
  for (size in list(c(3000, 70), c(70, 3000), c(60, 50, 70))) {
    x <- draw_noise(size)
    x[-1] <- x[-1] * (stats::runif(length(x) - 1) < 0.5)
    factors <- draw_factors(size, 11)
    for (cells in list(as_cells(x), as_cells(as_sparse(x, "zero")))) {
      for (mode in seq_along(size)) {
        one <- core_compute_mttkrp(cells, factors, mode, new_control(1))
        expect_identical(core_compute_mttkrp(cells, factors, mode, new_control(2)), one)
        expect_equal(one, compute_naive_mttkrp(x, factors, mode), tolerance = 1e-12)
      }
    }
  }
})

# Each family's loss, slope and curvature in z.
compute_naive_terms <- function(loss, x, z, size = 4, width = 0.3) {
  r <- abs(x - z)
  p <- stats::plogis(z - if (loss == "negative_binomial") log(size) else 0)
  switch(
    loss,
    gaussian = list(r^2 / 2, z - x, 1 + 0 * x),
    absolute = list(
      ifelse(r < width, r^2 / (2 * width) + width / 2, r),
      (z - x) / pmax(r, width),
      1 / pmax(r, width)
    ),
    poisson = list(exp(z) - x * z, exp(z) - x, exp(z) + 0 * x),
    binomial = list(
      size * log1p(exp(z)) - x * z,
      size * p - x,
      size * p * stats::plogis(-z) + 0 * x
    ),
    negative_binomial = list(
      (x + size) * log1p(exp(z) / size) - x * (z - log(size)),
      (x + size) * p - x,
      (x + size) * p * (1 - p)
    )
  )
}

test_that("row systems equal the plain formula for every loss, path and storage", {
  withr::local_seed(3)
  for_each_kernel_path(function() {
    for (size in list(c(37, 11), c(5, 31, 9), c(290, 3, 4, 5))) {
      x <- mask_cells(array(sample(0:4, prod(size), TRUE), size), 0.3)
      factors <- draw_factors(size, 3, function(count) stats::rnorm(count, sd = 0.8))
      z <- compute_naive_kruskal(factors)
      for (loss in c("gaussian", "absolute", "poisson", "binomial", "negative_binomial")) {
        terms <- lapply(compute_naive_terms(loss, x, z), replace_na_with_zero)
        mode <- sample(length(size), 1)
        sums <- cbind(
          compute_naive_mttkrp(terms[[3]] * z - terms[[2]], factors, mode),
          compute_naive_mttkrp(terms[[3]], lapply(factors, pack_outer_products), mode)
        )
        for (values in list(x, x + 0, as_sparse(x, "missing"), as_sparse(x, "zero"))) {
          result <- visit_cells(
            as_cells(values),
            factors,
            new_control(),
            new_cell_rules(loss, 4, 0.3),
            "normal",
            mode
          )
          expect_equal(result, list(sums = sums, loss = sum(terms[[1]])), tolerance = 1e-10)
        }
      }
    }
  })
})

test_that("uncertain factors give the expected loss", {
  withr::local_seed(4)
  x <- mask_cells(array(sample(0:4, 19 * 13, TRUE), c(19, 13)), 0.2)
  factors <- draw_factors(dim(x), 2, stats::runif)
  covariances <- lapply(
    draw_factors(dim(x), 2, function(count) stats::rnorm(count, sd = 0.3)),
    pack_outer_products
  )
  moments <- Map(
    function(factor, covariance) pack_outer_products(factor) + covariance,
    factors,
    covariances
  )
  z <- compute_naive_kruskal(factors)
  variance <- moments[[1]] %*% (c(1, 2, 1) * t(moments[[2]])) - z^2
  softplus <- mapply(
    function(mean, sd) mean(log1p(exp(stats::qnorm(stats::ppoints(2000), mean, sd)))),
    z,
    sqrt(variance)
  )
  for_each_kernel_path(function() {
    for (values in list(x, as_sparse(x, "missing"))) {
      compute_loss <- function(name) {
        visit_cells(
          as_cells(values),
          factors,
          new_control(),
          new_cell_rules(name, 4, 1e-9),
          covariances = covariances
        )$loss
      }
      expect_equal(
        compute_loss("gaussian"), sum((x - z)^2 + variance, na.rm = TRUE) / 2, tolerance = 1e-12
      )
      expect_equal(
        compute_loss("poisson"), sum(exp(z + variance / 2) - x * z, na.rm = TRUE), tolerance = 1e-12
      )
      expect_equal(
        compute_loss("absolute"), sum(sqrt((x - z)^2 + variance), na.rm = TRUE), tolerance = 1e-12
      )
      expect_gte(compute_loss("binomial"), sum(4 * softplus - x * z, na.rm = TRUE))
      expect_equal(
        compute_loss("binomial"), sum(4 * softplus - x * z, na.rm = TRUE), tolerance = 5e-3
      )
    }
  })
})

test_that("exp and log are accurate far into the tails", {
  z <- cbind(c(-600, -40, -1e-9, 0, 0.88, 3, 36, 150))
  for_each_kernel_path(function() {
    compute_curvature <- function(loss) {
      factors <- list(z, matrix(1))
      visit_cells(as_cells(0 * z), factors, new_control(), new_cell_rules(loss), "normal")$sums[, 2]
    }
    expect_equal(compute_curvature("poisson") / exp(z[, 1]), rep(1, 8), tolerance = 1e-14)
    expect_equal(
      compute_curvature("binomial") / stats::dlogis(z[, 1]), rep(1, 8), tolerance = 1e-14
    )
  })
})

test_that("scales, offsets and outliers give the plain formula's sums and squared residuals", {
  withr::local_seed(5)
  for_each_kernel_path(function() {
    for (size in list(c(37, 11), c(5, 31, 9), c(290, 3, 4, 5))) {
      x <- mask_cells(array(sample(0:4, prod(size), TRUE), size), 0.3)
      factors <- draw_factors(size, 2, function(count) stats::rnorm(count, sd = 0.8))
      scales <- draw_factors(size, 1, stats::rlnorm)
      scale <- compute_naive_kruskal(scales)
      for (stored in c("dense", "offsets", "missing", "zero")) {
        offsets <- if (stored == "offsets") draw_noise(size)
        values <- if (stored %in% c("missing", "zero")) as_sparse(x, stored) else x
        cells <- as_cells(values, offsets = offsets)
        z <- compute_naive_kruskal(factors) + (offsets %||% 0)
        squares <- scale * (x - z)^2
        compute_count_loss <- function(mu) -stats::dnbinom(x, 3 * scale, mu = mu, log = TRUE)
        compute_binomial_loss <- function(probability) {
          -scale * stats::dbinom(x, 4, probability, log = TRUE)
        }
        # The rule, each cell's loss, and its squared residual where that is not twice the loss.
        cases <- list(
          list(new_cell_rules("gaussian"), squares / 2),
          list(
            new_cell_rules("robust", width = 2),
            ifelse(squares < 4, squares / 2, 2 + 2 * log(squares / 4)), pmin(squares, 4)
          ),
          list(
            new_cell_rules("binomial", 4, 0, "saturated"),
            compute_binomial_loss(stats::plogis(z)) - compute_binomial_loss(x / 4)
          ),
          list(
            new_cell_rules("negative_binomial", 3, 0, "saturated"),
            compute_count_loss(exp(z)) - compute_count_loss(x)
          ),
          list(
            new_cell_rules("negative_binomial", 3, 0, "likelihood"),
            compute_count_loss(exp(z)) - lgamma(x + 1)
          )
        )
        mode <- sample(length(size), 1)
        run_pass <- function(rules, sums) {
          visit_cells(cells, factors, new_control(), rules, sums, mode, scales = scales)
        }
        for (case in cases) {
          squared_residuals <- if (length(case) > 2) case[[3]] else 2 * case[[2]]
          expected <- list(
            sums = cbind(apply(squared_residuals, mode, sum, na.rm = TRUE)),
            loss = sum(case[[2]], na.rm = TRUE)
          )
          expect_equal(run_pass(case[[1]], "none"), expected, tolerance = 1e-7)
        }
        working <- scale * (compute_naive_kruskal(factors) + (x - z) * pmin(1, 4 / squares))
        expect_equal(
          run_pass(cases[[2]][[1]], "normal")$sums[, 1:5],
          cbind(
            compute_naive_mttkrp(replace_na_with_zero(working), factors, mode),
            compute_naive_mttkrp(scale * !is.na(x), lapply(factors, pack_outer_products), mode)
          )
        )
      }
    }
  })
})

test_that("imputed cells give the plain sums, clipped or not, on every path", {
  withr::local_seed(5)
  for_each_kernel_path(function() {
    for (size in list(c(1, 3), c(37, 11), c(290, 6, 5))) {
      x <- replace(mask_cells(draw_noise(size), 0.3), 1, 1)
      factors <- draw_factors(size, 3)
      z <- compute_naive_kruskal(factors)
      for (width in c(0, 0.3)) {
        residual <- replace_na_with_zero(if (width > 0) pmin(pmax(x - z, -width), width) else x - z)
        losses <- compute_naive_terms(if (width > 0) "absolute" else "gaussian", x, z)[[1]]
        rules <- new_cell_rules("imputed", width = width)
        expect_equal(
          visit_cells(as_cells(x), factors, new_control(), rules, "right_side"),
          list(
            sums = compute_naive_mttkrp(z + residual, factors, 1), loss = sum(losses, na.rm = TRUE)
          )
        )
      }
      expect_equal(
        core_compute_slice_weights(as_cells(x), new_control())[[2]],
        apply(!is.na(x), 2, sum)
      )
    }
  })
})

test_that("a sparse pass that goes through its moments in blocks equals the dense one", {
  withr::local_seed(6)
  x <- mask_cells(matrix(sample(0:4, 12 * 24000, TRUE), 12), 0.9)
  factors <- draw_factors(dim(x), 12, function(count) stats::rnorm(count, sd = 0.3))
  covariances <- lapply(factors, pack_outer_products)
  compute_sums <- function(x, threads) {
    rules <- new_cell_rules("binomial", 4)
    visit_cells(as_cells(x), factors, new_control(threads), rules, "normal", 1, covariances)
  }
  sparse <- as_sparse(x, "missing")
  expect_equal(compute_sums(sparse, 1), compute_sums(x, 1))
  expect_identical(compute_sums(sparse, 2), compute_sums(sparse, 1))
})
