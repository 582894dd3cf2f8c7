# Latent classes as the prior of the scores of binary data. A few binary features say little about
# a sample's scores, so the prior decides its probabilities. Under a normal one, two positive tests
# out of three can never make a fourth much more likely than 2/3.

latent_class_options <- list(
  # The rows that estimate the classes, and the size of the batches in which all rows are scored.
  max_row_count = 2000,
  # Bounds the memory of a batch. With more features, the prior has little effect on the scores.
  max_feature_count = 500,
  # The posterior draws that represent the continuous prior.
  draw_count = 256,
  max_iter = 50,
  # EM stops at this gain in log likelihood per row.
  tolerance = 1e-4
)

# Whether the links of all of a sample's cells depend on its scores alone, and are all Bernoulli.
supports_latent_classes <- function(fit, settings) {
  mode <- fit$blocks[[1]]$modes[1]
  is_binary_table <- function(block) {
    identical(block$modes[-block$features], mode) && block$features == 2 &&
      all(block$family %in% c("bernoulli", "categorical")) &&
      !block$sample_effects && is.null(block$known)
  }
  feature_count <- sum(vapply(fit$blocks, function(block) length(block$rows[[2]]), 1L))
  all(
    fit$rank > 0, is.null(fit$lambda), is.null(fit$covariates), settings$penalty[[mode]] == "ridge",
    feature_count <= latent_class_options$max_feature_count, vapply(fit$blocks, is_binary_table, NA)
  )
}

# Gives `fit` the `rank + 1` classes that its components span, if their BIC is better than that of
# continuous scores. The loadings stay. `blocks` hold the data.
select_latent_classes <- function(fit, blocks, settings) {
  if (!supports_latent_classes(fit, settings)) {
    return(fit)
  }
  options <- latent_class_options
  mode <- fit$blocks[[1]]$modes[1]
  rows <- setdiff(seq_len(nrow(fit$factors[[mode]])), fit$unobserved[[mode]])
  rows <- take_spread_sample(rows, options$max_row_count)
  rows <- rows[order(fit$factors[[mode]][rows, 1])]
  table <- build_binary_table(fit, blocks, rows)
  scores <- fit$factors[[mode]][rows, , drop = FALSE]
  draws <- scores + fit$standard_errors[[mode]][rows, , drop = FALSE] *
    stats::qnorm((core_draw_uniform(nrow(scores), fit$rank, 1) + 1) / 2)
  representatives <- subsample_indices(length(rows), options$draw_count)
  parameter_cost <- ((fit$rank + 1)^2 - 1) / 2 * log(length(rows))
  compute_threshold <- function(scale) {
    compute_continuous_likelihood(table, scale * draws, representatives) + parameter_cost
  }
  classes <- fit_latent_classes(
    table,
    scores[representatives, , drop = FALSE],
    compute_threshold(1)
  )
  # The classes correct the variational fit's scale, so the continuous scores may do so too.
  if (
    is.null(classes) || compute_class_posterior(table, classes)$likelihood <=
      stats::optimize(compute_threshold, c(0.5, 2), maximum = TRUE, tol = 0.05)$objective
  ) {
    return(fit)
  }
  fit$classes <- classes
  score_by_latent_classes(fit, blocks, mode)
}

# The `outcomes` of the samples `rows` in all `blocks`, whether they are `observed`, and their
# features' `loadings` and `intercepts`.
build_binary_table <- function(fit, blocks, rows) {
  parts <- Map(blocks, names(blocks), f = function(block, name) {
    levels <- match(rows, block$rows[[1]])
    x <- matrix(NA_real_, length(rows), length(block$rows[[2]]))
    if (!all(is.na(levels))) {
      x[!is.na(levels), ] <- as_dense(take_levels(block$x, 1, levels[!is.na(levels)]))
    }
    model <- build_block_model(fit, name)
    get_rows <- function(factor) replace_na_with_zero(factor[block$rows[[2]], , drop = FALSE])
    list(
      x = mask_later_categories(x, block$variables),
      loadings = scale_columns(get_rows(fit$factors[[block$modes[2]]]), fit$weights[name, ]),
      intercepts = get_rows(model$factors[[2]]) %*% (model$weights * model$ones[[1]])
    )
  })
  bind_parts <- function(field, bind) do.call(bind, lapply(parts, `[[`, field))
  x <- bind_parts("x", cbind)
  list(
    outcomes = replace_na_with_zero(x),
    observed = 1 - is.na(x),
    loadings = bind_parts("loadings", rbind),
    intercepts = drop(bind_parts("intercepts", rbind))
  )
}

# A matrix of features by the rows of `scores`.
compute_binary_links <- function(table, scores) {
  tcrossprod(table$loadings, scores) + table$intercepts
}

