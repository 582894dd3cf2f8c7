# Times everything that users call, on a tiny input, a usual one and ten times that, beside a peer
# or plain R. Each entry of the lists is the call, and then its baseline.
source("bench/common.R")
plain <- new.env()
sys.source("bench/baselines.R", plain)

create_tensor_calls <- function(x, f) {
  size <- dim(x)
  long <- simulate$as_long(x)[sample(length(x)), ]
  unfolded <- tensor_unfold(x, 2)
  vectors <- lapply(f, function(factor) factor[, 1])
  tabulate_cells <- function() tapply(long$value, long[1:3], c)
  list(
    tensor_unfold = c(\() tensor_unfold(x, 2), \() simulate$compute_naive_unfolding(x, 2)),
    tensor_fold = c(\() tensor_fold(unfolded, 2, size), \() {
      aperm(array(unfolded, size[c(2, 1, 3)]), c(2, 1, 3))
    }),
    tensor_outer = c(\() do.call(tensor_outer, vectors), \() Reduce(outer, vectors)),
    tensor_khatri_rao = c(
      \() do.call(tensor_khatri_rao, f), \() simulate$compute_naive_khatri_rao(f)
    ),
    tensor_kruskal = c(\() tensor_kruskal(f), \() simulate$compute_naive_kruskal(f)),
    tensor_scale = c(\() tensor_scale(x, 1, 2), function() {
      centred <- sweep(x, 2:3, colMeans(x, na.rm = TRUE))
      sweep(centred, 2, sqrt(apply(centred^2, 2, mean, na.rm = TRUE)), `/`)
    }),
    sparse_tensor = c(\() sparse_tensor(long, "value", "missing"), tabulate_cells),
    dense_tensor = c(\() dense_tensor(long, "value"), tabulate_cells)
  )
}

create_cp_calls <- function(x) {
  run_parafac <- function(x, rank = 4, ...) multiway::parafac(x, rank, verbose = FALSE, ...)
  create_als_call <- function(cells) function() plain$run_als(dim(x), 4, cells)
  incomplete <- simulate$mask_cells(x, 0.3)
  kept <- array(stats::runif(length(x)) < 1 / 3, dim(x))
  sparse <- sparse_tensor(simulate$as_long(x)[kept, ], "value", "missing")
  weights <- 1 / (1 + abs(x))
  list(
    cp_als = c(\() cp_als(x, 4), \() run_parafac(x)),
    `cp_als, non-negative` = c(\() cp_als(x, 4, nonneg = TRUE), \() {
      run_parafac(x, const = rep("nonneg", 3))
    }),
    `cp_als, unimodal` = c(\() cp_als(x, 4, unimodal = c(FALSE, TRUE, FALSE)), \() {
      run_parafac(x, const = c("uncons", "unimod", "uncons"))
    }),
    `cp_als, NA` = c(\() cp_als(incomplete, 4), \() run_parafac(incomplete)),
    `cp_als, one NA` = c(\() cp_als(replace(x, 77, NA), 4), \() run_parafac(replace(x, 77, NA))),
    tucker_als = c(\() tucker_als(x, 4), \() multiway::tucker(x, rep(4, 3), verbose = FALSE)),
    `tucker_als, NA` = c(\() tucker_als(incomplete, 4), \() {
      multiway::tucker(incomplete, rep(4, 3), verbose = FALSE)
    }),
    parafac2_als = c(\() parafac2_als(x, 4), \() multiway::parafac2(x, 4, verbose = FALSE)),
    `parafac2_als, NA` = c(\() parafac2_als(incomplete, 4), \() {
      multiway::parafac2(incomplete, 4, verbose = FALSE)
    }),
    `cp_als, weights` = c(
      \() cp_als(x, 4, weights = weights), create_als_call(plain$create_weighted_loss(x, weights))
    ),
    `cp_als, absolute` = c(
      \() cp_als(x, 4, loss = "absolute"), create_als_call(plain$create_absolute_loss(x))
    ),
    `cp_als, sparse` = c(
      \() cp_als(sparse, 4), create_als_call(plain$create_weighted_loss(x, kept))
    ),
    cp_select = c(\() cp_select(x, 3:4), \() {
      lapply(3:4, \(rank) multiway::corcondia(x, run_parafac(x, rank)))
    })
  )
}

