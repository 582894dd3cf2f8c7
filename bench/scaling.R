# How time grows with the cells, the blocks and the threads. Needs about 6 GB.
source("bench/common.R")
source("bench/growing-jobs.R")

time_resumed_sweep <- function(fit, threads) {
  force(fit)
  time_sweep(
    function(sweeps) update(fit, init = fit, max_iter = sweeps, tol = 0, threads = threads),
    20
  )
}
print_table(
  "Milliseconds a sweep",
  lapply(scaling_jobs, function(job) {
    small <- time_resumed_sweep(job$fit(job$make(job$sizes[1])), 2)
    data <- job$make(job$sizes[2])
    fit <- job$fit(data)
    large <- time_resumed_sweep(fit, 2)
    list(
      job = job$name,
      usual = 1e3 * small,
      `ten times the cells` = 1e3 * large,
      growth = large / small,
      `gain from a second thread` = time_resumed_sweep(fit, 1) / large
    )
  })
)

print_table(
  "gmmm() by the number of 500x40 blocks, seconds",
  list(lapply(c(`4` = 4, `12` = 12, `40` = 40), function(count) {
    use <- cbind(1, 1, seq_len(count) %% 2, seq_len(count) <= 2)
    blocks <- simulate$simulate_blocks(use, 500, rep(40, count))
    time_fastest_run(function() gmmm(blocks))
  }))
)
