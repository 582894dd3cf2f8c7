# RPMTF's flags and scores on real data, beside cellWise's DDC and an isolation forest.
source("bench/common.R")

cell_finders <- list(
  rankfold = function(x) rpmtf_outliers(rpmtf(x)),
  DDC = function(x) {
    fit <- suppress_output(cellWise::DDC(x, list(silent = TRUE)))
    flags <- array(FALSE, dim(x))
    flags[fit$rowInAnalysis, fit$colInAnalysis][fit$indcells] <- TRUE
    flags
  },
  `robust z above 3.5` = function(x) {
    abs(scale(x, apply(x, 2, stats::median), apply(x, 2, stats::mad))) > 3.5
  }
)

# Moves 3% of the cells by four standard deviations of their column, up or down.
compute_planted_f1 <- function(table, finder) {
  x <- as.matrix(stats::na.omit(table))
  run_trial <- function(seed) {
    set.seed(seed)
    signs <- sample(c(-1, 0, 1), length(x), TRUE, c(0.015, 0.97, 0.015))
    cbind(finder(x + 4 * signs * apply(x, 2, stats::sd)[col(x)]) %in% TRUE, signs != 0)
  }
  cells <- do.call(rbind, lapply(101:120, run_trial))
  simulate$compute_f1(cells[, 1], cells[, 2])
}

tables <- list(
  airquality = airquality[1:4], USArrests = USArrests, state.x77 = state.x77, swiss = swiss,
  mtcars = mtcars[1:7], attitude = attitude, iris = iris[1:4], USJudgeRatings = USJudgeRatings,
  LifeCycleSavings = LifeCycleSavings, trees = trees, rock = rock, quakes = quakes
)
append_mean <- function(scores, name) {
  scores <- rbind(scores, mean = colMeans(scores))
  list(stats::setNames(data.frame(rownames(scores), scores), c(name, colnames(scores))))
}
print_table(
  "Planted cells: F1 over 20 runs",
  append_mean(
    sapply(cell_finders, function(finder) sapply(tables, compute_planted_f1, finder)), "table"
  )
)

row_scorers <- list(
  rankfold = function(x) rpmtf_diagnostics(rpmtf(x))$score,
  `isolation forest` = function(x) {
    forest <- solitude::isolationForest$new(sample_size = min(256, nrow(x)), nproc = 2)
    suppress_output(forest$fit(x))
    suppress_output(forest$predict(x))$anomaly_score
  }
)
as_table <- function(x) stats::setNames(as.data.frame(x), paste0("v", seq_len(ncol(x))))

anomalies <- read_real_data("anomalies")
if (!is.null(anomalies)) {
  compute_auc <- function(task, scorer) {
    scores <- scorer(as_table(task$x))
    test <- stats::wilcox.test(scores[task$outlier], scores[!task$outlier], exact = FALSE)
    unname(test$statistic) / sum(task$outlier) / sum(!task$outlier)
  }
  print_table(
    "Labelled odd rows: area under the ROC curve",
    append_mean(
      sapply(row_scorers, function(scorer) sapply(anomalies, compute_auc, scorer)), "table"
    )
  )
}

taxi <- read_real_data("taxi")
if (!is.null(taxi)) {
  events <- c(
    marathon = "2014-11-02", Thanksgiving = "2014-11-27", Christmas = "2014-12-25",
    `New Year` = "2015-01-01", blizzard = "2015-01-27"
  )
  rank_events <- function(scorer, name) {
    ranks <- rank(-scorer(as_table(taxi)))[match(events, rownames(taxi))]
    c(list(method = name), stats::setNames(as.list(ranks), names(events)))
  }
  print_table(
    "Taxi events: ranks among 215 days", Map(rank_events, row_scorers, names(row_scorers))
  )
}

highway <- read_real_data("highway")
if (!is.null(highway)) {
  video <- highway$video
  is_from_frame <- function(frame) slice.index(video, 3) >= frame
  left <- slice.index(video, 2) <= 80
  top <- slice.index(video, 1) <= 60
  lights <- list(
    `as filmed` = video,
    `left half +40 from frame 101` = video + 40 * (left & is_from_frame(101)),
    `top half x0.6 from frame 151` = round(video * (1 - 0.4 * (top & is_from_frame(151)))),
    `right half +90 from frame 121` = video + 90 * (!left & is_from_frame(121))
  )
  scored <- !is.na(highway$moving)
  evaluate_flags <- function(x, name) {
    fit <- rpmtf(x)
    flags <- rpmtf_outliers(fit)[scored]
    list(light = name, rank = fit$rank, F1 = simulate$compute_f1(flags, highway$moving[scored]))
  }
  print_table(
    "Highway: the flags against the labelled cars", Map(evaluate_flags, lights, names(lights))
  )
}

process <- read_real_data("tep")
if (!is.null(process)) {
  fit <- rpmtf(as.data.frame(process$train))
  compute_p_values <- function(x) rpmtf_diagnostics(fit, as.data.frame(x))$p.value
  normal <- compute_p_values(process$test[["0"]])
  # Faults 3, 9 and 15 leave no trace in the measurements.
  runs <- process$test[as.character(setdiff(1:21, c(3, 9, 15)))]
  faulty <- unlist(lapply(runs, function(x) compute_p_values(x[-(1:160), ])))
  print_table("Tennessee Eastman: alarm rates", lapply(c(0.01, 0.001), function(level) {
    list(level = level, normal = mean(normal < level), faulty = mean(faulty < level))
  }))
}
