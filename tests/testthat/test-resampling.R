# Two blocks with a global and two individual components. Block `b` lacks some samples, and has the
# others in reverse.
simulate_linked_samples <- function(sample_count = 80) {
  scores <- draw_noise(c(sample_count, 3))
  loadings <- list(a = draw_noise(c(15, 3)), b = draw_noise(c(12, 3)))
  loadings$a[, 3] <- loadings$b[, 2] <- 0
  blocks <- lapply(loadings, function(factor) {
    x <- tcrossprod(scores, factor) + draw_noise(c(sample_count, nrow(factor)), 0.4)
    `rownames<-`(x, paste0("s", seq_len(sample_count)))
  })
  blocks$b <- blocks$b[sample_count:11, ]
  list(blocks = blocks, loadings = loadings, scores = scores)
}

test_that("PARAFAC2's halves validate its components, and not one of noise", {
  withr::local_seed(1)
  x <- simulate_parafac2(slices = 24, sd = 0.05)$x
  halves <- cp_split_half(parafac2_als(x, 3, nonneg = 3), splits = 3)
  expect_true(all(halves$validated))
  expect_identical(c(halves$mode, unique(halves$table$mode)), c("slices", "columns"))
  expect_false(all(cp_split_half(parafac2_als(x, 4, nonneg = 3), splits = 3)$validated))
  expect_s3_class(autoplot(halves, mode = 2), "ggplot")
  expect_rankfold_error(cp_split_half(parafac2_als(x, 2), mode = 1), "argument", "slices")
})

test_that("a resample of PARAFAC2 is the fit to the repeated slices", {
  withr::local_seed(1)
  x <- simulate_parafac2(sd = 0.1)$x
  fit <- parafac2_als(x, 3, nonneg = 3)
  control <- new_control()
  draw <- run_bootstrap(specify_resampling(fit, NULL, 3, control), fit, 7L, control)[[1]]
  expected <- parafac2_als(x[draw_uniform_integers(12, 12, 7)], 3, nonneg = 3)$factors[1]
  distance <- 1 - match_components(expected, draw)$score
  expect_lt(distance, (1 - match_components(expected, fit$factors[1])$score) / 10)
})

test_that("GMMM's halves validate its components, in the blocks that use them", {
  withr::local_seed(1)
  fit <- gmmm(simulate_linked_samples(160)$blocks)
  halves <- cp_split_half(fit, splits = 2)
  expect_identical(unname(halves$validated), rep(TRUE, 3))
  first <- subset(halves$table, split == 1)
  expect_identical(is.na(first$congruence), c(t(fit$weights == 0)))
})

test_that("a GMMM component that a few samples make is not validated", {
  withr::local_seed(1)
  x <- simulate_table(draw_noise(c(60, 1)), 40, 0.3)
  x[1:2, ] <- x[1:2, ] + rep(stats::rnorm(40, sd = 2), each = 2)
  fit <- gmmm(gmmm_block(x, noise = "equal"))
  expect_identical(unname(cp_split_half(fit)$validated), c(TRUE, FALSE))
})

test_that("a GMMM resample keeps each sample's blocks, offsets and covariates together", {
  withr::local_seed(1)
  blocks <- simulate_linked_samples(30)$blocks
  counts <- `rownames<-`(draw_log_link_counts(draw_noise(c(25, 6))), paste0("s", 6:30))
  offsets <- stats::setNames(stats::rnorm(25), rownames(counts))
  age <- data.frame(age = stats::rnorm(30), row.names = paste0("s", 1:30))
  sparse <- gmmm_block(Matrix::Matrix(counts, sparse = TRUE), family = "poisson", offsets = offsets)
  fit <- gmmm(c(blocks, list(c = sparse)), covariates = age)
  indices <- c(2, 2, 8, 12, 12, 12, 30)
  part <- take_gmmm_samples(specify_resampling(fit, NULL, 3, new_control()), indices)$x
  samples <- rownames(fit$factors[[1]])[indices]
  for (name in names(part$blocks)) {
    block <- part$blocks[[name]]
    original <- c(blocks, list(c = counts))[[name]]
    expect_identical(block$rows[[1]], which(samples %in% rownames(original)))
    expect_equal(c(as_dense(block$x)), c(original[samples[block$rows[[1]]], ]))
  }
  expect_equal(part$blocks$c$known, unname(offsets[samples[3:7]]))
  expect_equal(c(part$covariates$values), age[samples, ] - mean(age$age))
})

