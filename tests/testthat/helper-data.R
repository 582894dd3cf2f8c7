# Simulated data, and the naive formulas that the fast paths are tested against.

draw_factors <- function(dim, rank, draw = stats::rnorm) {
  lapply(dim, function(size) matrix(draw(size * rank), size))
}

draw_noise <- function(dim, sd = 1) array(stats::rnorm(prod(dim), sd = sd), dim)

draw_low_rank <- function(dim, rank, draw = stats::rnorm) {
  tensor_kruskal(draw_factors(dim, rank, draw))
}

mask_cells <- function(x, fraction) replace(x, stats::runif(length(x)) < fraction, NA)

compute_relative_error <- function(estimate, truth) sqrt(sum((estimate - truth)^2) / sum(truth^2))

compute_naive_unfolding <- function(x, mode) {
  matrix(aperm(x, c(mode, seq_along(dim(x))[-mode])), dim(x)[mode])
}

# The first matrix's rows run fastest.
compute_naive_khatri_rao <- function(factors) {
  Reduce(
    function(a, b) {
      a[rep(seq_len(nrow(a)), nrow(b)), , drop = FALSE] *
        b[rep(seq_len(nrow(b)), each = nrow(a)), , drop = FALSE]
    },
    factors
  )
}

compute_naive_kruskal <- function(factors) {
  array(tcrossprod(factors[[1]], compute_naive_khatri_rao(factors[-1])), vapply(factors, nrow, 1L))
}

compute_naive_mttkrp <- function(x, factors, mode) {
  compute_naive_unfolding(x, mode) %*% compute_naive_khatri_rao(factors[-mode])
}

# Each row's lower triangle of f f', row by row.
pack_outer_products <- function(factor) {
  pairs <- which(upper.tri(diag(ncol(factor)), diag = TRUE), arr.ind = TRUE)
  factor[, pairs[, 1], drop = FALSE] * factor[, pairs[, 2], drop = FALSE]
}

as_long <- function(x) data.frame(arrayInd(seq_along(x), dim(x)), value = as.vector(x))

as_sparse <- function(x, absent) {
  cells <- as_long(x)
  for (mode in seq_along(dim(x))) {
    cells[[mode]] <- factor(cells[[mode]])
  }
  sparse_tensor(
    cells[if (absent == "zero") !cells$value %in% 0 else !is.na(cells$value), ],
    "value",
    absent
  )
}

# A matrix of unit root mean square, with gross outliers.
simulate_outliers <- function(
  dim = c(80, 60),
  rank = 3,
  fraction = 0.1,
  sd = 0,
  size = 10,
  draw = stats::rnorm
) {
  truth <- draw_low_rank(dim, rank, draw)
  truth <- truth / sqrt(mean(truth^2))
  outliers <- array(stats::runif(length(truth)) < fraction, dim)
  list(
    x = truth + draw_noise(dim, sd) + outliers * stats::runif(length(truth), -size, size),
    truth = truth,
    outliers = outliers
  )
}

# One global component, two local ones, and an individual one for each of three blocks.
three_block_usage <- cbind(1, c(1, 1, 0), c(0, 1, 1), diag(3))

simulate_blocks <- function(
  use = three_block_usage,
  rows = 120,
  widths = rep(25, nrow(use)),
  sd = 0.4
) {
  scores <- draw_noise(c(rows, ncol(use)))
  blocks <- lapply(seq_len(nrow(use)), function(block) {
    scores %*%
      (use[block, ] * draw_noise(c(ncol(use), widths[block]))) +
      draw_noise(c(rows, widths[block]), sd)
  })
  stats::setNames(blocks, letters[seq_along(blocks)])
}

draw_log_link_counts <- function(link) array(stats::rpois(length(link), exp(link)), dim(link))

draw_binomial <- function(link, size = 1) {
  array(stats::rbinom(length(link), size, stats::plogis(link)), dim(link))
}

run_with_seed <- function(code, seed = 1) withr::with_seed(seed, code)

load_fluorescence <- function(name) {
  testthat::skip_if(system.file("data", package = "rrcov3way") == "", "rrcov3way is not installed")
  get(utils::data(list = name, package = "rrcov3way", envir = environment()))
}

for_each_kernel_path <- function(action) {
  for (path in core_get_kernel_paths()) {
    previous <- core_select_kernels(path)
    tryCatch(action(), finally = core_select_kernels(previous))
  }
}

# The losses of PARAFAC2 and Tucker rely on polar factors, which are orthonormal to 1e-13.
get_loss_resolution <- function(model) if (model %in% c("parafac2", "tucker")) 1e-13 else 1e-15

