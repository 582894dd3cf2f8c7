test_that("the structure is found for many numbers, widths, scales and means of blocks", {
  withr::local_seed(1)
  for (count in c(2, 5, 10)) {
    use <- cbind(1, diag(count), if (count > 2) cbind(seq_len(count) <= 2, seq_len(count) > 2))
    expect_block_usage(gmmm(simulate_blocks(use)), use)
  }
  blocks <- simulate_blocks(widths = c(10, 40, 300))
  fit <- gmmm(list(a = 1e6 * blocks$a + 5e6, b = blocks$b + stats::rnorm(120), c = blocks$c / 100))
  expect_block_usage(fit, three_block_usage)
  expect_identical(sort(fit$components$type), sort(rep(component_types, 1:3)))
  expect_setequal(fit$components$blocks, c("a, b, c", "a, b", "b, c", "a", "b", "c"))
  expect_false(is.unsorted(-colSums(gmmm_variance(fit))))
  expect_block_usage(gmmm(lapply(simulate_blocks(), mask_cells, 0.3)), three_block_usage)
  expect_block_usage(gmmm(simulate_blocks(sd = 0)), three_block_usage)
  expect_identical(gmmm(simulate_blocks(matrix(1, 2, 45), 300, c(100, 100)))$rank, 45L)
  expect_identical(gmmm(blocks, 4)$rank, 4L)
})

test_that("correlated sources do not leak between blocks", {
  withr::local_seed(2)
  scores <- draw_noise(c(600, 6)) %*% chol(0.4 + diag(0.6, 6))
  blocks <- lapply(1:3, function(block) {
    scores %*% (three_block_usage[block, ] * draw_noise(c(6, 20))) + draw_noise(c(600, 20), 0.5)
  })
  expect_block_usage(gmmm(blocks), three_block_usage)
})

test_that("tensors, families and cycles of modes are fitted together", {
  withr::local_seed(3)
  links <- simulate_blocks(rows = 200, widths = c(30, 40, 80), sd = 0)
  fit <- gmmm(list(
    links$a + draw_noise(dim(links$a), 0.4),
    gmmm_block(draw_log_link_counts(1 + 0.4 * links$b), family = "poisson"),
    gmmm_block(draw_binomial(links$c), family = "bernoulli")
  ))
  expect_block_usage(fit, three_block_usage)
  expect_non_increasing(fit$trace)
  f <- draw_factors(c(50, 12, 10, 20), 3)
  coupled <- list(
    tensor_kruskal(f[1:3], c(1, 1, 0)) + draw_noise(c(50, 12, 10), 0.3),
    tensor_kruskal(f[c(1, 4)], c(1, 0, 1)) + draw_noise(c(50, 20), 0.3)
  )
  expect_block_usage(gmmm(coupled), cbind(1, diag(2)))
  f <- stats::setNames(draw_factors(c(70, 60, 50), 6), c("i", "j", "k"))
  pairs <- list(c("i", "j"), c("j", "k"), c("k", "i"))
  cycle <- lapply(1:3, function(block) {
    x <- tensor_kruskal(f[pairs[[block]]], three_block_usage[block, ] * stats::runif(6, 0.5, 2))
    gmmm_block(x + draw_noise(dim(x), 0.3), pairs[[block]])
  })
  expect_block_usage(gmmm(cycle), three_block_usage)
})

test_that("overdispersion is not a component", {
  withr::local_seed(4)
  means <- exp(outer(stats::rnorm(150, sd = 0.5), stats::rnorm(40, 1.5), `+`))
  create_block <- function() {
    gmmm_block(array(stats::rnbinom(6000, 1.5, mu = means), dim(means)), family = "poisson")
  }
  expect_identical(gmmm(list(create_block(), create_block()))$rank, 0L)
  expect_identical(
    gmmm(
      gmmm_block(draw_binomial(draw_noise(c(100, 30)), 20), family = "binomial", size = 20)
    )$rank,
    0L
  )
})

test_that("a mixed table has a family and a unit for each column", {
  withr::local_seed(5)
  link <- draw_low_rank(c(300, 24), 2) / 2
  units <- rep(c(1, 1e4), each = 1200)
  x <- cbind(
    (link[, 1:8] + draw_noise(c(300, 8), 0.2)) * units + 50,
    draw_log_link_counts(link[, 9:16] + 1),
    draw_binomial(link[, 17:24], 3)
  )
  family <- rep(c("gaussian", "poisson", "binomial"), each = 8)
  incomplete <- mask_cells(x, 0.1)
  fits <- lapply(list(incomplete, as_sparse(incomplete, "missing")), function(x) {
    run_with_seed(gmmm(gmmm_block(x, family = family, size = 3)))
  })
  means <- fitted(fits[[1]])[[1]]
  expect_identical(fits[[1]]$rank, 2L)
  expect_lt(compute_relative_error((means[, 1:8] - 50) / units, link[, 1:8]), 0.25)
  expect_lt(compute_relative_error(means[, 17:24], 3 * stats::plogis(link[, 17:24])), 0.1)
  expect_equal(unname(fitted(fits[[2]])[[1]]), means, tolerance = 1e-3)
  expect_equal(predict(fits[[1]], incomplete)$fitted[[1]], means, tolerance = 0.02)
})

