# The choice of each numeric column's family, for GMMM and RPMTF. It maximizes the columns'
# likelihoods given the components (`src/models/gmmm/families.h`), times a Potts prior that they
# are alike.

family_choice_options <- list(
  # The sample on which a batch of columns is scored. Its size bounds the time, and also the
  # evidence that a slight misspecification can collect.
  max_row_count = 200,
  max_column_count = 32,
  max_round_count = 3,
  # The prior, as minus log odds. Each pair of columns with different families has a cost. Integer
  # columns are paired only with each other, and so are the rest.
  pair_cost = 0.5,
  # The cost of a table's first lognormal column. In a small table, a few outliers would otherwise
  # pass for a skewed tail.
  lognormal_table_cost = 10,
  # The cost of a link under which the components are not additive. Mixtures such as spectra and
  # images are additive, but their logarithms predict slightly better.
  link_cost_per_column = 1.5,
  link_costs_per_cell = c(log = 0.1, probit = 0.07),
  # The columns of a wide table share the first cost, in inverse proportion to its width within this
  # range. Positive integers share the second too, since many of them are counts more likely.
  sharing_widths = c(16, 64)
)

# In the order of the core's `Family`. It scores the Bernoulli as an ordinal family of two levels.
scored_families <- c("gaussian", "lognormal", "negative_binomial", "ordinal")
candidate_families <- c(scored_families, "bernoulli")

# Returns one of the `candidates`, which include "gaussian", for each level of the last mode of `x`.
# A level with a `detection_limit` is continuous, and is scored on the values above that.
# `lognormal_costs` are further costs per cell of each level's lognormal family.
choose_families <- function(x, candidates, control, detection_limit = NULL, lognormal_costs = 0) {
  x <- mask_censored_cells(x, detection_limit)
  level_stats <- summarize_levels(x, control)
  is_valid <- find_valid_families(level_stats, candidates, detection_limit %||% NA)
  is_binary <- is_valid[, "bernoulli"]
  is_valid[, "ordinal"] <- is_valid[, "ordinal"] | is_binary
  is_valid <- is_valid[, scored_families, drop = FALSE]
  costs <- compute_link_costs(level_stats, is_valid, lognormal_costs, prod(dim(x)) / nrow(is_valid))
  costs[!is_valid] <- Inf
  is_varying <- level_stats$sd > 0
  # Without a family for integers, the units of a column must not decide its group.
  is_integer <- level_stats$whole & any(is_valid[, c("negative_binomial", "ordinal")])
  family <- choose_families_in_batches(x, which(is_varying), costs, is_integer, control)
  modal_family <- which.max(tabulate(family[is_varying]))
  family[!is_varying & is_valid[, modal_family]] <- modal_family
  family <- scored_families[family]
  is_item_block <- all(family == "ordinal") && !all(is_binary)
  replace(family, family == "ordinal" & is_binary & !is_item_block, "bernoulli")
}

mask_censored_cells <- function(x, detection_limit) {
  if (is.null(detection_limit)) {
    return(x)
  }
  x <- if (has_absent_zeros(x)) as_dense(x) else x
  values <- get_stored_values(x)
  is_censored <- values <= broadcast_to_cells(detection_limit, x, length(dim(x)))
  set_stored_values(x, replace(values, which(is_censored), NA))
}

# A logical matrix of levels by `candidate_families`.
find_valid_families <- function(level_stats, candidates, detection_limit) {
  is_integer <- level_stats$whole & is.na(detection_limit)
  is_count <- is_integer & level_stats$smallest >= 0
  is_valid <- cbind(
    gaussian = TRUE,
    lognormal = (level_stats$smallest > 0 | level_stats$observed == 0) &
      (is.na(detection_limit) | detection_limit > 0),
    negative_binomial = is_count & level_stats$largest <= poisson_family$max_value(),
    ordinal = is_integer,
    bernoulli = is_count & level_stats$largest <= 1
  )
  is_valid[, !colnames(is_valid) %in% candidates] <- FALSE
  is_valid
}

# A matrix of levels by `scored_families`, for a sample of the rows.
compute_link_costs <- function(level_stats, is_valid, lognormal_costs, row_count) {
  options <- family_choice_options
  cell_counts <- level_stats$observed * min(options$max_row_count / row_count, 1)
  compute_share <- function(width) {
    options$sharing_widths[1] /
      min(max(width, options$sharing_widths[1]), options$sharing_widths[2])
  }
  column_cost <- options$link_cost_per_column * compute_share(nrow(is_valid))
  log_costs <- options$link_costs_per_cell[["log"]] * cell_counts
  count_share <- compute_share(sum(is_valid[, "negative_binomial"]))
  # Measurements seldom reach 0, whereas counts and scores do.
  lacks_zero <- level_stats$smallest != 0
  cbind(
    gaussian = 0,
    lognormal = column_cost + log_costs + lognormal_costs * cell_counts,
    negative_binomial = column_cost + log_costs * count_share * lacks_zero,
    ordinal = column_cost + options$link_costs_per_cell[["probit"]] * cell_counts * lacks_zero
  )
}

