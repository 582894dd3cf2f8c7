# PARAFAC2, Tucker and Poisson CP: the time to a finished fit beside the peers, and how it grows.
source("bench/common.R")

time_fit <- function(fit, error) {
  result <- NULL
  time <- time_once(function() result <<- suppress_output(fit()))
  c(time, error(result))
}

create_tensorly_call <- function(model, values, rank, sizes) {
  path <- tempfile()
  writeBin(as.double(values), path)
  function(seed) {
    arguments <- c("bench/tensorly_fit.py", model, path, rank, seed, sizes)
    scan(text = system2(Sys.getenv("RANKFOLD_PYTHON"), arguments, stdout = TRUE), quiet = TRUE)
  }
}

# `run(seed)` gives a start's time and error. A peer makes up to five, in 20 seconds. Its time is
# what it spent, over the number of starts that came within 0.01% of the target.
measure_time_to_target <- function(run, target) {
  runs <- NULL
  while (NROW(runs) < 5 && sum(runs[, 1]) < 20) {
    runs <- rbind(runs, run(NROW(runs)))
  }
  reached <- sum(runs[, 2] < target * (1 + 1e-4))
  c(seconds = sum(runs[, 1]) / max(reached, 1), reached = reached, runs = nrow(runs))
}

compare_methods <- function(name, fit, peers) {
  rankfold_runs <- vapply(1:10, function(seed) time_fit(fit, function(fit) fit$error), c(1, 1))
  times <- vapply(peers, measure_time_to_target, c(1, 1, 1), max(rankfold_runs[2, ]))
  seconds <- stats::median(rankfold_runs[1, ])
  c(
    list(
      data = name, `worst error` = format(max(rankfold_runs[2, ]), digits = 6), rankfold = seconds
    ),
    lapply(asplit(times, 2), function(peer) {
      paste0(signif(peer[1], 3), " (", peer[2], " of ", peer[3], ")")
    }),
    list(faster = min(times[1, ]) / seconds, `than multiway` = times[1, "multiway"] / seconds)
  )
}

compare_parafac2 <- function(name, slices, rank) {
  sizes <- c(ncol(slices[[1]]), vapply(slices, nrow, 1L))
  compare_methods(name, function() parafac2_als(slices, rank), list(
    multiway = function(seed) {
      time_fit(
        function() multiway::parafac2(slices, rank, nstart = 1, ctol = 1e-9, verbose = FALSE),
        function(fit) sqrt(1 - fit$Rsq)
      )
    },
    TensorLy = create_tensorly_call("parafac2", unlist(slices), rank, sizes)
  ))
}

lcms <- read_real_data("lcms")
runs <- if (!is.null(lcms)) lapply(1:3, function(run) t(lcms[, , run]))
print_table("PARAFAC2, seconds (and the starts that reach the error)", list(
  if (!is.null(runs)) compare_parafac2("lcms, rank 3", runs, 3),
  compare_parafac2("200 of 330x100, rank 5", simulate$simulate_parafac2(200, 300, 100, 5, 0.3)$x, 5)
))

compare_tucker <- function(size, rank) {
  ranks <- rep(rank, length(size))
  x <- simulate$draw_tucker(size, ranks)
  x <- x + simulate$draw_noise(size, 0.3 * stats::sd(x))
  compare_methods(paste0(format_size(size), ", ranks ", rank), function() tucker_als(x, rank), list(
    multiway = function(seed) {
      time_fit(
        function() multiway::tucker(x, ranks, nstart = 1, verbose = FALSE),
        function(fit) sqrt(1 - fit$Rsq)
      )
    },
    rTensor = function(seed) {
      time_fit(
        function() rTensor::tucker(rTensor::as.tensor(x), ranks),
        function(fit) fit$fnorm_resid / sqrt(sum(x^2))
      )
    },
    TensorLy = create_tensorly_call("tucker", x, rank, size)
  ))
}
print_table("Tucker, seconds", list(compare_tucker(rep(200, 3), 10), compare_tucker(rep(50, 4), 6)))

print_table("PARAFAC2 on slices of 330x100 at rank 5", lapply(c(20, 200, 2000), function(count) {
  slices <- simulate$simulate_parafac2(count, 300, 100, 5, 0.3)$x
  list(
    slices = count,
    seconds = time_fastest_run(function() parafac2_als(slices, 5), 3),
    `with non-negative amounts` = time_fastest_run(
      function() parafac2_als(slices, 5, nonneg = 3), 3
    )
  )
}))

time_poisson_sweep <- function(name, x, rank) {
  force(x)
  time_cp_sweep <- function(...) {
    time_sweep(function(sweeps) {
      simulate$run_with_seed(cp_als(x, rank, init = "random", max_iter = sweeps, tol = 0, ...))
    })
  }
  squares <- time_cp_sweep()
  poisson <- time_cp_sweep(loss = "poisson")
  list(
    data = name,
    cells = prod(dim(x)),
    rank = rank,
    `ms a sweep` = 1e3 * poisson,
    `least-squares sweeps` = poisson / squares
  )
}
simulate_events <- function(count, size) {
  cells <- lapply(size, function(levels) {
    factor(as.integer(ceiling(levels * stats::runif(count)^3)), seq_len(levels))
  })
  sparse_tensor(data.frame(cells, n = 1), "n", "zero")
}
tabulate_flights <- function(...) {
  sparse_tensor(cbind(nycflights13::flights, n = 1), "n", "zero", c(...))
}
print_table("Poisson CP", list(
  time_poisson_sweep(
    "flights", tabulate_flights("dest", "carrier", "origin", "month", "day", "hour"), 10
  ),
  time_poisson_sweep("a million events", simulate_events(1e6, c(i = 1e5, j = 1e5, k = 1e4)), 10),
  time_poisson_sweep("ten million events", simulate_events(1e7, c(i = 1e5, j = 1e5, k = 1e4)), 10),
  time_poisson_sweep(
    "dense", simulate$draw_counts(simulate$draw_low_rank(rep(150, 3), 10, stats::runif)), 10
  )
))

select_poisson_rank <- function(name, x, ranks) {
  force(x)
  choice <- NULL
  time <- time_once(function() choice <<- cp_select(x, ranks, loss = "poisson"))
  list(
    data = name,
    `ranks tried` = toString(choice$table$rank),
    `held-out deviance` = toString(round(choice$table$held_out, 3)),
    chosen = choice$rank,
    seconds = time,
    `its default fit` = time_fastest_run(function() cp_als(x, choice$rank, loss = "poisson"), 3)
  )
}
infants <- read_real_data("infants")
print_table("Choosing the rank of counts", list(
  select_poisson_rank(
    "flights, in three modes", tabulate_flights("dest", "carrier", "hour"), c(1, 2, 4, 8)
  ),
  if (!is.null(infants)) select_poisson_rank("infants", infants$counts, 1:4)
))
