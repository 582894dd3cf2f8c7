# The peak memory of default calls. Needs Linux and about 6 GB. bench/run.sh has the allocator hand
# freed memory back at once, since what it kept would hide the rise.
source("bench/common.R")
source("bench/growing-jobs.R")

read_megabytes <- function(field) {
  as.numeric(gsub("\\D", "", grep(field, readLines("/proc/self/status"), value = TRUE))) / 1024
}

simulate_ratings <- function(count, rank, size = c(70000, 10000)) {
  cells <- arrayInd(sample.int(prod(size), count), size)
  f <- simulate$draw_factors(size, rank)
  link <- rankfold:::core_evaluate_kruskal(f, rep(0.25, rank), cells, rankfold:::new_control())
  stars <- stats::rbinom(count, 4, stats::plogis(link))
  gmmm_block(
    sparse_tensor(data.frame(cells, stars), "stars", "missing"),
    family = "binomial",
    size = 4
  )
}

measure_memory <- function(data, fit) {
  size <- as.numeric(utils::object.size(data)) / 2^20
  gc()
  cat("5", file = "/proc/self/clear_refs")
  before <- read_megabytes("VmRSS")
  time <- time_once(function() fit(data))
  list(data = size, extra = read_megabytes("VmHWM") - before, seconds = time)
}

print_table(
  "MB of data, and peak MB beyond it",
  lapply(scaling_jobs[-2], function(job) {
    runs <- lapply(job$sizes, function(size) measure_memory(job$make(size), job$fit))
    list(
      job = job$name,
      data = runs[[1]]$data,
      extra = runs[[1]]$extra,
      `ten times: data` = runs[[2]]$data,
      `ten times: extra` = runs[[2]]$extra,
      growth = runs[[2]]$extra / runs[[1]]$extra
    )
  })
)
print_table(
  "gmmm() on ten million ratings at rank 30, MB",
  list(measure_memory(simulate_ratings(1e7, 30), function(x) gmmm(x, 30)))
)

# Cells of 25 types, with about 300 events each. A type changes each gene's rate by a random factor.
simulate_cells <- function(cell_count = 1e5, gene_count = 5000, type_count = 25) {
  log_rates <- stats::rnorm(gene_count, sd = 1.3)
  depths <- ceiling(stats::rlnorm(cell_count, log(280), 0.4))
  cells <- split(seq_len(cell_count), sample(type_count, cell_count, TRUE))
  events <- lapply(cells, function(cells) rep.int(cells, depths[cells]))
  genes <- lapply(lengths(events), function(count) {
    sample.int(gene_count, count, TRUE, exp(log_rates + stats::rnorm(gene_count, sd = 0.6)))
  })
  Matrix::sparseMatrix(unlist(events, use.names = FALSE), unlist(genes, use.names = FALSE), x = 1)
}

counts <- simulate_cells()
print_table("gmmm() on 100,000 x 5,000 sparse counts at rank 20, MB", list(c(
  measure_memory(counts, function(x) gmmm(x, 20)),
  `PCA of logarithms, seconds` = time_log_pca(counts, 20)
)))