create_cp_method_calls <- function(x, f) {
  fit <- cp_als(x, 4)
  peer <- structure(stats::setNames(f, LETTERS[1:3]), class = "parafac")
  at <- arrayInd(sample(length(x)), dim(x))
  samples <- data.frame(age = stats::rnorm(nrow(x)), group = gl(3, 1, nrow(x)))
  incomplete <- cp_als(simulate$mask_cells(x, 0.3), 4)
  create_refit_call <- function(times, samples, replace) {
    \() {
      replicate(times, multiway::parafac(
        x[sample(nrow(x), samples, replace), , ],
        4,
        nstart = 1,
        Bstart = f[[2]],
        Cstart = f[[3]],
        verbose = FALSE
      ))
    }
  }
  list(
    cp_consistency = c(\() cp_consistency(fit), \() multiway::corcondia(x, peer)),
    cp_diagnostics = c(\() cp_diagnostics(fit), function() {
      data.frame(sqrt(rowMeans((x - fitted(peer))^2)), stats::hat(f[[1]], intercept = FALSE))
    }),
    cp_scores = c(\() cp_scores(fit), \() {
      t(t(f[[1]]) * apply(f[[2]], 2, max) * apply(f[[3]], 2, max))
    }),
    cp_split_half = c(\() cp_split_half(fit), create_refit_call(10, nrow(x) %/% 2, FALSE)),
    cp_bootstrap = c(\() cp_bootstrap(fit), create_refit_call(200, nrow(x), TRUE)),
    cp_match = c(\() cp_match(fit, f), \() {
      max.col(abs(Reduce(`*`, Map(multiway::congru, fit$factors, f))))
    }),
    top_loadings = c(
      \() top_loadings(fit), \() lapply(f, apply, 2, \(column) order(-abs(column))[1:5])
    ),
    associate_scores = c(\() associate_scores(fit, samples), \() {
      lapply(samples, \(variable) summary(stats::lm(f[[1]] ~ variable)))
    }),
    top_cells = c(\() top_cells(incomplete, seq_len(nrow(x))), \() {
      apply(replace(fitted(peer), !is.na(incomplete$data), NA), 1, \(row) order(-row)[1:10])
    }),
    `CP: fitted` = c(\() fitted(fit), \() fitted(peer)),
    `CP: residuals` = c(\() residuals(fit), \() x - fitted(peer)),
    `CP: predict slices` = c(\() predict(fit, x), \() {
      qr.solve(simulate$compute_naive_khatri_rao(f[-1]), t(matrix(x, nrow(x))))
    }),
    `CP: predict cells` = c(\() predict(fit, at = at), \() {
      rowSums(f[[1]][at[, 1], ] * f[[2]][at[, 2], ] * f[[3]][at[, 3], ])
    }),
    `CP: summary, tidy, glance` = c(\() list(summary(fit), tidy(fit), glance(fit)), \() {
      plain$tabulate_factors(f)
    }),
    `CP: augment` = c(\() augment(fit), \() {
      cbind(simulate$as_long(x), c(fitted(peer)), c(x - fitted(peer)))
    }),
    `CP: plot` = c(\() plot(fit), \() plain$plot_loadings(f))
  )
}