# Returns each level's index into `scored_families`. `costs` are infinite for an invalid family.
choose_families_in_batches <- function(x, pending, costs, is_integer, control) {
  family <- rep(1L, nrow(costs))
  while (any(costs[pending, -1] < Inf)) {
    groups <- split(pending, is_integer[pending])
    batches <- lapply(groups, take_spread_sample, family_choice_options$max_column_count)
    columns <- unlist(batches, use.names = FALSE)
    prior <- list(
      costs = costs[columns, , drop = FALSE],
      groups = split(seq_along(columns), is_integer[columns]),
      weights = lengths(groups) / lengths(batches)
    )
    family[columns] <- choose_batch_families(take_cell_sample(x, columns), prior, control)
    # A unanimous batch decides for the rest of its group, as far as its family is valid there.
    for (index in seq_along(groups)) {
      chosen <- unique(family[batches[[index]]])
      alike <- if (length(chosen) == 1) groups[[index]][costs[groups[[index]], chosen] < Inf]
      family[alike] <- chosen[1]
      columns <- c(columns, alike)
    }
    pending <- setdiff(pending, columns)
  }
  family
}

take_spread_sample <- function(values, max_count) {
  values[unique(sample_indices(length(values), max_count))]
}

# A matrix with some rows of the levels `columns` of the last mode of `x`, against the other modes.
take_cell_sample <- function(x, columns) {
  last_mode <- length(dim(x))
  row_count <- prod(dim(x)[-last_mode])
  rows <- unique(sample_indices(row_count, family_choice_options$max_row_count))
  if (!is_sparse(x)) {
    return(matrix(as.double(x[c(outer(rows, (columns - 1) * row_count, `+`))]), length(rows)))
  }
  level_cells <- list_level_cells(x, columns)
  cells <- unlist(level_cells)
  strides <- get_strides(dim(x))[-last_mode]
  cell_rows <- drop((x$positions[cells, -last_mode, drop = FALSE] - 1) %*% strides) + 1
  if (x$absent == "missing") {
    rows <- take_spread_sample(sort(unique(cell_rows)), family_choice_options$max_row_count)
  }
  indices <- cbind(match(cell_rows, rows), rep(seq_along(columns), lengths(level_cells)))
  is_sampled <- !is.na(indices[, 1])
  sampled <- matrix(if (x$absent == "zero") 0 else NA_real_, length(rows), length(columns))
  replace(sampled, indices[is_sampled, , drop = FALSE], x$values[cells[is_sampled]])
}

# The components depend on the families, so the two are updated in turn. That has local optima, and
# so starts from both the linear and the logarithmic links.
choose_batch_families <- function(x, prior, control) {
  costs <- prior$costs
  is_positive <- costs[, "lognormal"] < Inf
  if (!has_log_skew(x[, is_positive, drop = FALSE], costs[is_positive, "lognormal"])) {
    costs[is_positive, c("lognormal", "negative_binomial")] <- Inf
  }
  is_valid <- costs < Inf
  best <- list(score = -Inf, family = rep(1L, ncol(x)))
  starts <- list(
    best$family,
    max.col(is_valid[, scored_families != "ordinal", drop = FALSE], "last")
  )
  visited <- list()
  for (family in if (any(is_valid[, -1])) starts) {
    for (round in seq_len(family_choice_options$max_round_count)) {
      if (list(family) %in% visited) {
        break
      }
      visited <- c(visited, list(family))
      likelihoods <- core_compute_family_likelihoods(x, family, is_valid, control) - costs
      score <- -family_choice_options$lognormal_table_cost *
        "lognormal" %in% scored_families[family]
      updated <- family
      for (index in seq_along(prior$groups)) {
        group <- prior$groups[[index]]
        group_likelihoods <- likelihoods[group, , drop = FALSE]
        score <- score + score_families(family[group], group_likelihoods, prior$weights[index])
        updated[group] <- optimize_families(group_likelihoods, prior$weights[index])
      }
      if (score > best$score) {
        best <- list(score = score, family = family)
      }
      family <- updated
    }
  }
  best$family
}

# Whether the logarithm raises the marginal normal likelihood of all columns, or of one by its cost.
# This screen saves most of the time on data that is plainly Gaussian.
has_log_skew <- function(x, costs) {
  logs <- centre_columns(log(x))
  variance_ratios <- colSums(centre_columns(exp(logs))^2, na.rm = TRUE) /
    colSums(logs^2, na.rm = TRUE)
  gains <- colSums(!is.na(x)) * log(variance_ratios) / 2
  sum(gains, na.rm = TRUE) > 0 || any(gains > costs, na.rm = TRUE)
}

# The log posterior of one group's families. Each column of the batch represents `weight` columns.
score_families <- function(family, likelihoods, weight) {
  unlike_pair_count <- (length(family)^2 - sum(tabulate(family)^2)) / 2
  sum(likelihoods[cbind(seq_along(family), family)]) -
    family_choice_options$pair_cost * weight * unlike_pair_count
}

# Iterated conditional modes, from each family for all columns and from each column's own best.
optimize_families <- function(likelihoods, weight) {
  candidates <- unname(which(colSums(likelihoods > -Inf) > 0))
  own_best <- max.col(likelihoods, "first")
  starts <- lapply(candidates, function(family) {
    replace(own_best, likelihoods[, family] > -Inf, family)
  })
  results <- lapply(unique(c(starts, list(own_best))), function(family) {
    # A parallel update of all columns can oscillate, so columns move to one family at a time.
    for (target in rep(candidates, 2)) {
      counts <- tabulate(family, ncol(likelihoods))
      advantages <- likelihoods[, target] - likelihoods[cbind(seq_along(family), family)] +
        family_choice_options$pair_cost * weight * (counts[target] - counts[family] + 1)
      family[advantages > 0] <- target
    }
    family
  })
  results[[which.max(vapply(results, score_families, 1, likelihoods, weight))]]
}
