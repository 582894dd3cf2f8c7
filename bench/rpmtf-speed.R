# RPMTF beside rsvd and rpca on the AVX2 path, and its accuracy with no tuning.
source("bench/common.R")

invisible(rankfold:::core_select_kernels("avx2"))

square <- simulate$simulate_outliers(c(1000, 1000), 10)
escalator <- read_real_data("escalator")
highway <- read_real_data("highway")$video
cases <- list(
  `1000x1000, rank 10` = square,
  `10000x100, rank 5, noise 0.1` = simulate$simulate_outliers(c(10000, 100), 5, 0.05, 0.1),
  highway = list(x = highway),
  escalator = list(x = escalator)
)
compare_methods <- function(case, name) {
  x <- matrix(case$x + 0, ncol = utils::tail(dim(case$x), 1))
  compute_error <- function(part) {
    if (is.null(case$truth)) NA else simulate$compute_relative_error(part, case$truth)
  }
  rankfold_seconds <- time_fastest_run(function() rpmtf(case$x))
  peer <- NULL
  rrpca <- time_fastest_run(function() peer <<- rsvd::rrpca(x)$L, 2, 30)
  list(
    data = name,
    rankfold = rankfold_seconds,
    error = compute_error(fitted(rpmtf(case$x))),
    rrpca = rrpca,
    `its error` = compute_error(peer),
    # rpca gets no more iterations than it takes to show that it is the slower.
    `rpca, 45 iterations` = time_once(function() suppress_output(rpca::rpca(x, max.iter = 45))),
    `faster than rrpca` = rrpca / rankfold_seconds
  )
}
cases <- Filter(function(case) !is.null(case$x), cases)
print_table(
  "Seconds, and the error of the low-rank part", Map(compare_methods, cases, names(cases))
)

if (!is.null(highway)) {
  pixels <- matrix(highway, ncol = 200)
  forms <- list(array = highway, matrix = pixels, transposed = t(pixels))
  fit <- rpmtf(highway)
  print_table(
    "Highway, seconds",
    list(c(
      lapply(forms, function(x) time_fastest_run(function() rpmtf(x))),
      `predict a frame` = time_fastest_run(function() predict(fit, highway[, , 100]))
    ))
  )
  save_plot(autoplot(fit), "highway.png", height = 3.8)
}

if (!is.null(escalator)) {
  time_looped_video <- function(frames) {
    x <- escalator[1:60, 41:120, rep_len(1:200, frames)] + sample(-2:2, 4800 * frames, TRUE)
    time_fastest_run(function() rpmtf(x), 3, 10)
  }
  frames <- c(200, 400, 800, 1600, 5000)
  print_table(
    "Seconds by frames: 60x80 pixels of the escalator, looped, with fresh noise",
    list(stats::setNames(lapply(frames, time_looped_video), frames))
  )
}

# Algorithm 1 with all of its work on cells in the BLAS.
run_vectorised_sweep <- function(d, u, s, v) {
  rank <- ncol(u)
  multiply_column_pairs <- function(a) {
    a[, rep(seq_len(rank), rank)] * a[, rep(seq_len(rank), each = rank)]
  }
  compute_weights <- function() 1 / pmax(abs(d - u %*% tcrossprod(s, v)), 1e-6)
  solve_rows <- function(grams, sides) {
    t(vapply(
      seq_len(nrow(sides)),
      function(i) solve(matrix(grams[i, ], rank) + diag(rank), sides[i, ]),
      numeric(rank)
    ))
  }
  w <- compute_weights()
  v <- solve_rows(crossprod(w, multiply_column_pairs(u %*% s)), crossprod(w * d, u %*% s))
  w <- compute_weights()
  u <- solve_rows(w %*% multiply_column_pairs(tcrossprod(v, s)), (w * d) %*% tcrossprod(v, s))
  w <- compute_weights()
  normal <- aperm(
    array(crossprod(multiply_column_pairs(u), w %*% multiply_column_pairs(v)), rep(rank, 4)),
    c(1, 3, 2, 4)
  )
  solve(matrix(normal, rank^2) + diag(rank^2), c(crossprod(u, (w * d) %*% v)))
}
start <- list(
  u = simulate$draw_noise(c(1000, 10)), s = diag(10), v = simulate$draw_noise(c(1000, 10))
)
rankfold_seconds <- time_sweep(function(sweeps) {
  rpmtf(square$x, 10, lambda = 1, method = "em", init = start, max_iter = sweeps, tol = 0)
})
peer <- time_fastest_run(function() run_vectorised_sweep(square$x, start$u, start$s, start$v))
print_table(
  "An EM sweep on 1000x1000 at rank 10, milliseconds",
  list(
    list(
      rankfold = 1e3 * rankfold_seconds,
      `vectorised R` = 1e3 * peer,
      faster = peer / rankfold_seconds
    )
  )
)

compute_median_error <- function(fraction = 0.1, positive = FALSE, missing = 0, ...) {
  run_trial <- function(run) {
    data <- simulate$simulate_outliers(c(200, 200), 5, fraction, ...)
    x <- if (positive) data$truth + abs(data$x - data$truth) else data$x
    simulate$compute_relative_error(fitted(rpmtf(simulate$mask_cells(x, missing))), data$truth)
  }
  stats::median(vapply(1:10, run_trial, 1))
}
print_table(
  "Error of the low-rank part: 200x200, rank 5, median of 10",
  list(list(
    `10% outliers` = compute_median_error(),
    `40%` = compute_median_error(0.4),
    `30%, positive` = compute_median_error(0.3, TRUE),
    `of 1e4` = compute_median_error(size = 1e4),
    `noise 0.1` = compute_median_error(sd = 0.1),
    `50% NA` = compute_median_error(missing = 0.5)
  ))
)

draws <- list(normal = stats::rnorm, uniform = stats::runif, `log-normal` = stats::rlnorm)
print_table(
  "Ranks found for 1, 5, 10, 20 and 40, with 20% outliers",
  Map(
    function(draw, name) {
      estimate_ranks <- function(size, sd) {
        toString(vapply(
          c(1, 5, 10, 20, 40),
          function(rank) {
            rpmtf(simulate$simulate_outliers(size, rank, 0.2, sd, draw = draw)$x)$rank
          },
          1
        ))
      }
      list(
        factors = name,
        `500x500` = estimate_ranks(c(500, 500), 0),
        `2000x250` = estimate_ranks(c(2000, 250), 0),
        `250x2000, noise 0.02` = estimate_ranks(c(250, 2000), 0.02)
      )
    },
    draws,
    names(draws)
  )
)
