# Jobs at two sizes, the second with ten times the cells.

simulate_noisy_cube <- function(size) {
  simulate$draw_low_rank(rep(size, 3), 10) + simulate$draw_noise(rep(size, 3))
}

simulate_spiked_matrix <- function(rows) {
  x <- simulate$draw_low_rank(c(rows, 500), 5) + simulate$draw_noise(c(rows, 500), 0.1)
  spikes <- sample.int(length(x), length(x) %/% 10, useHash = FALSE)
  replace(x, spikes, stats::runif(length(spikes), -30, 30))
}

scaling_jobs <- list(
  list(name = "CP, 6.4 million cells", sizes = c(186, 400), make = simulate_noisy_cube, fit = \(x) {
    cp_als(x, 10)
  }),
  list(
    name = "CP, 20 million",
    sizes = c(272, 586),
    make = simulate_noisy_cube,
    fit = \(x) cp_als(x, 10)
  ),
  list(
    name = "RPMTF, 12.5 million",
    sizes = c(25000, 250000),
    make = simulate_spiked_matrix,
    fit = rpmtf
  ),
  list(
    name = "GMMM, 0.6 million counts",
    sizes = c(2000, 20000),
    make = \(rows) simulate$draw_log_link_counts(simulate$draw_low_rank(c(rows, 300), 4) / 4),
    fit = \(x) gmmm(gmmm_block(x, family = "poisson"))
  )
)