test_that("constant columns and huge counts do no harm", {
  withr::local_seed(6)
  link <- draw_low_rank(c(80, 20), 1)
  blocks <- list(
    a = cbind(link + draw_noise(dim(link), 0.3), 7),
    b = gmmm_block(cbind(draw_binomial(link), 0, 1), family = "bernoulli"),
    c = gmmm_block(cbind(replace(draw_log_link_counts(link / 2), 5, 1e6), 0), family = "poisson")
  )
  for (lambda in list(NULL, 5)) {
    fit <- gmmm(blocks, 4, lambda = lambda)
    means <- fitted(fit)
    expect_true(all(is.finite(unlist(c(fit$factors, means)))))
    expect_non_increasing(fit$trace)
    expect_equal(
      c(mean(means$a[, 21]), colMeans(means$b[, 21:22]), mean(means$c[, 21])), c(7, 0, 1, 0),
      tolerance = 0.02
    )
  }
})

simulate_mixed_blocks <- function(offsets) {
  links <- simulate_blocks(cbind(1, diag(4)), rows = 30, widths = rep(8, 4), sd = 0)
  Map(
    function(x, family, size) {
      gmmm_block(mask_cells(x, 0.1), family = family, size = size, offsets = offsets)
    },
    list(
      a = links$a + draw_noise(c(30, 8), 0.3),
      b = draw_log_link_counts(links$b / 2),
      c = draw_binomial(links$c),
      d = draw_binomial(links$d, 4)
    ),
    c("gaussian", "poisson", "bernoulli", "binomial"),
    list(NULL, NULL, NULL, 4)
  )
}

compute_penalized_objective <- function(fit, blocks, lambda) {
  losses <- Map(
    function(block, name) {
      z <- tensor_kruskal(fit$factors[fit$blocks[[name]]$modes], fit$weights[name, ])
      x <- block$x
      n <- block$size
      sum(
        switch(
          block$family,
          gaussian = (x - z)^2 / 2,
          poisson = exp(z) - x * z + ifelse(x > 0, x * log(x), 0) - x,
          n *
            log1p(exp(z)) -
            x * z +
            ifelse(x > 0, x * log(x / n), 0) +
            ifelse(x < n, (n - x) * log(1 - x / n), 0)
        ),
        na.rm = TRUE
      )
    },
    blocks,
    names(blocks)
  )
  sum(unlist(losses)) + lambda * (sum(unlist(fit$factors)^2) / 2 + sum(abs(fit$weights)))
}

test_that("the gradient is that of the penalized likelihood, for every family", {
  withr::local_seed(7)
  for (offsets in c(FALSE, TRUE)) {
    blocks <- c(
      simulate_mixed_blocks(offsets),
      list(e = gmmm_block(draw_noise(c(30, 3, 2)), offsets = offsets))
    )
    layout <- link_blocks(as_blocks(blocks, penalized = TRUE), NULL)
    problem <- build_gmmm_problem(
      layout,
      list(lambda = 0.7, penalty = check_penalty("ridge", names(layout$modes))),
      new_control()
    )
    state <- build_gmmm_state(problem, "random", 2, 1)
    for (index in seq_along(state$blocks)) {
      state$blocks[[index]]$effect_weights[] <- 1
    }
    shift <- stats::rnorm(
      length(core_compute_gmmm_gradient(problem, state, numeric())$gradient),
      sd = 0.1
    )
    compute_objective <- function(index, step) {
      core_compute_gmmm_gradient(problem, state, replace(shift, index, shift[index] + step))$value
    }
    differences <- vapply(
      seq_along(shift),
      function(index) (compute_objective(index, 1e-5) - compute_objective(index, -1e-5)) / 2e-5,
      1
    )
    expect_equal(
      core_compute_gmmm_gradient(problem, state, shift)$gradient,
      differences,
      tolerance = 1e-6
    )
  }
})