expect_non_increasing <- function(trace, resolution = 1e-15) {
  testthat::expect_lte(max(diff(trace), 0), 1e-12 * max(abs(trace)) + resolution)
}

expect_block_usage <- function(fit, use) {
  format_patterns <- function(used) sort(unname(apply(+(used != 0), 2, paste, collapse = "")))
  testthat::expect_identical(format_patterns(fit$weights), format_patterns(use))
}

expect_rankfold_error <- function(code, kind, text) {
  error <- testthat::expect_error(code, class = paste0("rankfold_error_", kind))
  testthat::expect_match(conditionMessage(error), text, fixed = TRUE)
}

# Each fitting function on one array. PARAFAC2 takes a matrix as its only slice.
models <- list(
  cp = function(x, rank = 2, ...) cp_als(x, rank, ...),
  parafac2 = function(x, rank = 2, ...) {
    parafac2_als(if (length(dim(x)) == 2) list(x) else x, rank, ...)
  },
  tucker = function(x, rank = 2, ...) tucker_als(x, rank, ...),
  rpmtf = function(x, ...) rpmtf(x, ...),
  gmmm = function(x, ...) gmmm(list(x), ...)
)

create_example_matrix <- function() {
  run_with_seed(round(10 * draw_low_rank(c(40, 24), 2) + draw_noise(c(40, 24))))
}

# The fitted values of a fit from `models`, without the list around a single block or slice.
get_fitted_array <- function(fit) {
  values <- fitted(fit)
  if (is.list(values)) values[[1]] else values
}

# Fits that are large enough to use threads.
fit_large_models <- function(threads) {
  withr::local_seed(1)
  x <- draw_low_rank(c(70, 60, 50), 3) + draw_noise(c(70, 60, 50))
  ratings <- mask_cells(draw_binomial(draw_low_rank(c(400, 300), 2)), 0.9)
  list(
    cp_als(x, 3, threads = threads),
    cp_als(mask_cells(x, 0.2), 5, nonneg = TRUE, max_iter = 5, threads = threads),
    cp_als(draw_counts(abs(x)), 2, loss = "poisson", max_iter = 5, threads = threads),
    cp_als(x, 3, loss = "absolute", max_iter = 5, threads = threads),
    parafac2_als(replace(x, c(5, 9000), NA), 3, max_iter = 5, threads = threads),
    gmmm(list(gmmm_block(as_sparse(ratings, "missing"), family = "bernoulli")), threads = threads),
    tucker_als(mask_cells(x, 0.2), 4, max_iter = 5, threads = threads),
    parafac2_als(x, 3, nonneg = 1, max_iter = 5, threads = threads),
    rpmtf(simulate_outliers(c(500, 200), sd = 0.1)$x, method = "vb", starts = 2, threads = threads),
    gmmm(
      list(
        gmmm_block(ratings, family = "bernoulli"),
        draw_low_rank(c(400, 200), 2) + draw_noise(c(400, 200))
      ),
      starts = 2,
      threads = threads
    )
  )
}

compute_f1 <- function(flags, truth) 2 * sum(flags & truth) / (sum(flags) + sum(truth))

# A row for each row of `scores`, with random loadings.
simulate_table <- function(scores, width, sd = 1) {
  scores %*% draw_noise(c(ncol(scores), width)) + draw_noise(c(nrow(scores), width), sd)
}

# A data frame of lognormal columns at rank 2, in different units.
simulate_lognormal_table <- function(row_count = 300, width = 12, sd = 0.6) {
  logs <- 0.6 * simulate_table(draw_noise(c(row_count, 2)), width, sd / 0.6)
  as.data.frame(exp(logs + rep(seq_len(width), each = row_count)))
}

# A video of whole numbers, in which a bright bar crosses a still background.
simulate_video <- function(size, shades = -2:2) {
  background <- array(sample(50:150, prod(size[-length(size)]), TRUE), size)
  bar_position <- slice.index(background, length(size)) * size[2] / size[length(size)]
  moving <- abs(
    slice.index(background, 2) - bar_position
  ) < 3 & slice.index(background, 1) %in% 8:16
  video <- replace(background, moving, 250L) + shades[sample.int(length(shades), prod(size), TRUE)]
  list(video = video, background = background, moving = moving)
}

# Components of the given sizes, in noise of standard deviation 0.1.
simulate_weighted_cp <- function(sizes, dim = c(30, 25, 20), draw = stats::rnorm) {
  tensor_kruskal(draw_factors(dim, length(sizes), draw), sizes) + draw_noise(dim, 0.1)
}

