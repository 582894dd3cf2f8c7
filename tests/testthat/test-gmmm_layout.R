label_rows <- function(blocks, labels = paste0("s", seq_len(nrow(blocks[[1]])))) {
  lapply(blocks, `rownames<-`, labels)
}

test_that("blocks are joined by label, and a sample that one lacks is predicted", {
  blocks <- label_rows(run_with_seed(simulate_blocks(matrix(1, 2, 2), sd = 0.1)))
  fit <- run_with_seed(gmmm(list(a = blocks$a, b = blocks$b[120:11, ])))
  means <- fitted(fit)$b
  expect_identical(rownames(means), paste0("s", c(120:11, 1:10)))
  expect_lt(compute_relative_error(means[paste0("s", 1:10), ], blocks$b[1:10, ]), 0.15)
  expect_equal(residuals(fit)$b, blocks$b[120:11, ] - means[1:110, ])
  expect_equal(predict(fit, block = "b", at = data.frame("s3", 2)), unname(means["s3", 2]))
  expect_equal(predict(fit, block = "b", at = cbind(1, 2)), unname(means["s120", 2]))
})

test_that("an id is one label whatever type holds it", {
  create_sparse_block <- function(ids) {
    sparse_tensor(data.frame(id = rep(ids, 2), j = rep(1:2, each = 2), v = 1:4), "v", "missing")
  }
  blocks <- list(
    create_sparse_block(c(100000L, 7L)),
    create_sparse_block(c(1e5, 7)),
    create_sparse_block(c("100000", "7")),
    matrix(1:4, 2, dimnames = list(c(1e5, 7), NULL))
  )
  modes <- lapply(seq_along(blocks), function(index) c("id", letters[index]))
  expect_identical(rownames(gmmm(Map(gmmm_block, blocks, modes))$factors$id), c("7", "100000"))
})

test_that("ratings by id join side tables by position", {
  ratings <- sparse_tensor(
    data.frame(user = c(3, 1, 3), item = c("x", "y", "y"), r = 1:3),
    "r",
    "missing"
  )
  layout <- link_blocks(
    as_blocks(list(r = ratings, p = gmmm_block(diag(4), c("user", "trait")))),
    NULL
  )
  expect_identical(layout$blocks$r$rows[[1]], c(1L, 3L))
  expect_identical(layout$modes$user$size, 4L)
})

test_that("the paper's incidence matrix gives the modes and their lambdas", {
  incidence <- rbind(c(1, 1, 1, 0, 0, 0, 0), c(1, 0, 0, 1, 1, 0, 0), c(0, 1, 0, 0, 0, 1, 1))
  f <- run_with_seed(draw_factors(c(20, 15, 6, 5), 2))
  blocks <- lapply(list(1:2, c(1, 3), c(2, 4)), function(modes) {
    gmmm_block(tensor_kruskal(f[modes]), offsets = FALSE)
  })
  lambda <- c(1, 2, 3, 0.5, 0.2, 0.4, 0.6)
  fit <- run_with_seed(gmmm(blocks, 4, lambda = lambda, incidence = incidence))
  expect_identical(names(fit$factors), paste0("mode", c(1, 2, 4, 6)))
  penalty <- sum(lambda[c(1, 2, 4, 6)] * sapply(fit$factors, function(u) sum(u^2))) +
    sum(lambda[c(3, 5, 7)] * fit$weights^2)
  expect_equal(fit$trace[fit$iterations], (sum(unlist(residuals(fit))^2) + penalty) / 2)
  names(blocks) <- rownames(incidence) <- c("a", "b", "c")
  reordered <- run_with_seed(gmmm(blocks, 4, lambda = lambda, incidence = incidence[3:1, ]))
  expect_identical(reordered$trace, fit$trace)
  expect_identical(dim(run_with_seed(gmmm(simulate_blocks()))$incidence), c(3L, 10L))
})

