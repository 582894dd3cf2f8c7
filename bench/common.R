# Shared benchmark helpers. Each script runs from the repository's root, and prints tables.
library(rankfold)
options(width = 140)
set.seed(1)
# The path that most laptops take.
if ("avx2" %in% rankfold:::core_get_kernel_paths()) {
  invisible(rankfold:::core_select_kernels("avx2"))
}
simulate <- new.env()
sys.source("tests/testthat/helper-data.R", simulate)

# NULL, with a message, if the data is not there.
read_real_data <- function(name) {
  path <- file.path(Sys.getenv("RANKFOLD_DATA", "../shared/data"), paste0(name, ".rds"))
  if (file.exists(path)) readRDS(path) else message("Skipping ", name, ": no ", path)
}

load_package_data <- function(name, package, object = name) {
  utils::data(list = name, package = package, envir = environment())
  get(object)
}

time_once <- function(action) {
  start <- Sys.time()
  action()
  as.numeric(Sys.time() - start, units = "secs")
}

# The minimum time of several runs, which is the most robust to other load on the machine.
time_fastest_run <- function(action, runs = 5, budget = 2) {
  times <- time_once(action)
  while (length(times) < runs && sum(times) < budget) {
    times <- c(times, time_once(action))
  }
  min(times)
}

# The time of a peer's run, or `timeout` if it was stopped there. It runs in a fork, since some
# peers catch the error of `setTimeLimit()` and go on.
time_with_timeout <- function(action, timeout) {
  job <- parallel::mcparallel(time_once(function() suppress_output(action())))
  time <- parallel::mccollect(job, wait = FALSE, timeout = timeout)[[1]]
  if (is.null(time)) {
    tools::pskill(job$pid, tools::SIGKILL)
    suppressWarnings(parallel::mccollect(job))
  }
  if (inherits(time, "try-error")) {
    stop(time)
  }
  min(time, timeout)
}

# The time of one sweep, without the call's fixed costs. `run(n)` makes n sweeps.
time_sweep <- function(run, sweeps = 20) {
  (time_fastest_run(function() run(sweeps + 2)) - time_fastest_run(function() run(2))) / sweeps
}

# The usual PCA of sparse counts.
time_log_pca <- function(counts, rank) {
  time_fastest_run(function() {
    logs <- counts / Matrix::rowSums(counts) * 1000
    logs@x <- log1p(logs@x)
    irlba::irlba(logs, rank, center = Matrix::colMeans(logs))
  })
}

suppress_output <- function(code) {
  utils::capture.output(result <- suppressMessages(suppressWarnings(code)))
  result
}

print_table <- function(title, rows) {
  table <- do.call(rbind, lapply(Filter(Negate(is.null), rows), as.data.frame, check.names = FALSE))
  if (is.null(table)) {
    return(invisible())
  }
  table[] <- lapply(table, function(column) {
    if (is.numeric(column)) as.character(signif(column, 3)) else column
  })
  writeLines(c("", paste("###", title), "", knitr::kable(table, row.names = FALSE)))
}

save_plot <- function(plot, name, width = 7, height = 6) {
  dir.create("output", showWarnings = FALSE)
  ggplot2::ggsave(
    file.path("output", name),
    plot,
    width = width,
    height = height,
    dpi = 110,
    bg = "white"
  )
}

format_size <- function(dim) paste(dim, collapse = "x")

compute_best_f1 <- function(scores, truth) {
  hits <- truth[!is.na(truth)][order(-abs(scores[!is.na(truth)]))]
  max(2 * cumsum(hits) / (seq_along(hits) + sum(hits)))
}

# The speech test: 3 clips in all three blocks, 3 in each pair, and 4 in each alone.
simulate_speech_blocks <- function(clips, decibels, width = 30) {
  use <- cbind(matrix(1, 3, 3), 1 - diag(3)[, rep(1:3, 3)], diag(3)[, rep(1:3, 4)])
  clips <- clips[, sample(25, 24)]
  lapply(1:3, function(block) {
    x <- clips[, use[block, ] == 1] %*% t(qr.Q(qr(simulate$draw_noise(c(width, 13)))))
    x + simulate$draw_noise(dim(x), sqrt(mean(x^2) / 10^(decibels / 10)))
  })
}

count_component_types <- function(fit) unlist(glance(fit)[c("global", "local", "individual")])
