# The RPMTF paper's experiments: text removal, sensitivity to each lambda, and video.
source("bench/common.R")

text <- read_real_data("text")
if (!is.null(text)) {
  clean <- (text$clean - 128) / 128
  remove_text <- function(runs, ...) {
    arguments <- list(...)
    scores <- replicate(runs, {
      x <- replace(clean, text$mask, stats::runif(sum(text$mask), -0.5, 1.5))
      fit <- do.call(rpmtf, c(list(x), arguments))
      c(
        simulate$compute_relative_error(fitted(fit), clean),
        compute_best_f1(residuals(fit), text$mask)
      )
    })
    list(error = mean(scores[1, ]), `its sd` = stats::sd(scores[1, ]), F1 = mean(scores[2, ]))
  }
  paper <- list(rank = 10, lambda = 1, method = "em", init = "random", max_iter = 100)
  print_table(
    "Text removal, 20 runs",
    list(
      c(call = "no argument", remove_text(20)),
      c(call = "rank = 10", remove_text(20, rank = 10)),
      c(call = "published settings", do.call(remove_text, c(20, paper)))
    )
  )
  print_table(
    "The published settings with one lambda changed: error, 5 runs",
    lapply(c("lambda", "lambda_u", "lambda_s", "lambda_v"), function(name) {
      values <- c(`0.5` = 0.5, `2` = 2, `7` = 7)
      c(
        changed = name,
        lapply(values, function(value) {
          do.call(remove_text, c(5, replace(paper, name, value)))$error
        })
      )
    })
  )
}

highway <- read_real_data("highway")
if (!is.null(highway)) {
  background <- apply(highway$video, 1:2, stats::median)
  video <- vapply(
    1:200,
    function(time) {
      first <- abs(row(background) - 40) < 12 & abs(col(background) - 0.8 * time) < 8
      second <- (row(background) - 0.6 * time)^2 + (col(background) - 100)^2 < 150
      replace(replace(background, first, 250), second, 10) + simulate$draw_noise(dim(background), 2)
    },
    background
  )
  calls <- list(
    `no argument` = list(),
    `published settings` = list(
      rank = 5, lambda = 1, method = "em", init = "random", max_iter = 100
    )
  )
  print_table(
    "A known 120x160 background with two objects moved over it, 200 frames",
    Map(
      function(arguments, name) {
        fit <- NULL
        time <- time_once(function() fit <<- do.call(rpmtf, c(list(video), arguments)))
        list(
          call = name,
          seconds = time,
          `PSNR, dB` = 10 * log10(255^2 / mean((fitted(fit) - c(background))^2))
        )
      },
      calls,
      names(calls)
    )
  )
}
