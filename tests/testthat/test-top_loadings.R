test_that("top loadings are the largest of each column, in every model", {
  withr::local_seed(1)
  x <- draw_low_rank(c(14, 9, 8), 2) + draw_noise(c(14, 9, 8), 0.1)
  dimnames(x) <- list(sample = NULL, gene = paste0("%s{", 1:9), time = NULL)
  for (fit in list(cp_als(x, 2), tucker_als(x, 2))) {
    top <- top_loadings(fit, 3, "gene")
    expected <- fit$factors$gene[order(-abs(fit$factors$gene[, 2]))[1:3], 2]
    expect_identical(top$component, rep(c("C1", "C2"), each = 3))
    expect_identical(stats::setNames(top$loading, top$level)[4:6], expected)
    expect_identical(nrow(top_loadings(fit, 100)), 2L * (14L + 9L + 8L))
  }
  expect_identical(unique(top_loadings(parafac2_als(x, 2))$mode), c("gene", "time"))
  expect_true(all(top_loadings(rpmtf(x[, , 1]), mode = "gene")$level %in% colnames(x)))
  expect_rankfold_error(top_loadings(cp_als(x, 1), mode = "genes"), "argument", "`mode`")
})

test_that("a block answers to its name, and its units do not decide the order", {
  blocks <- run_with_seed(simulate_blocks())
  fit <- gmmm(blocks)
  top <- top_loadings(fit, 4, mode = c("a", "c"))
  expect_setequal(top$mode, c("a", "c"))
  expect_setequal(top$component[top$mode == "a"], colnames(fit$weights)[fit$weights["a", ] != 0])
  blocks$a[, 3] <- 1e6 * blocks$a[, 3]
  expect_equal(top_loadings(gmmm(blocks), 4, mode = c("a", "c")), top, tolerance = 1e-4)
  expect_identical(gmmm(blocks, penalty = c(b = "nonneg"))$settings$penalty[["b_mode2"]], "nonneg")
})

test_that("tidy() keeps numbers as numbers, and ids as text", {
  fit <- run_with_seed(cp_als(simulate_eems()$x, 2))
  table <- tidy(fit)
  expect_identical(unique(table$label[table$mode == "emission"]), seq(300, 500, 8))
  rownames(fit$factors$sample) <- sprintf("%03d", 1:20)
  table <- tidy(fit)
  expect_identical(table$label[1], "001")
  expect_identical(unique(table$number[table$mode != "excitation"]), c(NA, seq(300, 500, 8)))
})

test_that("what the components explain adds up to what the fit does", {
  x <- run_with_seed(draw_low_rank(c(9, 8, 7), 3) + draw_noise(c(9, 8, 7)))
  fits <- run_with_seed(list(cp_als(mask_cells(x, 0.2), 3), tucker_als(x, 2:4), parafac2_als(x, 2)))
  for (fit in fits) {
    totals <- unname(rowSums(get_explained_fractions(fit)))
    expect_equal(totals, rep(1 - fit$error^2, length(totals)))
  }
})