test_that("every solver minimises the penalized objective as written, to one value", {
  blocks <- run_with_seed(simulate_mixed_blocks(FALSE))
  start <- run_with_seed(gmmm(blocks, 4, lambda = 1.5, max_iter = 5))
  start$factors <- lapply(start$factors, `*`, 1.1)
  best <- gmmm(blocks, lambda = 1.5, init = start, tol = 1e-13)
  for (solver in c("auto", "lbfgs", "cg")) {
    fit <- gmmm(blocks, lambda = 1.5, init = start, solver = solver, tol = 1e-13, max_iter = 5000)
    expect_non_increasing(fit$trace)
    expect_equal(
      fit$trace[fit$iterations], compute_penalized_objective(fit, blocks, 1.5), tolerance = 1e-7
    )
    expect_equal(fit$trace[fit$iterations], best$trace[best$iterations], tolerance = 1e-6)
    expect_identical(fit$weights == 0, best$weights == 0)
  }
})

test_that("without auxiliary modes, the penalized fit is the soft-thresholded SVD", {
  x <- run_with_seed(draw_low_rank(c(30, 20), 3) + draw_noise(c(30, 20), 0.1))
  parts <- svd(x)
  for (solver in c("auto", "lbfgs")) {
    fit <- run_with_seed(gmmm(
      gmmm_block(x, offsets = FALSE),
      lambda = c(1, 9),
      incidence = matrix(1, 1, 2),
      solver = solver
    ))
    expect_equal(
      fitted(fit)[[1]], parts$u %*% (pmax(parts$d - 3, 0) * t(parts$v)), tolerance = 1e-4,
      ignore_attr = TRUE
    )
    expect_identical(as.vector(fit$weights), rep(1, 3))
  }
})

test_that("a number or cross-validation finds the structure too", {
  blocks <- run_with_seed(simulate_blocks(rows = 60, widths = rep(15, 3), sd = 0.3))
  expect_block_usage(run_with_seed(gmmm(blocks, lambda = 4)), three_block_usage)
  fit <- run_with_seed(gmmm(blocks, 8, lambda = "cv"))
  expect_identical(fit$lambda, fit$cv$lambda[which.min(fit$cv$deviance)])
  expect_lt(min(fit$cv$deviance) / (60 * 45), 3 * 0.3^2)
})

test_that("lasso modes are sparse and non-negative modes are not negative", {
  withr::local_seed(8)
  loadings <- diag(3)[rep(1:3, each = 10), ] * stats::runif(30, 1, 2)
  truth <- matrix(stats::rexp(450), 150) %*% t(loadings)
  for (lambda in list(NULL, 5)) {
    for (offsets in c(TRUE, FALSE)) {
      block <- gmmm_block(
        truth + draw_noise(dim(truth), 0.2), c("sample", "gene"), offsets = offsets
      )
      sparse <- gmmm(block, lambda = lambda, penalty = c(gene = "lasso"))
      positive <- gmmm(block, lambda = lambda, penalty = "nonneg")
      # Two thirds are truly 0. A fixed lambda finds them only if it is heavy, and leaves some tiny.
      heavy <- if (is.null(lambda)) sparse else update(sparse, lambda = 25)
      found <- normalize_columns(heavy$factors$gene)
      expect_identical(unname(rowSums(abs(found) > 0.05)), rep(1, 30))
      expect_gt(mean(found == 0), if (is.null(lambda)) 0.48 else 1 / 3)
      expect_gte(min(unlist(positive$factors)), 0)
      for (fit in list(sparse, positive)) {
        expect_lt(compute_relative_error(fitted(fit)[[1]], truth), 0.07)
        expect_non_increasing(fit$trace)
      }
    }
  }
})

test_that("bad values and arguments raise errors that name them", {
  counts <- matrix(c(0, 1, 2, 1.5), 2)
  expect_rankfold_error(gmmm_block(-counts, family = "poisson"), "data", "-1 at [2, 1]")
  expect_rankfold_error(gmmm_block(counts, family = "poisson"), "data", "1.5 at [2, 2]")
  expect_rankfold_error(gmmm_block(counts, family = "bernoulli"), "data", "2 at [1, 2]; Bernoulli")
  expect_rankfold_error(
    gmmm_block(4 * counts, family = "binomial", size = 5), "data", "8 at [1, 2]"
  )
  expect_rankfold_error(
    gmmm_block(counts, family = "binomial"),
    "argument",
    "`size` must be the number of trials"
  )
  expect_rankfold_error(gmmm(counts, solver = "cg"), "argument", "requires a `lambda`")
  expect_rankfold_error(gmmm(counts, penalty = c(gene = "lasso")), "argument", "\"gene\"")
})

test_that("a block whose samples are shuffled shares nothing, among many weak components", {
  for (seed in 1:3) {
    withr::local_seed(seed)
    scores <- scale_columns(draw_noise(c(80, 60)), 1 / sqrt(1:60))
    blocks <- replicate(
      3, scores %*% draw_noise(c(60, 100)) + draw_noise(c(80, 100), 0.5), simplify = FALSE
    )
    blocks[[3]] <- blocks[[3]][sample(80), ]
    used <- gmmm(blocks)$weights != 0
    expect_false(any(used[3, ] & colSums(used) > 1))
    expect_gt(sum(used[1, ] & used[2, ]), 10)
  }
})

