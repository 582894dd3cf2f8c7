# The GMMM paper's experiments on pictures: fruit, one face, and face recognition.
source("bench/common.R")

fruit <- read_real_data("eth80")
if (!is.null(fruit)) {
  # A lambda of 1 suits intensities from 0 to 1, which the Poisson family does not accept.
  intensities <- lapply(fruit, function(x) {
    gmmm_block(x / 255, family = "gaussian", offsets = FALSE)
  })
  fits <- list(
    default = gmmm(fruit, 30),
    penalized = gmmm(intensities, 30, lambda = 1, max_iter = 100, tol = 1e-6)
  )
  print_table(
    "ETH-80, rank 30",
    lapply(names(fits), function(name) {
      save_plot(autoplot(fits[[name]], "images"), paste0("eth80-", name, ".png"))
      c(fit = name, as.list(count_component_types(fits[[name]])))
    })
  )
}

orl <- read_real_data("orl")
if (!is.null(orl)) {
  faces <- array(orl$faces[, which(orl$person == 1)[1:4]], c(32, 32, 4))
  blocks <- lapply(1:4, function(face) {
    gmmm_block(faces[, , face], c("row", "column"), "poisson", offsets = FALSE)
  })
  fit <- gmmm(blocks, 50, lambda = 0.84, init = "random", tol = 1e-7)
  print_table(
    "Four images of one face, rank 50",
    list(c(
      as.list(count_component_types(fit)),
      `GMMM: error` = simulate$compute_relative_error(unlist(fitted(fit)), faces),
      `non-negative CP: error` = cp_als(faces, 50, nonneg = TRUE, tol = 1e-7)$error
    ))
  )
  # A component's picture is the outer product of its two columns.
  fit$factors$pixel <- tensor_khatri_rao(fit$factors$column, fit$factors$row)
  fit$unobserved$pixel <- integer()
  fit$priors$pixel <- fit$covariances$pixel <- diag(fit$rank)
  fit$settings$penalty[["pixel"]] <- "ridge"
  fit$incidence <- cbind(fit$incidence, pixel = 0L)
  save_plot(autoplot(fit, "images", mode = "pixel"), "orl.png")
}

normalize_columns <- function(x) x / rep(sqrt(colSums(x^2)), each = nrow(x))

compute_knn_error <- function(features, person, train) {
  guesses <- class::knn(t(features[, train]), t(features[, -train]), person[train], k = 5)
  mean(guesses != person[-train])
}

# Locality preserving projections on the principal components, with a graph of 5 neighbours.
compute_lpp <- function(scores, train, count) {
  x <- scores[, train]
  near <- apply(as.matrix(stats::dist(t(x))), 1, rank, ties.method = "first") %in% 2:6
  graph <- matrix(near, ncol(x)) | t(matrix(near, ncol(x)))
  root <- solve(chol(x %*% (rowSums(graph) * t(x))))
  crossprod(
    root %*% eigen(crossprod(root, x %*% graph %*% t(x) %*% root), TRUE)$vectors[, seq_len(count)],
    scores
  )
}

# The paper's method: penalized likelihood from a random start, with a block for each person.
compute_individual_scores <- function(faces, groups, lambda) {
  blocks <- lapply(groups, function(images) gmmm_block(faces[, images], offsets = FALSE))
  fit <- gmmm(blocks, 240, lambda = lambda, init = "random", max_iter = 100, tol = 1e-5)
  normalize_columns(qr.coef(qr(fit$factors[[1]]), faces)[fit$components$type == "individual", ])
}

yale <- read_real_data("yale_b")
if (!is.null(yale)) {
  faces <- normalize_columns(yale$faces)
  print_table(
    "Yale B: 5-NN error, one split",
    lapply(c(10, 20, 30), function(each) {
      groups <- lapply(split(seq_along(yale$person), yale$person), sample, each)
      train <- unlist(groups)
      compute_error <- function(features) compute_knn_error(features, yale$person, train)
      centred <- faces - rowMeans(faces[, train])
      principal <- crossprod(svd(centred[, train], 200, 0)$u, centred)
      list(
        `images a person` = each,
        `GMMM, lambda 0.04` = compute_error(compute_individual_scores(faces, groups, 0.04)),
        `lambda 0.08` = compute_error(compute_individual_scores(faces, groups, 0.08)),
        PCA = compute_error(principal),
        LPP = compute_error(compute_lpp(principal, train, 100))
      )
    })
  )
}
