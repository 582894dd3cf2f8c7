# Plain R for the jobs that no peer does: what a user would write, with no checks and one start.

# Solves each row's weighted least squares, with all work on cells in the BLAS.
solve_weighted_rows <- function(response, weights, basis, ridge = 1e-8) {
  rank <- ncol(basis)
  grams <- weights %*%
    (basis[, rep(seq_len(rank), rank)] * basis[, rep(seq_len(rank), each = rank)])
  sides <- (weights * response) %*% basis
  solve_row <- function(row) solve(matrix(grams[row, ], rank) + diag(ridge, rank), sides[row, ])
  t(vapply(seq_len(nrow(sides)), solve_row, numeric(rank)))
}

# Alternating least squares until the model moves by under 1e-4. `working(z)` gives the response and
# the weights at the model `z`.
run_als <- function(size, rank, working, ridge = 1e-8) {
  factors <- simulate$draw_factors(size, rank, function(count) stats::runif(count) / 2)
  compute_model <- function() simulate$compute_naive_kruskal(factors)
  for (sweep in 1:500) {
    before <- compute_model()
    for (mode in seq_along(size)) {
      cells <- lapply(working(compute_model()), simulate$compute_naive_unfolding, mode)
      basis <- simulate$compute_naive_khatri_rao(factors[-mode])
      factors[[mode]] <- solve_weighted_rows(cells[[1]], cells[[2]], basis, ridge)
    }
    if (simulate$compute_relative_error(before, compute_model()) < 1e-4) break
  }
  factors
}

create_weighted_loss <- function(x, weights) function(z) list(x, weights)

create_absolute_loss <- function(x) function(z) list(x, 1 / pmax(abs(x - z), 1e-2))

# Newton's step for a `stats::family`, kept short enough not to overflow.
create_family_loss <- function(x, family, size = 1) {
  function(z) {
    variance <- array(size * family$mu.eta(z), dim(x))
    list(z + pmin(pmax((x - size * family$linkinv(z)) / variance, -3), 3), variance)
  }
}

predict_robustly <- function(x, basis) {
  weights <- array(1, dim(x))
  for (sweep in 1:10) {
    scores <- solve_weighted_rows(t(x), t(weights), basis)
    weights <- 1 / pmax(abs(x - tcrossprod(basis, scores)), 1e-2)
  }
  tcrossprod(basis, scores)
}

tabulate_factors <- function(factors) {
  parts <- Map(
    function(factor, mode) {
      data.frame(
        mode,
        index = c(row(factor)),
        component = paste0("C", col(factor)),
        value = c(factor)
      )
    },
    factors,
    seq_along(factors)
  )
  do.call(rbind, parts)
}

plot_loadings <- function(factors) {
  mapping <- ggplot2::aes(.data$index, .data$value, colour = .data$component)
  print(
    ggplot2::ggplot(tabulate_factors(factors), mapping) +
      ggplot2::geom_line() +
      ggplot2::facet_wrap("mode", scales = "free")
  )
}

plot_images <- function(...) {
  cells <- tabulate_factors(list(...))
  cells$column <- unlist(lapply(list(...), col))
  print(
    ggplot2::ggplot(cells, ggplot2::aes(.data$column, .data$index, fill = .data$value)) +
      ggplot2::geom_raster() +
      ggplot2::facet_wrap("mode")
  )
}