test_that("GMMM's intervals cover the true loadings, in any units", {
  withr::local_seed(1)
  coverage <- replicate(4, {
    data <- simulate_linked_samples()
    fit <- gmmm(data$blocks)
    order <- cp_match(fit, data$loadings)$order
    table <- confint(cp_bootstrap(fit, times = 40), "a")
    units <- fit$blocks$a$scale
    truth <- normalize_columns(data$loadings$a[, order] / units)
    estimate <- fit$factors[[2]] / units
    signs <- sign(colSums(truth * estimate))
    truth <- c(scale_columns(truth, signs * compute_column_norms(estimate)) * units)
    (table$conf.low <= truth & truth <= table$conf.high)[truth != 0]
  })
  expect_gt(mean(unlist(coverage)), 0.87)
  blocks <- simulate_linked_samples()$blocks
  compute_widths <- function(units) {
    fit <- gmmm(replace(blocks, "a", list(scale_columns(blocks$a, units))))
    table <- confint(run_with_seed(cp_bootstrap(fit, times = 5)), "a")
    ((table$conf.high - table$conf.low) / abs(table$estimate))[table$estimate != 0]
  }
  expect_equal(compute_widths(10^(-7:7)), compute_widths(rep(1, 15)), tolerance = 1e-3)
})

test_that("a block that a part has no sample of is left out of it", {
  withr::local_seed(1)
  blocks <- simulate_linked_samples(40)$blocks
  blocks$b <- blocks$b[1:2, ]
  fit <- gmmm(blocks)
  expect_identical(dim(cp_bootstrap(fit, times = 30)$draws$b), c(12L, fit$rank, 30L))
  expect_true(cp_split_half(fit)$validated[[1]])
})

test_that("fits without identified components, or without any, are refused", {
  withr::local_seed(1)
  expect_rankfold_error(cp_split_half(tucker_als(iris3, 2)), "argument", "`gmmm()`")
  expect_rankfold_error(cp_bootstrap(gmmm(draw_noise(c(40, 10)))), "fit", "at least 1 component")
  expect_rankfold_error(cp_bootstrap(gmmm(iris), mode = 2), "argument", "differ in their family")
})

test_that("GMMM's components are matched whatever the features' units and the samples", {
  withr::local_seed(1)
  data <- simulate_linked_samples(200)
  convert <- function(x) `rownames<-`(scale_columns(x, 10^(seq_len(ncol(x)) %% 5)), rownames(x))
  blocks <- lapply(data$blocks, convert)
  fit <- gmmm(blocks)
  truth <- lapply(data$loadings, function(factor) t(convert(t(factor))))
  match <- cp_match(fit, truth)
  expect_gt(min(match$scores), 0.98)
  expect_identical(match$order[fit$components$type == "global"], 1L)
  expect_gt(cp_match(fit, gmmm(lapply(blocks, function(x) x[paste0("s", 101:200), ])))$score, 0.97)
})

