# The tables made from a fit: how often intervals cover the truth, and how fast films are ranked.
source("bench/common.R")

compute_coverage <- function(fit, block, truth, rows) {
  found <- predict(fit, block = block, se = TRUE)
  inside <- abs(found$fit - truth) < 1.96 * found$se
  c(observed = mean(inside[-rows, ]), `missing assay` = mean(inside[rows, ]))
}

# Block b is drawn about its `mean`, and a fifth of the samples lack it.
measure_coverage <- function(name, mean, draw, rows = 150, width = 30, missing_fraction = 0.1) {
  coverages <- replicate(20, {
    links <- simulate$simulate_blocks(rows = rows, widths = rep(width, 3), sd = 0)
    blocks <- lapply(links, function(link) link + simulate$draw_noise(dim(link)))
    truth <- mean(links$b)
    blocks$b <- simulate$mask_cells(draw(truth), missing_fraction)
    lacking <- seq_len(rows / 5)
    blocks$b[lacking, ] <- NA
    compute_coverage(gmmm(blocks), "b", truth, lacking)
  })
  c(list(block = name, size = format_size(c(rows, width))), rowMeans(coverages))
}

add_noise <- function(x) x + simulate$draw_noise(dim(x))
add_heteroscedastic_noise <- function(x) {
  x + simulate$draw_noise(dim(x)) * exp(stats::rnorm(ncol(x), sd = 0.7))[col(x)]
}
draw_bernoulli <- function(probabilities) {
  array(stats::rbinom(length(probabilities), 1, probabilities), dim(probabilities))
}
print_table("Coverage of 95% intervals, in 20 simulations", list(
  measure_coverage("normal", identity, add_noise),
  measure_coverage("normal", identity, add_noise, rows = 40, width = 200),
  measure_coverage("normal", identity, add_noise, rows = 500, width = 8),
  measure_coverage("normal, unequal noise", identity, add_heteroscedastic_noise),
  measure_coverage("normal, half missing", identity, add_noise, missing_fraction = 0.5),
  measure_coverage("counts", function(link) exp(1 + link / 3), simulate$draw_counts),
  measure_coverage("yes or no", stats::plogis, draw_bernoulli),
  measure_coverage(
    "yes or no, half as strong", function(link) stats::plogis(link / 2), draw_bernoulli
  )
))

movielens <- read_real_data("movielens")
if (!is.null(movielens)) {
  ratings <- movielens$ratings[c("user", "movie", "rating")]
  fit <- gmmm(list(ratings = sparse_tensor(ratings, "rating", "missing")))
  users <- c(unique(ratings$user), 1e4 + 1:57)
  print_table("Ten unseen films for each of 1,000 users of MovieLens, 57 of them new", list(list(
    seconds = time_fastest_run(function() top_cells(fit, users))
  )))
}