# Mixtures of compounds whose spectra are overlapping peaks of height 1, and their `truth`.
simulate_eems <- function(samples = 20, rank = 3, sd = 0.01) {
  create_peaks <- function(wavelengths) {
    centres <- stats::quantile(wavelengths, seq(0.25, 0.75, length.out = rank), names = FALSE)
    spectra <- exp(-(outer(wavelengths, centres, `-`) / diff(range(wavelengths)) / 0.2)^2)
    structure(scale_to_peak(spectra), dimnames = list(wavelengths, NULL))
  }
  truth <- list(
    sample = matrix(stats::rexp(samples * rank), samples),
    emission = create_peaks(seq(300, 500, 8)),
    excitation = create_peaks(seq(240, 380, 10))
  )
  x <- tensor_kruskal(truth)
  list(x = x + draw_noise(dim(x), sd), truth = truth)
}

scale_to_peak <- function(columns) t(t(columns) / apply(columns, 2, max))

# Two tables with two components in common. Each has its `ids` in the column `name`, and a
# different row order; `clean` has them as labelled matrices.
simulate_keyed_tables <- function(name = "patient_id", ids = 1001:1060) {
  scores <- draw_noise(c(length(ids), 2))
  orders <- list(a = sample(length(ids)), b = sample(length(ids)))
  clean <- Map(orders, names(orders), f = function(rows, block) {
    x <- round(simulate_table(scores, 8, 0.3), 3)
    structure(x, dimnames = list(as_labels(ids), paste0(block, 1:8)))[rows, ]
  })
  tables <- Map(clean, orders, f = function(x, rows) {
    stats::setNames(data.frame(ids[rows], x, row.names = NULL), c(name, colnames(x)))
  })
  list(tables = tables, clean = clean)
}

round_trip_csv <- function(table, ...) {
  path <- withr::local_tempfile()
  utils::write.csv(table, path, ...)
  utils::read.csv(path)
}

# Numbers as bit64 holds them, made without it.
as_integer64 <- function(values) {
  values <- c(values)
  words <- rbind(values %% 2^32, (values %/% 2^32) %% 2^32)
  bytes <- as.raw(outer(256^(0:3), c(words), function(unit, word) word %/% unit %% 256))
  structure(readBin(bytes, "double", length(values), endian = "little"), class = "integer64")
}

# The tensor times each matrix along its mode; NULL leaves a mode as it is.
compute_naive_tucker <- function(core, factors) {
  for (mode in which(lengths(factors) > 0)) {
    size <- replace(dim(core), mode, nrow(factors[[mode]]))
    permutation <- c(mode, seq_along(size)[-mode])
    core <- aperm(
      array(factors[[mode]] %*% compute_naive_unfolding(core, mode), size[permutation]),
      order(permutation)
    )
  }
  core
}

draw_tucker <- function(dim, ranks) {
  compute_naive_tucker(draw_noise(ranks), lapply(Map(c, dim, ranks), draw_noise))
}

# PARAFAC2's slices, of `rows` to a fifth more rows, and their `truth` in the other modes.
simulate_parafac2 <- function(slices = 12, rows = 20, columns = 10, rank = 3, sd = 0) {
  shared <- diag(rank) + stats::runif(rank^2)
  truth <- list(draw_noise(c(columns, rank)), matrix(stats::runif(slices * rank, 0.2, 2), slices))
  x <- lapply(seq_len(slices), function(slice) {
    rotation <- qr.Q(qr(draw_noise(c(rows + sample(0:(rows %/% 5), 1), rank))))
    values <- rotation %*% shared %*% (truth[[2]][slice, ] * t(truth[[1]]))
    values + draw_noise(dim(values), sd * stats::sd(values))
  })
  list(x = x, truth = truth)
}

draw_counts <- function(rates) array(stats::rpois(length(rates), rates), dim(rates))

count_peaks <- function(values) sum(diff(sign(setdiff(diff(c(-Inf, values, -Inf)), 0))) < 0)

# Saves an array in `count` files along its last mode, and returns their paths.
save_chunks <- function(x, count) {
  last <- length(dim(x))
  levels <- seq_len(dim(x)[last])
  files <- paste0(tempfile(), "-", seq_len(count), ".rds")
  for (index in seq_len(count)) {
    chunk_levels <- levels[ceiling(levels * count / length(levels)) == index]
    saveRDS(take_levels(x, last, chunk_levels), files[index], compress = FALSE)
  }
  files
}

# Replaces the package's constant `name` until `envir` is left.
local_constant <- function(name, value, envir = parent.frame()) {
  previous <- utils::getFromNamespace(name, "rankfold")
  withr::defer(utils::assignInNamespace(name, previous, "rankfold"), envir)
  utils::assignInNamespace(name, value, "rankfold")
}
