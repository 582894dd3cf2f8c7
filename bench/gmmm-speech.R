# The GMMM paper's speech experiment, by noise level and by lambda.
source("bench/common.R")

clips <- read_real_data("speech")
count_exact_runs <- function(runs, decibels, width = 30, lambda = NULL) {
  sum(replicate(
    runs,
    all(
      count_component_types(gmmm(
        simulate_speech_blocks(clips, decibels, width),
        if (!is.null(lambda)) 25,
        lambda = lambda
      )) ==
        c(3, 9, 12)
    )
  ))
}
if (!is.null(clips)) {
  levels <- c(`-3 dB` = -3, `0` = 0, `5` = 5, `10` = 10, `20` = 20, `40` = 40, `no noise` = Inf)
  print_table(
    "Runs of 20 that find exactly 3 global, 9 local and 12 individual components",
    lapply(c(30, 13), function(width) {
      c(mixing = paste(width, "x 13"), lapply(levels, count_exact_runs, runs = 20, width = width))
    })
  )
  lambdas <- c(`lambda 1` = 1, `3` = 3, `10` = 10, `20` = 20, `40` = 40, `80` = 80)
  print_table(
    "The same for the penalized likelihood at 10 dB, runs of 5",
    list(lapply(lambdas, function(lambda) count_exact_runs(5, 10, lambda = lambda)))
  )
}
