# The stick-breaking representation of a categorical column: a sequence of conditional Bernoulli
# variables, whose joint likelihood equals the categorical one.

# Returns the indicator columns of each categorical variable, by increasing frequency.
order_categories <- function(x, source_column, is_categorical) {
  levels <- which(rep_len(is_categorical, length(source_column)))
  levels <- levels[order(colSums(x[, levels, drop = FALSE], na.rm = TRUE))]
  unname(split(levels, source_column[levels]))
}

# Sets an indicator to NA in rows that belong to an earlier category. The last indicator is
# determined by the others, so it is NA in every row.
mask_later_categories <- function(x, variables) {
  for (levels in variables) {
    is_unassigned <- TRUE
    for (level in levels) {
      x[!is_unassigned | level == levels[length(levels)], level] <- NA
      is_unassigned <- is_unassigned & !x[, level] %in% 1
    }
  }
  x
}

# Converts conditional `probabilities`, one column per category in the order `levels`, to marginal
# ones.
compute_category_probabilities <- function(probabilities, levels) {
  remainder <- 1 + 0 * probabilities[, levels[length(levels)]]
  for (level in levels) {
    is_last <- level == levels[length(levels)]
    probabilities[, level] <- if (is_last) remainder else remainder * probabilities[, level]
    remainder <- remainder - probabilities[, level]
  }
  probabilities
}
