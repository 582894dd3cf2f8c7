# What missing cells, constraints and other losses cost beside the plain default call.
source("bench/common.R")
is_requested <- function(part) grepl(Sys.getenv("RANKFOLD_PARTS"), part)

time_cp_variants <- function(size, rank, draw, name) {
  x <- simulate$draw_low_rank(size, rank, draw)
  x <- x + simulate$draw_noise(size, 0.3 * stats::sd(x))
  one <- replace(x, 777, NA)
  tenth <- simulate$mask_cells(x, 0.1)
  half <- simulate$mask_cells(x, 0.5)
  calls <- list(
    complete = \() cp_als(x, rank),
    `one NA` = \() cp_als(one, rank),
    `10% NA` = \() cp_als(tenth, rank),
    `50% NA` = \() cp_als(half, rank),
    `non-negative` = \() cp_als(x, rank, nonneg = TRUE),
    `and 10% NA` = \() cp_als(tenth, rank, nonneg = TRUE),
    absolute = \() cp_als(x, rank, loss = "absolute"),
    `cp_select(), five ranks` = \() cp_select(x, rank + -2:2)
  )
  times <- vapply(calls, time_fastest_run, 1)
  case <- list(tensor = format_size(size), rank = rank, factors = name, seconds = times[[1]])
  c(case, times[-1] / times[[1]])
}

if (is_requested("cp")) {
  folded <- function(count) abs(stats::rnorm(count))
  print_table("Default CP: seconds for the complete fit, and the others as multiples of it", list(
    time_cp_variants(rep(200, 3), 8, stats::rexp, "exponential"),
    time_cp_variants(rep(200, 3), 8, stats::runif, "uniform"),
    time_cp_variants(c(90, 70, 50), 5, folded, "half-normal"),
    time_cp_variants(c(40, 60, 1500), 4, folded, "half-normal"),
    time_cp_variants(c(45, 50, 55, 60), 6, folded, "half-normal")
  ))
}

time_missing_cells <- function(name, x, fit) {
  times <- vapply(c(0, 1, 10, 100, 1000, length(x) %/% 10), FUN.VALUE = 1, function(count) {
    incomplete <- replace(x, sample(length(x), count), NA)
    time_fastest_run(\() fit(incomplete))
  })
  multiples <- stats::setNames(times[-1] / times[1], c("one NA", "ten", "100", "1000", "10%"))
  c(list(model = name, tensor = format_size(dim(x)), seconds = times[1]), multiples)
}

if (is_requested("relatives")) {
  cube <- simulate$draw_tucker(rep(200, 3), rep(10, 3))
  cube <- cube + simulate$draw_noise(dim(cube), 0.3 * stats::sd(cube))
  slices <- simplify2array(
    lapply(simulate$simulate_parafac2(200, 300, 100, 5, 0.3)$x, utils::head, 300)
  )
  print_table("Seconds for the complete fit, and those with missing cells as multiples of it", list(
    time_missing_cells("Tucker, ranks 10", cube, \(x) tucker_als(x, 10)),
    time_missing_cells("PARAFAC2, rank 5", slices, \(x) parafac2_als(x, 5))
  ))
}

cells <- read_real_data("cells")
if (is_requested("nmf") && !is.null(cells)) {
  logged <- log1p(cells$counts)
  x <- Matrix::Matrix(logged[, order(-apply(logged, 2, stats::var))[1:8000]], sparse = TRUE)
  fit <- cp_als(x, 10, nonneg = TRUE)
  rankfold_seconds <- time_fastest_run(\() cp_als(x, 10, nonneg = TRUE))
  library(Matrix)
  RcppML::setRcppMLthreads(2)
  title <- "Non-negative rank 10 of log1p(cells), 274 x 8,000"
  print_table(title, lapply(c(1e-4, 1e-6), function(tol) {
    fit_peer <- function(seed) RcppML::nmf(x, 10, tol, 1000, FALSE, seed = seed)
    time <- system.time(peers <- lapply(1:5, fit_peer))[["elapsed"]]
    errors <- vapply(peers, FUN.VALUE = 1, function(peer) {
      simulate$compute_relative_error(peer$w %*% (peer$d * peer$h), as.matrix(x))
    })
    reached <- sum(errors < (1 + 1e-4) * fit$error)
    list(
      error = format(fit$error, digits = 6), seconds = rankfold_seconds, `RcppML: tol` = tol,
      `its best error` = format(min(errors), digits = 6), `of 5 reach it` = reached,
      `seconds a start` = time / 5, faster = time / max(reached, 1) / rankfold_seconds
    )
  }))
}

if (is_requested("gmmm")) {
  brca <- lapply(load_package_data("BRCA_data", "r.jive", "Data"), function(x) unname(t(x)))
  incomplete <- lapply(brca, simulate$mask_cells, 0.1)
  faces <- read_real_data("orl")$faces
  jobs <- list(
    BRCA = list(brca),
    `BRCA, 10% NA` = list(incomplete),
    `BRCA, 10% NA, rank 40` = list(incomplete, 40),
    ORL = if (!is.null(faces)) list(list(t(faces))),
    `ORL, ten NA` = if (!is.null(faces)) list(list(t(replace(faces, sample(4e5, 10), NA)))),
    `cells, rank 10` = if (!is.null(cells)) list(list(cells$counts), 10)
  )
  times <- lapply(
    Filter(length, jobs), function(job) time_fastest_run(\() do.call(gmmm, job), budget = 8)
  )
  print_table("gmmm(), seconds", list(times))
}