create_rpmtf_calls <- function(size) {
  x <- simulate$simulate_outliers(size, 3, sd = 0.1)$x
  fit <- rpmtf(x)
  compute_low_rank <- function() fit$u %*% tcrossprod(fit$s, fit$v)
  run_reweighted_als <- function() plain$run_als(size, 3, plain$create_absolute_loss(x), 1)
  flag_outliers <- function() {
    apply(abs(x - compute_low_rank()), 1, function(r) r > 5 * stats::median(r))
  }
  list(
    rpmtf = c(\() rpmtf(x), \() rsvd::rrpca(x)),
    `rpmtf, NA` = c(\() rpmtf(replace(x, seq(1, length(x), 7), NA)), run_reweighted_als),
    `rpmtf, em` = c(\() rpmtf(x, 3, method = "em"), run_reweighted_als),
    `rpmtf, vb` = c(\() rpmtf(x, method = "vb"), run_reweighted_als),
    rpmtf_outliers = c(\() rpmtf_outliers(fit), flag_outliers),
    rpmtf_diagnostics = c(\() rpmtf_diagnostics(fit), \() {
      list(rowSums((x - compute_low_rank())^2), stats::mahalanobis(fit$u, 0, stats::cov(fit$u)))
    }),
    `RPMTF: fitted` = c(\() fitted(fit), compute_low_rank),
    `RPMTF: residuals` = c(\() residuals(fit), \() x - compute_low_rank()),
    `RPMTF: predict` = c(\() predict(fit, x), \() plain$predict_robustly(x, fit$u)),
    `RPMTF: summary, tidy, glance` = c(\() list(summary(fit), tidy(fit), glance(fit)), \() {
      plain$tabulate_factors(fit[c("u", "v")])
    }),
    `RPMTF: augment` = c(\() augment(fit), \() {
      cbind(
        simulate$as_long(x), c(compute_low_rank()), c(x - compute_low_rank()), c(t(flag_outliers()))
      )
    }),
    `RPMTF: plot` = c(
      \() plot(fit), \() plain$plot_images(x, compute_low_rank(), x - compute_low_rank())
    )
  )
}

create_gmmm_calls <- function(links, blocks) {
  run_jive <- function() r.jive::jive(lapply(blocks, t), showProgress = FALSE)
  # The baseline is told the rank, and does not say which blocks use which components.
  create_family_calls <- function(name, draw, family, size = NULL) {
    data <- lapply(links, function(link) draw(link / 2))
    x <- do.call(cbind, data)
    c(
      \() gmmm(lapply(data, gmmm_block, family = name, size = size)),
      \() plain$run_als(dim(x), 6, plain$create_family_loss(x, family, max(size, 1)), 1)
    )
  }
  incomplete <- lapply(blocks, simulate$mask_cells, 0.2)
  list(
    gmmm = c(\() gmmm(blocks), run_jive),
    `gmmm, NA` = c(
      \() gmmm(incomplete), \() r.jive::jive(lapply(incomplete, t), showProgress = FALSE)
    ),
    `gmmm, Poisson` = create_family_calls(
      "poisson", simulate$draw_log_link_counts, stats::poisson()
    ),
    `gmmm, Bernoulli` = create_family_calls("bernoulli", simulate$draw_binomial, stats::binomial()),
    `gmmm, binomial` = create_family_calls(
      "binomial",
      \(link) simulate$draw_binomial(link, 4),
      stats::binomial(),
      4
    ),
    `gmmm, lasso` = c(\() gmmm(blocks, penalty = "lasso"), run_jive),
    `gmmm, non-negative` = c(\() gmmm(blocks, penalty = c(sample = "nonneg")), run_jive),
    `gmmm, penalized` = c(\() gmmm(blocks, 6, lambda = 20), run_jive),
    `gmmm, L-BFGS` = c(\() gmmm(blocks, 6, lambda = 20, solver = "lbfgs"), run_jive),
    `gmmm, CG` = c(\() gmmm(blocks, 6, lambda = 20, solver = "cg"), run_jive),
    `gmmm, cross-validated` = c(\() gmmm(blocks, 6, lambda = "cv"), run_jive)
  )
}