test_that("blocks that cannot be joined say why", {
  blocks <- label_rows(run_with_seed(simulate_blocks(rows = 12, widths = 3:5)))
  expect_rankfold_error(gmmm(lapply(lapply(blocks, unname), t)), "data", "use `t()`")
  expect_rankfold_error(
    gmmm(c(blocks[1], label_rows(blocks[2], paste0("%d", 1:12)))), "label",
    "has \"s1\" and block \"b\" has \"%d1\". To join by position"
  )
  expect_rankfold_error(gmmm(list(blocks$a, blocks$b[c(2, 2:12), ])), "label", "\"s2\" is repeated")
  expect_rankfold_error(
    gmmm(list(blocks$a, blocks$b[12:1, ], unname(blocks$c))), "label", "disagree on the order"
  )
})

test_that("plain blocks share only their first mode, unless their names say otherwise", {
  get_modes <- function(...) {
    blocks <- lapply(list(...), function(names) {
      array(1, c(2, 2), stats::setNames(list(1:2, 1:2), names))
    })
    unname(lapply(link_blocks(as_blocks(blocks), NULL)$blocks, `[[`, "modes"))
  }
  expect_identical(
    get_modes(c("id", "x"), c("id", "x")),
    list(c("id", "block1_mode2"), c("id", "block2_mode2"))
  )
  expect_identical(
    get_modes(c("user", "film"), c("film", "genre")),
    list(c("user", "film"), c("film", "genre"))
  )
})

test_that("levels without data change nothing", {
  blocks <- run_with_seed(simulate_blocks())
  padded <- lapply(blocks, function(x) rbind(cbind(x, matrix(NA, 120, 200)), matrix(NA, 900, 225)))
  for (lambda in list(NULL, 4)) {
    means <- fitted(run_with_seed(gmmm(padded, lambda = lambda)))
    expect_equal(
      lapply(means, `[`, 1:120, 1:25), fitted(run_with_seed(gmmm(blocks, lambda = lambda)))
    )
  }
})

test_that("a fit's incidence matrix reproduces it, whatever order the blocks' modes have", {
  modes <- list(c("user", "movie"), c("genre", "movie"))
  blocks <- Map(
    gmmm_block, lapply(run_with_seed(simulate_blocks(matrix(1, 2, 2), 30, c(30, 30))), t), modes
  )
  fit <- gmmm(blocks)
  expect_identical(gmmm(blocks, incidence = fit$incidence)$factors, fit$factors)
})

test_that("tables that share only their column names are joined on those", {
  clean <- run_with_seed(simulate_keyed_tables()$clean)
  transposed <- lapply(clean, t)
  fit <- gmmm(transposed)
  expect_identical(rownames(fit$factors$column), colnames(transposed$a))
  expect_identical(fit$components$type, c("global", "global"))
  unlabelled <- list(
    a = `rownames<-`(transposed$a, NULL), b = `rownames<-`(transposed$b[-1, ], NULL)
  )
  expect_identical(gmmm(unlabelled)$rank, 2L)
})

test_that("an incidence matrix without names respects the blocks' modes", {
  tables <- run_with_seed(simulate_blocks(rows = 25, widths = c(25, 25, 25)))
  blocks <- list(
    a = gmmm_block(tables$a, c("user", "film")),
    b = gmmm_block(t(tables$b), c("trait", "user"))
  )
  incidence <- rbind(c(1, 1, 0, 1, 0), c(1, 0, 1, 0, 1))
  fit <- gmmm(blocks, incidence = incidence)
  expect_identical(fit$blocks$b$modes, c("trait", "user"))
  expect_identical(colnames(fit$incidence)[1:3], c("user", "film", "trait"))
  apart <- rbind(c(1, 1, 0, 0), c(0, 0, 1, 1))
  expect_rankfold_error(gmmm(blocks, incidence = apart), "argument", "has the mode \"user\"")
})
