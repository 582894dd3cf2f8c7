# GMMM's default call on real data, beside softImpute. softImpute gets scaled features, and the best
# of eight penalties, picked on the hidden cells, which favours it.
source("bench/common.R")

# The blocks on the same rows, without their constant columns.
align_blocks <- function(...) {
  blocks <- lapply(list(...), function(x) unclass(as.matrix(x)))
  labels <- Reduce(union, lapply(blocks, rownames))
  lapply(blocks, function(x) {
    if (length(labels) > 0) {
      x <- matrix(x[match(labels, rownames(x)), ], length(labels), dimnames = list(labels, NULL))
    }
    x[, apply(x, 2, stats::sd, na.rm = TRUE) > 0, drop = FALSE]
  })
}

load_cohort <- function(name, arrange) if (!is.null(data <- read_real_data(name))) arrange(data)

oils <- load_package_data("oliveoil", "pls")
petrol <- load_package_data("gasoline", "pls")
cohorts <- Filter(Negate(is.null), list(
  acc = load_cohort("acc", function(data) {
    align_blocks(
      rna = log2(data$rna + 1), cnv = data$cnv, rppa = data$rppa, mirna = log2(data$mirna + 1)
    )
  }),
  breast = load_cohort("breast", function(data) {
    do.call(align_blocks, lapply(data[c("mrna", "mirna", "protein")], utils::head, 150))
  }),
  nutrimouse = load_cohort("nutrimouse", function(data) align_blocks(data$gene, data$lipid)),
  liver = load_cohort("liver", function(data) align_blocks(data$gene, data$clinic)),
  bfi = load_cohort("bfi", function(data) align_blocks(data$items)),
  oliveoil = align_blocks(unname(oils$chemical), unname(oils$sensory)),
  gasoline = align_blocks(nir = unname(petrol$NIR), octane = cbind(petrol$octane)),
  Boston = align_blocks(MASS::Boston),
  UScrime = align_blocks(MASS::UScrime),
  BRCA = lapply(load_package_data("BRCA_data", "r.jive", "Data"), function(x) unname(t(x)))
))

# The error in the hidden cells over that of the column means, with each column divided by its
# standard deviation; averaged over the blocks.
compute_held_out_error <- function(filled, shown, truth) {
  ratios <- vapply(seq_along(truth), function(block) {
    hidden <- is.na(shown[[block]] + 0 * truth[[block]]) & !is.na(truth[[block]] + filled[[block]])
    columns <- col(hidden)[hidden]
    units <- apply(truth[[block]], 2, stats::sd, na.rm = TRUE)[columns]
    sum_squared_errors <- function(guess) sum(((guess - truth[[block]][hidden]) / units)^2)
    means <- colMeans(shown[[block]], na.rm = TRUE)[columns]
    sqrt(sum_squared_errors(filled[[block]][hidden]) / sum_squared_errors(means))
  }, 1)
  mean(ratios, na.rm = TRUE)
}

evaluate_soft_impute <- function(shown, truth) {
  x <- scale(do.call(cbind, shown))
  units <- attr(x, "scaled:scale")
  x[, units == 0] <- 0
  block_indices <- rep(seq_along(shown), vapply(shown, ncol, 1L))
  seen <- rowSums(!is.na(x)) > 0
  fit <- NULL
  min(vapply(softImpute::lambda0(x[seen, ]) / 2^(1:8), function(lambda) {
    rank <- min(dim(x[seen, ])) - 1
    fit <<- suppress_output(
      softImpute::softImpute(x[seen, ], rank, lambda, "svd", 1e-4, warm.start = fit)
    )
    filled <- x
    filled[seen, ] <- softImpute::complete(x[seen, ], fit)
    filled <- t(t(filled) * units + attr(x, "scaled:center"))
    compute_held_out_error(lapply(seq_along(shown), function(block) {
      filled[, block_indices == block, drop = FALSE]
    }), shown, truth)
  }, 1))
}

# `hide` takes the blocks and returns them with NA. Errors are medians, since a narrow block may
# have one hidden cell that lies at its mean. The mean of the `first` masks is shown too.
compare_methods <- function(name, hide, masks, first) {
  truth <- cohorts[[name]]
  runs <- vapply(seq_len(masks), function(seed) {
    shown <- withr::with_seed(seed, hide(truth))
    fit <- gmmm(shown)
    c(
      compute_held_out_error(fitted(fit), shown, truth),
      evaluate_soft_impute(shown, truth),
      fit$rank
    )
  }, numeric(3))
  list(
    data = name,
    masks = masks,
    rankfold = stats::median(runs[1, ]),
    softImpute = stats::median(runs[2, ]),
    `first: rankfold` = mean(runs[1, seq_len(first)]),
    `first: softImpute` = mean(runs[2, seq_len(first)]),
    components = round(mean(runs[3, ]))
  )
}

print_table("A tenth of the cells hidden", lapply(names(cohorts), function(name) {
  masks <- switch(name, liver = 2, BRCA = 1, acc = , breast = , bfi = 4, 10)
  compare_methods(name, function(blocks) lapply(blocks, simulate$mask_cells, 0.1), masks, 1)
}))

assays <- list(acc = c("rna", "mirna"), breast = "protein", gasoline = "octane", BRCA = 3)
print_table("Whole assays hidden for a fifth of the samples", lapply(names(assays), function(name) {
  hide <- function(blocks) {
    rows <- stats::runif(nrow(blocks[[1]])) < 0.2
    for (assay in assays[[name]]) blocks[[assay]][rows, ] <- NA
    blocks
  }
  if (name %in% names(cohorts)) compare_methods(name, hide, if (name == "BRCA") 3 else 8, 3)
}))

count_shared_components <- function(fit, block) {
  sum(fit$weights[block, ] != 0 & colSums(fit$weights != 0) > 1)
}

# How many of a fit's first ten components another has, with a correlation over 0.9.
count_recurring_components <- function(fit, other) {
  scores <- lapply(list(fit, other), function(fit) stats::na.omit(fit$factors[[1]]))
  sum(apply(abs(stats::cor(scores[[1]][, 1:10], scores[[2]])), 1, max) > 0.9)
}

print_table("Structure", lapply(intersect(c("acc", "breast"), names(cohorts)), function(name) {
  blocks <- cohorts[[name]]
  fit <- gmmm(blocks)
  shuffled <- vapply(rep_len(seq_along(blocks), 12), function(block) {
    blocks[[block]][] <- blocks[[block]][sample(nrow(blocks[[block]])), ]
    count_shared_components(gmmm(blocks), block)
  }, 1)
  thinned <- replicate(6, gmmm(lapply(blocks, function(x) x[, -sample(ncol(x), 1)])), FALSE)
  c(
    list(data = name),
    as.list(count_component_types(fit)),
    `shuffles of 12 that share any` = sum(shuffled > 0),
    `first ten that recur` = mean(vapply(thinned, count_recurring_components, 1, fit = fit))
  )
}))

infants <- read_real_data("infants")
if (!is.null(infants)) {
  print_table("infants at rank 3", lapply(c(1, 5), function(starts) {
    fit <- gmmm(infants$counts, 3, starts = starts)
    list(
      starts = starts,
      explained = fit$explained,
      `largest mean` = max(fitted(fit)[[1]], na.rm = TRUE),
      `largest count` = max(infants$counts, na.rm = TRUE)
    )
  }))
}