create_gmmm_method_calls <- function(blocks) {
  fit <- gmmm(blocks)
  loadings <- Map(
    function(factor, block) t(factor) * fit$weights[block, ],
    fit$factors[-1],
    names(blocks)
  )
  compute_means <- function(scores = fit$factors[[1]], used = seq_len(fit$rank)) {
    Map(
      function(loading, block) {
        scores[, used, drop = FALSE] %*%
          loading[used, , drop = FALSE] +
          block$intercept +
          outer(block$effects[[1]], block$effects[[2]], `+`)
      },
      loadings,
      fit$blocks
    )
  }
  compute_residuals <- function(...) Map(`-`, blocks, compute_means(...))
  sum_squares <- function(used) vapply(compute_residuals(used = used), function(r) sum(r^2), 1)
  compute_importances <- function() {
    sapply(seq_len(fit$rank), function(used) sum_squares(-used) - sum_squares(used))
  }
  compute_scores <- function() {
    t(solve(tcrossprod(loadings[[1]]) + diag(fit$rank), tcrossprod(loadings[[1]], blocks[[1]])))
  }
  tabulate_blocks <- function() simulate$as_long(do.call(cbind, blocks))
  list(
    gmmm_variance = c(\() gmmm_variance(fit), compute_importances),
    `GMMM: fitted` = c(\() fitted(fit), compute_means),
    `GMMM: residuals` = c(\() residuals(fit), compute_residuals),
    `GMMM: predict` = c(\() predict(fit, blocks[1]), \() compute_means(compute_scores())),
    `GMMM: standard errors` = c(\() predict(fit, block = 1, se = TRUE), compute_means),
    `GMMM: summary, tidy, glance` = c(\() list(summary(fit), tidy(fit), glance(fit)), \() {
      list(compute_importances(), plain$tabulate_factors(fit$factors))
    }),
    `GMMM: augment` = c(\() augment(fit), \() {
      cbind(
        tabulate_blocks(),
        unlist(compute_means(), use.names = FALSE),
        unlist(compute_residuals(), use.names = FALSE)
      )
    }),
    `GMMM: plot` = c(\() plot(fit), \() plain$plot_images(rbind(0, cbind(0, fit$weights))))
  )
}

create_all_calls <- function(size) {
  f <- simulate$draw_factors(size, 4, stats::rexp)
  x <- tensor_kruskal(f) + simulate$draw_noise(size)
  flat <- c(size[1] * size[3] %/% 4, 4 * size[2])
  links <- simulate$simulate_blocks(rows = flat[1], widths = rep(flat[2] %/% 3, 3), sd = 0)
  blocks <- lapply(links, function(link) link + simulate$draw_noise(dim(link), 0.5))
  calls <- c(
    create_tensor_calls(x, f),
    create_cp_calls(x),
    create_cp_method_calls(x, f),
    create_rpmtf_calls(flat),
    create_gmmm_calls(links, blocks), create_gmmm_method_calls(blocks)
  )
  calls[grepl(Sys.getenv("RANKFOLD_CALLS"), names(calls))]
}

# A baseline is stopped once it has lost clearly.
compare_times <- function(calls) {
  elapsed <- time_fastest_run(calls[[1]], runs = 15, budget = 0.3)
  timeout <- max(0.5, 5 * elapsed)
  other <- time_with_timeout(calls[[2]], timeout)
  if (other < 0.4) {
    other <- time_fastest_run(calls[[2]], runs = 15, budget = 0.3)
  }
  paste0(
    signif(1e3 * elapsed, 2),
    " (",
    if (other >= timeout) "over ",
    signif(1e3 * min(other, timeout), 2),
    ")"
  )
}

grDevices::pdf(NULL)
invisible(lapply(c("multiway", "rsvd", "r.jive"), loadNamespace))
sizes <- list(tiny = c(9, 7, 8), usual = c(83, 57, 41), `ten times` = c(179, 123, 88))
times <- lapply(sizes, function(size) vapply(create_all_calls(size), compare_times, ""))
print_table(
  "Milliseconds, with the baseline's in brackets, on 504, 194,000 and 1.9 million cells",
  list(c(list(call = names(times[[1]])), times))
)

small <- simulate$draw_low_rank(rep(10, 3), 3) + simulate$draw_noise(rep(10, 3), 0.3)
measure_mean_ms <- function(action) {
  1e3 *
    time_once(function() {
      for (run in 1:200) {
        action()
      }
    }) /
    200
}
print_table(
  "Milliseconds for small calls",
  list(list(
    `one start on 10^3, rank 3` = measure_mean_ms(function() cp_als(small, 3, starts = 1)),
    `the same, one thread` = measure_mean_ms(function() cp_als(small, 3, starts = 1, threads = 1)),
    `tensor_rank() on 2^3` = 1e3 * time_fastest_run(function() tensor_rank(small[1:2, 1:2, 1:2])),
    `on 3^3` = 1e3 * time_fastest_run(function() tensor_rank(small[1:3, 1:3, 1:3])),
    `on 4^3` = 1e3 * time_fastest_run(function() tensor_rank(small[1:4, 1:4, 1:4]))
  ))
)
