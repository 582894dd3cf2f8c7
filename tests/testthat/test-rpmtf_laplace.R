# Algorithm 1, as the paper writes it.
run_naive_sweep <- function(d, model, ridges, eps) {
  compute_weights <- function() {
    replace_na_with_zero(1 / pmax(abs(d - model$u %*% model$s %*% t(model$v)), eps))
  }
  solve_rows <- function(d, w, a, ridge) {
    t(sapply(seq_len(nrow(d)), function(i) {
      solve(crossprod(a, w[i, ] * a) + diag(ridge, ncol(a)), crossprod(a, w[i, ] * d[i, ]))
    }))
  }
  model$v <- solve_rows(
    t(replace_na_with_zero(d)),
    t(compute_weights()),
    model$u %*% model$s,
    ridges[3]
  )
  model$u <- solve_rows(
    replace_na_with_zero(d),
    compute_weights(),
    model$v %*% t(model$s),
    ridges[1]
  )
  model$s[] <- solve_rows(
    rbind(c(replace_na_with_zero(d))),
    rbind(c(compute_weights())),
    kronecker(model$v, model$u),
    ridges[2]
  )
  model
}

compute_objective <- function(fit, eps = fit$eps) {
  r <- abs(residuals(fit))
  multipliers <- unlist(fit$settings[c("lambda_u", "lambda_s", "lambda_v")])
  sum(ifelse(r < eps, r^2 / (2 * eps) + eps / 2, r), na.rm = TRUE) +
    fit$lambda / 2 * sum(multipliers * c(sum(fit$u^2), sum(fit$s^2), sum(fit$v^2)))
}

test_that("method = \"em\" is Algorithm 1, step by step", {
  d <- run_with_seed(mask_cells(7 * simulate_outliers(c(19, 14))$x, 0.1))
  model <- start <- run_with_seed(
    list(u = draw_noise(c(19, 3)), s = draw_noise(c(3, 3)), v = draw_noise(c(14, 3)))
  )
  for (sweeps in 1:4) {
    model <- run_naive_sweep(d, model, 0.7 * c(2, 3, 0.5), 0.01)
    fit <- rpmtf(
      d,
      3,
      lambda = 0.7,
      lambda_u = 2,
      lambda_s = 3,
      lambda_v = 0.5,
      method = "em",
      eps = 0.01,
      init = start,
      max_iter = sweeps,
      tol = 0
    )
    expect_equal(coef(fit), model, tolerance = 1e-8)
    expect_equal(fit$trace[sweeps], compute_objective(fit))
  }
})

test_that("no method's objective rises, and \"auto\" reaches that of \"em\"", {
  x <- run_with_seed(mask_cells(simulate_outliers(sd = 0.1)$x, 0.1))
  for (method in c("em", "auto", "vb")) {
    expect_non_increasing(
      run_with_seed(rpmtf(
        x,
        3,
        lambda = 1,
        method = method,
        init = "random",
        max_iter = 30,
        tol = 0
      ))$trace
    )
  }
  fits <- lapply(c("auto", "em"), function(method) {
    run_with_seed(rpmtf(
      x,
      3,
      lambda = 5,
      lambda_u = 3,
      method = method,
      eps = 0.05,
      tol = 1e-9,
      max_iter = 3000
    ))
  })
  expect_equal(compute_objective(fits[[1]]), compute_objective(fits[[2]]), tolerance = 1e-5)
})

test_that("a given lambda, or \"em\" without one, recovers the low-rank part and its rank", {
  data <- run_with_seed(simulate_outliers(c(200, 150), 5))
  for (fit in list(rpmtf(data$x, lambda = 30), rpmtf(data$x, method = "em"))) {
    expect_identical(fit$rank, 5L)
    expect_lt(compute_relative_error(fitted(fit), data$truth), 1e-5)
    expect_gt(compute_f1(rpmtf_outliers(fit), data$outliers), 0.99)
  }
})

test_that("the Laplace model's variational intervals cover the truth", {
  data <- run_with_seed(simulate_outliers(c(150, 100), 4, 0.2, sd = 0.2))
  fit <- rpmtf(data$x, 4, lambda = 10, method = "vb")
  expect_gt(mean(abs(fitted(fit) - data$truth) < 1.96 * fit$sd), 0.9)
  expect_lt(mean(abs(fitted(fit) - data$truth) < 1.96 * fit$sd), 0.98)
})