test_that("PARAFAC2's scores are peak areas, for fitted, new and scaled slices", {
  withr::local_seed(1)
  spectra <- normalize_columns(matrix(stats::runif(20), 10))
  amounts <- matrix(stats::runif(16, 1, 3), 8)
  x <- vapply(1:8, FUN.VALUE = matrix(0, 50, 10), function(run) {
    outer(1:50, c(17, 25) + run, stats::dnorm, sd = 2) %*% (amounts[run, ] * t(spectra))
  })
  areas <- scale_columns(amounts, colSums(spectra))
  for (data in list(x, tensor_scale(x, scale = 2), tensor_scale(x, scale = 3))) {
    fit <- parafac2_als(data, 2, nonneg = TRUE)
    scores <- unname(cp_scores(fit))
    expect_equal(scores[, order(colSums(scores))], areas[, order(colSums(areas))], tolerance = 1e-3)
    diluted <- cp_scores(fit, x[, , 1:2] / 10)
    expect_equal(diluted, cp_scores(fit)[1:2, ] / 10, tolerance = 1e-3)
  }
})

test_that("GMMM's scores are those of its factor, and of predict() for new samples", {
  fit <- gmmm(iris[1:140, 1:3], covariates = iris[1:140, 4, drop = FALSE])
  expect_identical(cp_scores(fit), fit$factors[[1]])
  new <- iris[141:150, ]
  expected <- predict(fit, new[1:3], covariates = new[4])$scores
  expect_identical(cp_scores(fit, new[1:3], covariates = new[4]), expected)
  expect_rankfold_error(cp_scores(fit, covariates = new[4]), "argument", "`covariates`")
})

test_that("the diagnostics of PARAFAC2 and Tucker are their slices' residuals", {
  withr::local_seed(1)
  compute_rms <- function(x) sqrt(mean(x^2, na.rm = TRUE))
  x <- lapply(simulate_parafac2(sd = 0.1)$x, mask_cells, 0.02)
  fit <- parafac2_als(x, 3)
  expect_equal(cp_diagnostics(fit)$residual, vapply(residuals(fit), compute_rms, 1))
  new <- list(x[[1]], x[[2]] + draw_noise(dim(x[[2]]), 0.5))
  expect_identical(cp_diagnostics(fit, newdata = new)$outlying, c(FALSE, TRUE))
  x <- draw_tucker(c(20, 9, 8), c(3, 2, 2)) + draw_noise(c(20, 9, 8), 0.1)
  zeros <- x * (abs(x) > 0.5)
  chunks <- chunked_tensor(list(1:3, 4:8), read = function(slices) x[, , slices])
  cases <- list(list(mask_cells(x, 0.1)), list(zeros, as_sparse(zeros, "zero")), list(x, chunks))
  for (case in cases) {
    fit <- tucker_als(case[[length(case)]], c(3, 2, 2))
    expected <- lapply(c(1, 3), function(mode) apply(case[[1]] - fitted(fit), mode, compute_rms))
    expect_equal(cp_diagnostics(fit, c(1, 3))$residual, unname(unlist(expected)))
  }
})

test_that("GMMM's diagnostics are root mean deviances, and find a new sample that misfits", {
  withr::local_seed(1)
  blocks <- simulate_linked_samples()$blocks
  blocks$c <- draw_log_link_counts(1 + blocks$a[, 1:8] / 4)
  dimnames(blocks$c) <- dimnames(blocks$a)
  fit <- gmmm(blocks)
  noise <- subset(gmmm_noise(fit), measure != "relative")
  deviances <- lapply(names(blocks), function(name) {
    x <- blocks[[name]]["s20", ]
    mean <- fitted(fit)[[name]]["s20", ]
    value <- noise$value[noise$block == name]
    if (name != "c") {
      return(((x - mean) / value)^2)
    }
    likelihood <- function(mean) stats::dnbinom(x, 1 / value, mu = mean, log = TRUE)
    2 * (likelihood(x) - likelihood(mean))
  })
  table <- cp_diagnostics(fit)
  expect_equal(
    table$residual[table$label == "s20"],
    sqrt(mean(unlist(deviances))),
    tolerance = 1e-3
  )
  new <- list(a = blocks$a[1:2, ])
  new$a[2, ] <- new$a[2, ] + rep_len(c(-1, 1), 15)
  expect_identical(cp_diagnostics(fit, newdata = new)$outlying, c(FALSE, TRUE))
})
