# The GMMM paper's MovieLens experiment, beside cmfrec at the best of nine settings. cmfrec's
# setting is picked on the test ratings, which favours it.
source("bench/common.R")

data <- read_real_data("movielens")
compute_errors <- function(predicted, test) {
  misses <- pmin(pmax(predicted, 1), 5) - data$ratings$rating[test]
  c(mean(abs(misses)), sqrt(mean(misses^2)))
}

evaluate_gmmm <- function(test, ...) {
  ratings <- data.frame(
    user = data$ratings$user,
    movie = data$ratings$movie,
    stars = data$ratings$rating - 1
  )
  blocks <- list(
    ratings = gmmm_block(
      sparse_tensor(ratings[!test, ], "stars", "missing"),
      c("user", "movie"),
      "binomial",
      size = 4
    ),
    profiles = gmmm_block(data$profiles, c("user", "trait"), "bernoulli"),
    genres = gmmm_block(data$genres, c("movie", "genre"), "bernoulli")
  )
  compute_errors(1 + predict(gmmm(blocks, ...), block = "ratings", at = ratings[test, 1:2]), test)
}

evaluate_cmfrec <- function(test) {
  train <- data$ratings[!test, ]
  x <- Matrix::sparseMatrix(
    train$user,
    train$movie,
    x = train$rating,
    dims = c(943, 1682),
    repr = "T"
  )
  settings <- expand.grid(k = c(10, 20, 40), lambda = c(10, 15, 25))
  results <- mapply(
    function(k, lambda) {
      fit <- cmfrec::CMF(
        x,
        U = data$profiles + 0,
        I = data$genres + 0,
        k = k,
        lambda = lambda,
        nthreads = 2,
        verbose = FALSE,
        precompute_for_predictions = FALSE
      )
      compute_errors(
        predict(fit, user = data$ratings$user[test], item = data$ratings$movie[test]), test
      )
    },
    settings$k,
    settings$lambda
  )
  apply(results, 1, min)
}

compare_methods <- function(test, name) {
  gmmm_errors <- peer <- NULL
  times <- c(
    time_once(function() gmmm_errors <<- evaluate_gmmm(test)),
    time_once(function() peer <<- evaluate_cmfrec(test))
  )
  format_error <- function(value) format(round(value, 4), nsmall = 4)
  list(
    split = name,
    MAE = format_error(gmmm_errors[1]),
    RMSE = format_error(gmmm_errors[2]),
    seconds = times[1],
    `cmfrec: MAE` = format_error(peer[1]),
    `cmfrec: RMSE` = format_error(peer[2]),
    `cmfrec: seconds` = times[2]
  )
}

if (!is.null(data)) {
  print_table(
    "MovieLens 100K",
    c(
      lapply(1:10, function(fold) compare_methods(data$ratings$fold == fold, paste("fold", fold))),
      lapply(c(3, 5, 7), function(folds) {
        compare_methods(data$ratings$fold > folds, paste0(10 * folds, "% to train"))
      })
    )
  )
  incidence <- rbind(c(1, 1, 1, 0, 0, 0, 0), c(1, 0, 0, 1, 1, 0, 0), c(0, 1, 0, 0, 0, 1, 1))
  penalized <- evaluate_gmmm(
    data$ratings$fold == 1,
    30,
    lambda = c(28, 28, 28, 2, 2, 2, 2),
    incidence = incidence,
    tol = 1e-6
  )
  print_table(
    "Penalized likelihood at the paper's settings, with offsets, fold 1",
    list(list(MAE = penalized[1], RMSE = penalized[2]))
  )
}