test_that("the seed does not change a default fit, and further starts do not make it worse", {
  blocks <- run_with_seed(simulate_blocks(sd = 2))
  expect_identical(run_with_seed(gmmm(blocks), 1)$factors, run_with_seed(gmmm(blocks), 2)$factors)
  multi_start <- run_with_seed(gmmm(blocks, starts = 3))
  expect_block_usage(multi_start, three_block_usage)
  # The default `tol` leaves each objective within a few hundredths of its limit.
  expect_lt(
    utils::tail(multi_start$trace, 1), utils::tail(run_with_seed(gmmm(blocks))$trace, 1) + 0.1
  )
})

test_that("the best start is returned, whether it is the first or a later one", {
  blocks <- run_with_seed(simulate_blocks())
  fit_penalized <- function(...) run_with_seed(gmmm(blocks, 6, lambda = 3, ...))
  get_objective <- function(fit) utils::tail(fit$trace, 1)
  converged <- fit_penalized()
  unconverged <- fit_penalized(init = "random", max_iter = 1)
  # Starts after the first are automatic, and one sweep leaves them between those two.
  from_converged <- fit_penalized(init = converged, starts = 3, max_iter = 1)
  expect_equal(get_objective(from_converged), get_objective(converged), tolerance = 1e-7)
  objectives <- vapply(c(1, 3), FUN.VALUE = 1, function(starts) {
    get_objective(fit_penalized(init = unconverged, starts = starts, max_iter = 1))
  })
  expect_lt(objectives[2], objectives[1] - 1)
  expect_gt(objectives[2], get_objective(converged) * (1 + 1e-6))
})

test_that("the search finds thinly observed tensors and shallow counts", {
  withr::local_seed(9)
  for (draw in list(stats::rnorm, function(count) abs(stats::rnorm(count)))) {
    truth <- draw_low_rank(c(100, 80, 10), 3, draw)
    fit <- gmmm(mask_cells(truth + draw_noise(dim(truth), 0.3), 0.95))
    expect_lt(stats::sd(fitted(fit)[[1]] - truth), 0.2)
  }
  rates <- replicate(2, stats::rlnorm(3000))
  counts <- t(cbind(stats::rmultinom(60, 40, rates[, 1]), stats::rmultinom(60, 40, rates[, 2])))
  scores <- gmmm(counts)$factors[[1]]
  expect_identical(ncol(scores), 1L)
  expect_gt(abs(stats::cor(scores[, 1], rep(0:1, each = 60))), 0.8)
})

test_that("fitted counts stay of the data's size, in missing cells too", {
  withr::local_seed(10)
  link <- 3 * draw_low_rank(c(150, 30, 4), 3) - 2
  counts <- array(stats::rnbinom(length(link), 0.15, mu = exp(pmin(link, 6))), dim(link))
  counts[stats::runif(600)[slice.index(link, 1) + 150 * (slice.index(link, 3) - 1)] < 0.4] <- NA
  fit <- gmmm(counts, 3)
  expect_lte(max(fitted(fit)[[1]], na.rm = TRUE), 2 * max(counts, na.rm = TRUE))
  expect_gt(fit$explained, 0.2)
})

test_that("a missing assay is predicted from components that are correlated but not shared", {
  withr::local_seed(11)
  scores <- draw_noise(c(400, 2)) %*% chol(0.5 + diag(0.5, 2))
  blocks <- lapply(1:2, function(k) outer(scores[, k], stats::rnorm(80)) + draw_noise(c(400, 80)))
  truth <- blocks[[2]][1:100, ]
  blocks[[2]][1:100, ] <- NA
  fit <- gmmm(blocks)
  expect_block_usage(fit, diag(2))
  expect_lt(compute_relative_error(fitted(fit)[[2]][1:100, ], truth), 0.97)
  new <- predict(fit, list(block1 = blocks[[1]][1:100, ]))
  expect_equal(new$fitted[[2]], fitted(fit)[[2]][1:100, ], tolerance = 0.02)
})

test_that("print() shows each block's family and noise, and the largest components", {
  fit <- gmmm(run_with_seed(simulate_blocks(matrix(1, 2, 8), widths = c(60, 60))))
  expect_output(print(fit), "a  120 x 60  gaussian  noise sd 0.3.* to 0.4")
  expect_output(print(fit), "largest.*C6  global [^C]*Converged")
})

test_that("one `size` beside binomial columns leaves the counts' overdispersion unknown", {
  block <- gmmm_block(diag(2), family = c("binomial", "negative_binomial"), size = 4)
  expect_identical(as_blocks(block)[[1]]$size, c(4, NA))
})
