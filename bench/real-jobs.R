# The three commonest real jobs, each beside one call of a peer, and what masks and weights cost.
source("bench/common.R")

time_call <- function(action) {
  seconds <- system.time(result <- action())[["elapsed"]]
  list(seconds = seconds, result = result)
}

describe_job <- function(job, seconds, quality, peer, peer_seconds, peer_quality) {
  list(
    job = job, seconds = seconds, quality = quality, peer = peer, `peer: seconds` = peer_seconds,
    `peer: quality` = peer_quality, faster = peer_seconds / seconds
  )
}

compare_fluorescence <- function(x) {
  own <- time_call(\() cp_als(x, 4, nonneg = TRUE))
  peer <- time_call(\() {
    multiway::parafac(x, 4, nstart = 1, const = rep("nonneg", 3), verbose = FALSE)
  })
  peer_error <- sqrt(sum((x - fitted(peer$result))^2, na.rm = TRUE) / sum(x^2, na.rm = TRUE))
  describe_job(
    "sugar, non-negative rank 4 (relative error)",
    time_fastest_run(\() cp_als(x, 4, nonneg = TRUE)), format(own$result$error, digits = 4),
    "multiway, one start", peer$seconds, format(peer_error, digits = 4)
  )
}

# Stars from 1 to 5, of rank 20, whose users and items are skewed in their activity.
simulate_stars <- function(size = c(14000, 4000), draw_count = 2.3e6) {
  cells <- ceiling(cbind(
    size[1] * stats::runif(draw_count)^1.6,
    size[2] * stats::runif(draw_count)^2.5
  ))
  cells <- cells[!duplicated(drop(cells %*% c(size[2], 1))), ]
  storage.mode(cells) <- "integer"
  factors <- simulate$draw_factors(size, 22)
  factors[[1]][, 21] <- factors[[2]][, 22] <- 1
  weights <- c(0.35 / sqrt(1:20), 0.4, 0.4)
  signal <- rankfold:::core_evaluate_kruskal(factors, weights, cells, rankfold:::new_control())
  stars <- pmin(pmax(round(3.5 + signal + stats::rnorm(nrow(cells), sd = 0.7)), 1), 5)
  split(data.frame(user = cells[, 1], item = cells[, 2], stars), stats::runif(nrow(cells)) < 0.1)
}

compare_ratings <- function(train, test) {
  format_rmse <- function(predicted) format(sqrt(mean((predicted - test$stars)^2)), digits = 3)
  own <- time_call(\() gmmm(sparse_tensor(train, "stars", "missing")))
  peer <- time_call(function() {
    cmfrec::CMF(
      train,
      k = 20, lambda = 0.06, scale_lam = TRUE, niter = 15, nthreads = 2, verbose = FALSE,
      precompute_for_predictions = FALSE
    )
  })
  describe_job(
    "1.9 million ratings (held-out RMSE)",
    own$seconds, format_rmse(predict(own$result, at = test[1:2])),
    "cmfrec", peer$seconds, format_rmse(predict(peer$result, test$user, test$item))
  )
}

compare_cells <- function(counts) {
  own <- time_call(\() gmmm(counts, 10))
  describe_job(
    "pbmc, rank 10 (deviance explained)", own$seconds, format(own$result$explained, digits = 3),
    "irlba, PCA of logarithms", time_log_pca(counts, 10), ""
  )
}

sugar <- read_real_data("sugar")$eem
pbmc <- read_real_data("pbmc")$counts
ratings <- simulate_stars()
print_table("Default calls", list(
  if (!is.null(sugar)) compare_fluorescence(eem_scatter(sugar)),
  compare_ratings(ratings$`FALSE`, ratings$`TRUE`),
  if (!is.null(pbmc)) compare_cells(pbmc)
))

time_masks <- function(size, rank) {
  x <- simulate$draw_low_rank(size, rank, \(count) stats::rnorm(count, 0.5))
  x <- x + simulate$draw_noise(size, 0.3 * stats::sd(x))
  is_missed <- array(stats::runif(prod(size[-2])) < 0.3, size[c(1, 3, 2)])
  visits <- replace(x, aperm(is_missed, c(1, 3, 2)), NA)
  shared_weights <- array(rep(stats::rexp(prod(size[-1])), each = size[1]), size)
  cell_weights <- array(stats::rexp(length(x)), size)
  calls <- list(
    complete = \() cp_als(x, rank),
    `30% of visits missed` = \() cp_als(visits, rank),
    `weights shared by samples` = \() cp_als(x, rank, weights = shared_weights),
    `weights by cell` = \() cp_als(x, rank, weights = cell_weights)
  )
  times <- vapply(calls, time_fastest_run, 1)
  c(list(tensor = format_size(size), rank = rank, seconds = times[[1]]), times[-1] / times[[1]])
}

print_table(
  "Default CP: seconds for the complete fit, and the others as multiples of it",
  list(time_masks(c(150, 90, 25), 4), time_masks(c(300, 200, 60), 8))
)

if (!is.null(sugar)) {
  x <- eem_scatter(sugar)
  print_table("cp_select() of sugar without its scatter", lapply(c(FALSE, TRUE), function(nonneg) {
    run <- time_call(\() cp_select(x, nonneg = nonneg))
    list(
      nonneg = nonneg, seconds = run$seconds, `ranks tried` = nrow(run$result$table),
      rank = run$result$rank
    )
  }))
}
