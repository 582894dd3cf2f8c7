# Whether CP's defaults hold up: small components, missing cells, intervals, and a whole analysis.
source("bench/common.R")

hard_cases <- list(
  `sizes 100, 10, 1` = function(...) list(simulate$simulate_weighted_cp(c(100, 10, 1), ...), 3),
  `eight halving sizes` = function(...) list(simulate$simulate_weighted_cp(2^(7:0), ...), 8),
  `a mean of 100` = function(...) list(simulate$simulate_weighted_cp(c(1, 1, 1), ...) + 100, 4)
)
print_table(
  "Runs of 20 that lose a component, on 30 x 25 x 20",
  Map(
    function(draw, name) {
      count_failures <- function(change = identity, factors = stats::rnorm, ...) {
        sum(vapply(1:20, FUN.VALUE = NA, function(run) {
          case <- draw(draw = factors)
          fit <- cp_als(change(case[[1]]), case[[2]], ...)
          stats::sd(stats::residuals(fit), na.rm = TRUE) > 0.11
        }))
      }
      list(
        components = name,
        plain = count_failures(),
        `30% NA` = count_failures(function(x) simulate$mask_cells(x, 0.3)),
        `sparse, 70% missing` = count_failures(function(x) {
          simulate$as_sparse(simulate$mask_cells(x, 0.7), "missing")
        }),
        `non-negative` = count_failures(factors = stats::rexp, nonneg = TRUE),
        absolute = count_failures(loss = "absolute")
      )
    },
    hard_cases,
    names(hard_cases)
  )
)

incomplete <- list(
  infants = list(read_real_data("infants")$prepared, 3),
  il2 = list(read_real_data("il2"), 3),
  kinetic = list(read_real_data("kinetic"), 4)
)
print_table(
  "A tenth of the observed cells held out",
  Map(
    function(case, name) {
      x <- case[[1]]
      if (is.null(x)) {
        return(NULL)
      }
      hidden <- !is.na(x) & stats::runif(length(x)) < 0.1
      fits <- lapply(list(NULL, 0), function(ridge) {
        zeroed <- stats::fitted(cp_als(replace(x, hidden, NA), case[[2]], ridge = ridge))
        replace(zeroed, is.na(zeroed), 0)
      })
      errors <- vapply(
        fits, function(fit) simulate$compute_relative_error(fit[hidden], x[hidden]), 1
      )
      peaks <- vapply(fits, function(fit) max(abs(fit)) / max(abs(x), na.rm = TRUE), 1)
      list(
        data = name,
        rank = case[[2]],
        error = errors[1],
        `with ridge = 0` = errors[2],
        `largest fitted value / datum` = peaks[1],
        `the same, ridge = 0` = peaks[2]
      )
    },
    incomplete,
    names(incomplete)
  )
)

measure_coverage <- function(name, size, draw, change = identity, ...) {
  runs <- vapply(1:20, FUN.VALUE = c(1, 1, 1), function(run) {
    truth <- simulate$draw_factors(size, 3, draw)
    x <- tensor_kruskal(truth)
    x <- change(x + simulate$draw_noise(size, 0.3 * stats::sd(x)))
    fit <- NULL
    fit_seconds <- time_once(function() fit <<- cp_als(x, 3, ...))
    intervals <- NULL
    cost <- time_once(function() intervals <<- stats::confint(cp_bootstrap(fit)))
    spectra <- lapply(truth[-1], function(factor) t(t(factor) / sqrt(colSums(factor^2))))
    target <- unlist(rankfold:::align_factors(
      spectra,
      fit$factors[-1],
      cp_match(fit$factors[-1], spectra)$order
    ))
    c(mean(intervals$conf.low <= target & target <= intervals$conf.high), fit_seconds, cost)
  })
  list(
    data = name,
    tensor = format_size(size),
    coverage = mean(runs[1, ]),
    seconds = mean(runs[3, ]),
    `default fits` = sum(runs[3, ]) / sum(runs[2, ])
  )
}
print_table(
  "cp_bootstrap(): 95% intervals from 200 resamples, in 20 simulations",
  list(
    measure_coverage("normal factors", c(40, 30, 20), stats::rnorm),
    measure_coverage("few samples", c(12, 30, 20), stats::rnorm),
    measure_coverage("non-negative", c(40, 30, 20), stats::rexp, nonneg = TRUE),
    measure_coverage(
      "30% NA", c(40, 30, 20), stats::rnorm, function(x) simulate$mask_cells(x, 0.3)
    ),
    measure_coverage("large", c(150, 120, 80), stats::rnorm)
  )
)

dom <- read_real_data("dom")
if (!is.null(dom)) {
  scatter_free <- eem_scatter(dom$raw)
  run_rank_selection <- function(x, name) {
    choice <- NULL
    time <- time_once(function() choice <<- cp_select(x, nonneg = TRUE))
    match <- cp_match(cp_als(x, 6, nonneg = TRUE), dom[c("emission", "excitation")])
    list(
      samples = name,
      `rank chosen` = choice$rank,
      seconds = time,
      `split-half` = choice$table$split_half[choice$rank],
      `rank 6: match` = match$score,
      `its worst component` = min(match$scores)
    )
  }
  print_table(
    "dom, from the raw data, beside the reference spectra",
    list(
      run_rank_selection(scatter_free, "as measured"),
      run_rank_selection(tensor_scale(scatter_free, scale = 1), "scaled")
    )
  )
}