# The log likelihood of each sample at each row of `scores`.
compute_binary_likelihoods <- function(table, scores) {
  links <- compute_binary_links(table, scores)
  table$outcomes %*% links + table$observed %*% stats::plogis(-links, log.p = TRUE)
}

compute_log_row_sums <- function(logs) {
  maxima <- logs[cbind(seq_len(nrow(logs)), max.col(logs, "first"))]
  maxima + log(rowSums(exp(logs - maxima)))
}

# The log likelihood under a prior that is uniform on the samples' posterior `draws`. A sample's own
# draw is exact, since a narrow posterior contains no other. The `representatives` replace the rest.
compute_continuous_likelihood <- function(table, draws, representatives) {
  links <- t(compute_binary_links(table, draws))
  own <- rowSums(table$outcomes * links + table$observed * stats::plogis(-links, log.p = TRUE))
  others <- compute_binary_likelihoods(table, draws[representatives, , drop = FALSE])
  others[cbind(representatives, seq_along(representatives))] <- -Inf
  sum(compute_log_row_sums(cbind(own - log(nrow(draws)), others - log(ncol(others)))))
}

compute_class_posterior <- function(table, classes) {
  logs <- compute_binary_likelihoods(table, classes$scores) +
    rep(log(classes$proportions), each = nrow(table$outcomes))
  totals <- compute_log_row_sums(logs)
  list(probabilities = exp(logs - totals), likelihood = sum(totals))
}

# EM from Ward's clusters of `scores`. Returns NULL unless the log likelihood ends above
# `min_likelihood`.
fit_latent_classes <- function(table, scores, min_likelihood) {
  options <- latent_class_options
  class_count <- min(ncol(scores) + 1, nrow(scores))
  clusters <- stats::cutree(stats::hclust(stats::dist(scores), "ward.D2"), class_count)
  sizes <- tabulate(clusters)
  classes <- list(
    scores = unname(rowsum(scores, clusters)) / sizes,
    proportions = sizes / sum(sizes)
  )
  likelihood <- -Inf
  for (remaining_count in rev(seq_len(options$max_iter)) - 1) {
    posterior <- compute_class_posterior(table, classes)
    gain <- abs(posterior$likelihood - likelihood)
    likelihood <- posterior$likelihood
    is_converged <- gain < options$tolerance * nrow(table$outcomes) || remaining_count == 0
    if (is_converged || likelihood + gain * remaining_count < min_likelihood) {
      break
    }
    classes <- update_latent_classes(table, classes, posterior$probabilities)
  }
  if (likelihood > min_likelihood) classes
}

# One Newton step for each class's scores, which have the standard normal prior. It changes the
# links by at most 1, since it overshoots where the probabilities are extreme.
update_latent_classes <- function(table, classes, probabilities) {
  successes <- crossprod(table$outcomes, probabilities)
  trials <- crossprod(table$observed, probabilities)
  means <- stats::plogis(compute_binary_links(table, classes$scores))
  gradients <- crossprod(successes - trials * means, table$loadings) - classes$scores
  curvatures <- trials * means * (1 - means)
  for (class in seq_len(ncol(probabilities))) {
    hessian <- crossprod(table$loadings * sqrt(curvatures[, class])) + diag(ncol(gradients))
    step <- solve(hessian, gradients[class, ])
    link_change <- compute_root_mean_square(table$loadings %*% step)
    classes$scores[class, ] <- classes$scores[class, ] + step / max(link_change, 1)
  }
  classes$proportions <- proportions(colSums(probabilities) + 1)
  classes
}

# Replaces the scores of `mode`, and their standard errors, by the moments under `fit$classes`.
score_by_latent_classes <- function(fit, blocks, mode) {
  classes <- fit[["classes"]]
  if (is.null(classes) || mode != fit$blocks[[1]]$modes[1]) {
    return(fit)
  }
  rows <- setdiff(seq_len(nrow(fit$factors[[mode]])), fit$unobserved[[mode]])
  for (batch in split(rows, seq_along(rows) %/% latent_class_options$max_row_count)) {
    table <- build_binary_table(fit, blocks, batch)
    probabilities <- compute_class_posterior(table, classes)$probabilities
    means <- probabilities %*% classes$scores
    variances <- probabilities %*% classes$scores^2 - means^2
    fit$factors[[mode]][batch, ] <- means
    fit$standard_errors[[mode]][batch, ] <- sqrt(pmax(variances, 0))
  }
  fit
}

format_latent_classes <- function(fit) {
  if (!is.null(fit[["classes"]])) {
    percentages <- vapply(sort(fit$classes$proportions, TRUE), format_percent, "")
    paste0(
      "The scores' prior is ", length(percentages), " latent classes, of ",
      format_list(percentages), "."
    )
  }
}
