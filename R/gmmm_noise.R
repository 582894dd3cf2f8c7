#' Noise estimates by feature and by sample
#'
#' The noise that [gmmm()] estimated. A cell's variance or overdispersion is its
#' feature's times the relative ones of its other levels.
#'
#' @param fit A fit from [gmmm()] with `lambda = NULL`.
#' @return A data frame with a row for each `block`, `mode` and level (its `index`
#'   and `label`) that has an estimate. Its `value` is of the kind in `measure`:
#'   * `"sd"`: the standard deviation of a Gaussian feature, in its units; of a lognormal
#'     one's logarithm; or of an ordinal one's latent value, whose total is 1.
#'   * `"overdispersion"`: \eqn{\phi} in the variance \eqn{\mu + \phi \mu^2} of a count.
#'   * `"dispersion"`: a binomial feature's variance over the binomial's.
#'   * `"relative"`: the factor by which a sample, or a level of another mode, multiplies
#'     the variance, overdispersion or dispersion of its cells.
#' @examples
#' noise <- gmmm_noise(gmmm(USArrests))
#' noise[noise$measure == "sd", ]
#' @export
gmmm_noise <- function(fit) {
  check_required(fit)
  fit <- check_fit(fit, "fit", "gmmm")
  tables <- Map(
    function(block, name) {
      lapply(seq_along(block$modes), function(position) {
        noise <- get_level_noise(block, position)
        rows <- block$rows[[position]][noise$level]
        labels <- rownames(fit$factors[[block$modes[position]]])
        data.frame(
          block = rep(name, length(rows)),
          mode = rep(block$modes[position], length(rows)),
          index = rows,
          label = if (is.null(labels)) rep(NA_character_, length(rows)) else labels[rows],
          measure = noise$measure,
          value = noise$value
        )
      })
    },
    fit$blocks,
    names(fit$blocks)
  )
  do.call(rbind, unlist(unname(tables), recursive = FALSE))
}

# Returns the `level`, `measure` and `value` of each noise estimate in dimension `position`.
get_level_noise <- function(block, position) {
  scales <- if (length(block$dispersion) > 0) block$dispersion[[position]]$scales else numeric()
  dispersions <- get_dispersion_kinds(block$family, block$size)
  if (position == block$features) {
    recycle <- function(values) rep_len(values, length(scales))
    measure <- c(size = "overdispersion", precision = "dispersion")[recycle(dispersions)]
    measure[recycle(get_family_field(block$family, "loss")) %in% c("gaussian", "ordinal")] <- "sd"
    value <- ifelse(measure == "sd", recycle(block$scale) / sqrt(scales), 1 / scales)
  } else {
    is_comparable <- length(unique(dispersions)) == 1 && dispersions[1] != "known"
    measure <- rep(if (is_comparable) "relative" else NA, length(scales))
    value <- 1 / scales
  }
  level <- which(!is.na(measure) & !is.na(value))
  list(level = level, measure = as.character(measure[level]), value = as.double(value[level]))
}

# Formats the 5% and 95% quantiles of the features' noise, for the most frequent `measure`.
format_noise_range <- function(block) {
  noise <- get_level_noise(block, block$features)
  if (length(noise$level) == 0) {
    return("")
  }
  measure <- names(which.max(table(noise$measure)))
  quantiles <- stats::quantile(noise$value[noise$measure == measure], c(0.05, 0.95), type = 1)
  quantiles <- unique(vapply(signif(quantiles, 2), format, ""))
  paste(if (measure == "sd") "noise sd" else measure, paste(quantiles, collapse = " to "))
}
