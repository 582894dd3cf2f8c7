# The time to a finished CP fit, and how often the default call finds the best one.
source("bench/common.R")

draw_correlated_factor <- function() {
  qr.Q(qr(simulate$draw_noise(c(100, 5)))) %*% chol(0.9 + diag(0.1, 5))
}
collinear <- tensor_kruskal(replicate(3, draw_correlated_factor(), simplify = FALSE))
amino <- load_package_data("amino", "rrcov3way")
dorrit <- load_package_data("dorrit", "rrcov3way")
cases <- list(
  amino = list(amino, 3),
  dorrit = list(dorrit, 4),
  iris3 = list(iris3, 2),
  covid = list(read_real_data("covid"), 6),
  `100^3, correlated 0.9` = list(
    collinear + simulate$draw_noise(dim(collinear), 0.01 * stats::sd(collinear)),
    5
  ),
  `amino, non-negative` = list(amino, 3, TRUE),
  `dorrit, non-negative` = list(dorrit, 4, TRUE),
  il2 = list(read_real_data("il2"), 3),
  kinetic = list(read_real_data("kinetic"), 4)
)

# multiway makes one start at a time, at a tight tolerance, until 5 starts or 10 seconds are spent.
# Its time to the answer is the time spent over the number of starts that reached it.
time_multiway <- function(x, rank, nonneg, target) {
  errors <- times <- numeric()
  while (length(times) < 5 && sum(times) < 10) {
    constraints <- if (nonneg) rep("nonneg", length(dim(x)))
    times <- c(
      times,
      time_once(function() {
        fit <- multiway::parafac(
          x,
          rank,
          nstart = 1,
          const = constraints,
          ctol = 1e-10,
          maxit = if (length(x) > 4e5 && anyNA(x)) 500 else 5000,
          verbose = FALSE
        )
        errors <<- c(
          errors, sqrt(sum((x - stats::fitted(fit))^2, na.rm = TRUE) / sum(x^2, na.rm = TRUE))
        )
      })
    )
  }
  reached <- sum(errors < target * (1 + 1e-4))
  list(
    error = min(errors),
    seconds = sum(times) / max(reached, 1),
    reached = paste(reached, "of", length(times))
  )
}

print_table(
  "Default calls, 20 seeds each",
  Map(
    function(case, name) {
      if (is.null(case[[1]])) {
        return(NULL)
      }
      nonneg <- length(case) > 2
      errors <- numeric()
      rankfold_seconds <- stats::median(vapply(
        1:20,
        function(seed) {
          set.seed(seed)
          time_once(function() errors[seed] <<- cp_als(case[[1]], case[[2]], nonneg = nonneg)$error)
        },
        1
      ))
      peer <- time_multiway(case[[1]], case[[2]], nonneg, stats::median(errors))
      list(
        data = name,
        rank = case[[2]],
        `best error` = format(min(errors), digits = 6),
        `worst error` = format(max(errors), digits = 6),
        seconds = rankfold_seconds,
        `multiway: error` = format(peer$error, digits = 6),
        `starts that reach it` = peer$reached,
        `multiway: seconds` = peer$seconds,
        faster = peer$seconds / rankfold_seconds
      )
    },
    cases,
    names(cases)
  )
)

print_table(
  "cp_select() on 20 noisy simulations of ranks 2 to 5",
  lapply(list(c(20, 15, 12), c(10, 9, 8, 7)), function(size) {
    count_correct_ranks <- function(level, draw) {
      sum(vapply(
        2 + 1:20 %% 4,
        function(rank) {
          x <- simulate$draw_low_rank(size, rank, draw)
          cp_select(x + simulate$draw_noise(size, level * stats::sd(x)), 1:6)$rank == rank
        },
        NA
      ))
    }
    list(
      tensor = format_size(size),
      `normal factors, noise 100%` = count_correct_ranks(1, stats::rnorm),
      `uniform factors, noise 20%` = count_correct_ranks(0.2, stats::runif)
    )
  })
)
