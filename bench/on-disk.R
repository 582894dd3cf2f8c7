# Tensors on disk, and streams of frames. It needs 12 GB in `tempdir()`. Each large fit runs in a
# separate process, whose address space is capped at 1 GB.
source("bench/common.R")
is_requested <- function(part) grepl(Sys.getenv("RANKFOLD_PARTS"), part)

write_chunks <- function(count, create_chunk) {
  vapply(seq_len(count), FUN.VALUE = "", function(index) {
    file <- tempfile(fileext = ".rds")
    saveRDS(create_chunk(index), file, compress = FALSE)
    file
  })
}

# Chunks of 200 x 250 x 100 at rank 10. The noise is a window on one long draw, which is faster.
write_tensor_files <- function(count, missing_fraction) {
  shared <- simulate$draw_factors(c(200, 250), 10, stats::rexp)
  draws <- simulate$mask_cells(stats::rnorm(2e7, sd = 2), missing_fraction)
  write_chunks(count, function(index) {
    first <- sample.int(1.5e7, 1)
    signal <- tensor_kruskal(c(shared, list(matrix(stats::rexp(1000), 100))))
    signal + draws[first:(first + length(signal) - 1)]
  })
}

# `job(x)` returns what to show. The passes include that of `chunked_tensor()`.
run_with_memory_limit <- function(files, job) {
  paths <- c(tempfile(), tempfile())
  environment(job) <- globalenv()
  saveRDS(list(files = files, job = job), paths[1])
  code <- quote({
    library(rankfold)
    given <- readRDS(commandArgs(TRUE)[1])
    reads <- 0
    read <- function(file) {
      reads <<- reads + 1
      readRDS(file)
    }
    time <- system.time(shown <- given$job(chunked_tensor(given$files, read)))[["elapsed"]]
    peak <- gsub("\\D", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE))
    shown <- c(shown, passes = reads / length(given$files), seconds = time)
    saveRDS(c(shown, `peak MB` = as.numeric(peak) / 1024), commandArgs(TRUE)[2])
  })
  script <- tempfile()
  writeLines(deparse(code), script)
  system(paste("ulimit -v 1000000; OPENBLAS_NUM_THREADS=1 Rscript", script, paths[1], paths[2]))
  c(list(GB = sum(file.size(files)) / 1e9), readRDS(paths[2]))
}

if (is_requested("large")) {
  fit_cp <- function(x) list(model = "CP", error = cp_als(x, 10)$error)
  fit_tucker <- function(x) list(model = "Tucker", error = tucker_als(x, 10)$error)
  files <- write_tensor_files(250, 0)
  rows <- list(
    run_with_memory_limit(files[1:25], fit_cp),
    run_with_memory_limit(files[1:25], fit_tucker),
    run_with_memory_limit(files, fit_cp)
  )
  unlink(files)
  files <- write_tensor_files(25, 0.1)
  rows <- c(rows, list(replace(run_with_memory_limit(files, fit_cp), "model", "CP, 10% NA")))
  unlink(files)
  print_table("Rank 10, in chunks of 200 x 250 x 100", rows)
}

if (is_requested("cluster")) {
  files <- write_tensor_files(200, 0)
  times <- vapply(1:2, FUN.VALUE = 1, function(workers) {
    old <- future::plan(future::cluster, workers = rep("localhost", workers))
    on.exit(future::plan(old))
    x <- chunked_tensor(files, threads = 1)
    time_once(\() cp_als(x, 10, threads = 1))
  })
  unlink(files)
  print_table("CP of 8 GB on workers of one thread, seconds", list(list(
    one = times[1], two = times[2], gain = times[1] / times[2]
  )))
}

# The first 60 frames at once, and then ten at a time.
stream_video <- function(video) {
  fit <- rpmtf(video[, , 1:60])
  flags <- array(NA, dim(video))
  time <- 0
  for (first in seq(61, dim(video)[3], 10)) {
    frames <- video[, , first + 0:9]
    time <- time + time_once(\() fit <<- update(fit, newdata = frames))
    flags[, , first + 0:9] <- rpmtf_outliers(fit)
  }
  list(flags = flags, refits = fit$stream$refits, rate = (dim(video)[3] - 60) / time)
}

evaluate_stream <- function(name, video, moving = NULL, batch = TRUE) {
  compute_stream_f1 <- function(flags) {
    scored <- !is.na(moving) & slice.index(moving, 3) > 60
    simulate$compute_f1(flags[scored], moving[scored])
  }
  stream <- stream_video(video)
  list(
    video = name,
    size = format_size(dim(video)),
    F1 = if (!is.null(moving)) compute_stream_f1(stream$flags) else NA,
    `batch F1` = if (batch) compute_stream_f1(rpmtf_outliers(rpmtf(video))) else NA,
    refits = stream$refits, `frames a second` = stream$rate
  )
}

highway <- read_real_data("highway")
if (is_requested("stream") && !is.null(highway)) {
  video <- highway$video
  lit <- video + 40L * (slice.index(video, 2) <= 80 & slice.index(video, 3) > 100)
  dark <- round(video * (1 - 0.4 * (slice.index(video, 1) <= 60 & slice.index(video, 3) > 154)))
  enlarge_video <- function(x) x[rep(1:120, each = 4), rep(1:160, each = 4), ]
  enlarge_with_noise <- function(x) enlarge_video(x) + sample(-2:2, 16 * length(x), TRUE)
  print_table("Streams", list(
    evaluate_stream("highway", video, highway$moving),
    evaluate_stream("backwards", video[, , 200:1], highway$moving[, , 200:1]),
    evaluate_stream("left half +40 from frame 101", lit, highway$moving),
    evaluate_stream("top half x0.6 from frame 155", dark, highway$moving),
    evaluate_stream("enlarged", enlarge_with_noise(video), enlarge_video(highway$moving), FALSE),
    evaluate_stream(
      "enlarged, left half +40", enlarge_with_noise(lit), enlarge_video(highway$moving), FALSE
    ),
    evaluate_stream(
      "its last 80, looped", enlarge_with_noise(video[, , rep(c(121:200, 200:121), 3)]), NULL, FALSE
    )
  ))
}

if (is_requested("long") && !is.null(highway)) {
  files <- write_chunks(1, function(index) highway$video[, , c(1:200, 200:1)])
  title <- "The highway, forwards and backwards 250 times"
  print_table(title, list(run_with_memory_limit(rep(files, 250), function(x) {
    fit <- rpmtf(x)
    list(frames = fit$stream$seen, refits = fit$stream$refits)
  })))
}
