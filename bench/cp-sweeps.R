# The cost of one default CP sweep, beside multiway, rTensor and TensorLy.
source("bench/common.R")

time_rankfold <- function(x, rank, accelerate = TRUE, ...) {
  start <- simulate$draw_factors(dim(x), rank, stats::runif)
  time_sweep(
    function(sweeps) {
      cp_als(x, rank, init = start, max_iter = sweeps, tol = 0, accelerate = accelerate, ...)
    },
    if (length(x) > 1e6) 30 else 1000
  )
}

time_multiway <- function(x, rank) {
  if (length(dim(x)) > 4) {
    return(NA)
  }
  # It may stop before `maxit`, so the sweep count that it reports is used.
  run_sweeps <- function(sweeps) {
    made <- NULL
    time <- time_fastest_run(
      function() {
        made <<- multiway::parafac(
          x,
          rank,
          nstart = 1,
          maxit = sweeps,
          ctol = 0,
          verbose = FALSE
        )$iter
      },
      2
    )
    c(time, made)
  }
  change <- run_sweeps(if (length(x) > 1e6) 6 else 100) - run_sweeps(1)
  change[1] / change[2]
}

time_rtensor <- function(x, rank) {
  run_sweeps <- function(sweeps) {
    time_once(
      function() suppress_output(rTensor::cp(rTensor::as.tensor(x), rank, sweeps + 1, tol = 0))
    )
  }
  (run_sweeps(3) - run_sweeps(1)) / 2
}

# The variables that pin R's older OpenBLAS to a safe kernel would slow numpy's.
time_tensorly <- function(x, rank) {
  unpinned <- c("-u", "OPENBLAS_CORETYPE", "-u", "OPENBLAS_L2_SIZE", "-u", "LD_LIBRARY_PATH")
  as.numeric(system2(
    "env",
    c(unpinned, Sys.getenv("RANKFOLD_PYTHON"), "bench/tensorly_sweep.py", rank, dim(x)),
    TRUE
  ))
}

cube <- rep(200, 3)
cases <- list(
  list(cube, 10),
  list(rep(50, 4), 10),
  list(c(500, 400, 30), 25),
  list(c(12, 1000, 1000), 10),
  list(c(1000, 1000, 12), 10),
  list(c(60, 3000, 40), 20),
  list(c(10, 20000, 10), 4),
  list(rep(100, 3), 5),
  list(c(5, 201, 61), 3),
  list(rep(16, 6), 10),
  list(cube, 1),
  list(cube, 3),
  list(cube, 12),
  list(cube, 30),
  list(cube, 100)
)
print_table(
  "Milliseconds a sweep",
  Map(
    function(case, headline) {
      x <- simulate$draw_noise(case[[1]])
      rank <- case[[2]]
      peers <- c(
        multiway = time_multiway(x, rank), rTensor = if (headline) time_rtensor(x, rank) else NA,
        TensorLy = time_tensorly(x, rank)
      )
      rankfold_seconds <- time_rankfold(x, rank)
      read <- time_fastest_run(
        function() rankfold:::core_summarize(rankfold:::as_cells(x), rankfold:::new_control()),
        20
      )
      fastest <- min(peers, na.rm = TRUE)
      c(
        list(tensor = format_size(dim(x)), rank = rank, rankfold = 1e3 * rankfold_seconds),
        as.list(1e3 * peers),
        list(faster = fastest / rankfold_seconds, reads = rankfold_seconds / read)
      )
    },
    cases,
    seq_along(cases) <= 3
  )
)

x <- simulate$draw_low_rank(cube, 10, stats::runif) + simulate$draw_noise(cube, 0.1)
plain <- time_rankfold(x, 10)
variants <- list(
  textbook = time_rankfold(x, 10, FALSE),
  `one thread` = time_rankfold(x, 10, threads = 1),
  `non-negative` = time_rankfold(x, 10, nonneg = TRUE),
  `10% NA` = time_rankfold(simulate$mask_cells(x, 0.1), 10),
  `50% NA` = time_rankfold(simulate$mask_cells(x, 0.5), 10),
  `95% NA` = time_rankfold(simulate$mask_cells(x, 0.95), 10),
  integer = time_rankfold(array(as.integer(100 * x), cube), 10)
)
print_table(
  "Other sweeps on 200^3 at rank 10, as multiples of the default one",
  list(lapply(variants, `/`, plain))
)

cells <- lapply(c(i = 2e5, j = 5e4, k = 300), function(size) ceiling(size * stats::runif(1e7)^2))
sparse <- sparse_tensor(data.frame(cells, n = 1), "n", "zero")
matrix <- Matrix::sparseMatrix(sparse$positions[, 1], sparse$positions[, 2], x = 1, repr = "C")
dense <- simulate$draw_noise(c(ncol(matrix), 16))
start <- simulate$draw_factors(dim(sparse), 16)
acceleration <- c(default = TRUE, textbook = FALSE)
rankfold_seconds <- vapply(acceleration, FUN.VALUE = 1, function(accelerate) {
  time_sweep(\(n) cp_als(sparse, 16, init = start, max_iter = n, tol = 0, accelerate = accelerate))
})
print_table(
  "Ten million skewed cells of 200,000 x 50,000 x 300 at rank 16, milliseconds a sweep",
  list(
    as.list(
      c(
        1e3 * rankfold_seconds,
        `three products by Matrix` = 3e3 * time_fastest_run(\() matrix %*% dense)
      )
    )
  )
)
