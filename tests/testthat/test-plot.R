render_plot <- function(plot) {
  withr::local_pdf(NULL)
  expect_silent(built <- ggplot2::ggplot_build(plot))
  expect_silent(print(plot))
  built
}

test_that("every type of plot draws", {
  x <- run_with_seed(mask_cells(draw_low_rank(c(36, 20), 2) + draw_noise(c(36, 20), 0.1), 0.05))
  model_plot_types <- list(
    cp = "diagnostics",
    parafac2 = "profiles",
    tucker = "core",
    rpmtf = c("frames", "cells", "diagnostics"),
    gmmm = c("map", "variance", "hypergraph", "images")
  )
  for (name in names(models)) {
    fit <- run_with_seed(models[[name]](x))
    for (type in c("loadings", "scores", "convergence", model_plot_types[[name]])) {
      render_plot(autoplot(fit, type))
    }
  }
  render_plot(autoplot(run_with_seed(cp_select(iris3, 1:2))))
  render_plot(autoplot(run_with_seed(cp_als(draw_noise(c(9, 8, 7)), 12, max_iter = 3))))
  expect_rankfold_error(autoplot(fit, "pie"), "argument", "\"hypergraph\"")
})

test_that("traces, diagnostics, images and the hypergraph draw the fit's values", {
  x <- run_with_seed(draw_low_rank(c(36, 20), 2) + draw_noise(c(36, 20), 0.1))
  get_layer_data <- function(plot, layer = 1) render_plot(plot)$data[[layer]]
  fit <- run_with_seed(cp_als(iris3, 2))
  expect_equal(autoplot(fit, "convergence")$data$objective, c(fit$lead_in, fit$trace))
  expect_equal(get_layer_data(autoplot(fit, "diagnostics"))$y, cp_diagnostics(fit)$residual)
  robust <- rpmtf(x)
  expect_equal(
    get_layer_data(autoplot(robust, "diagnostics"))$y, rpmtf_diagnostics(robust)$residual
  )
  joint <- gmmm(list(a = x, b = x[, 1:5] + 1))
  scores <- joint$factors[[1]][, 1]
  expect_equal(autoplot(joint, "images", components = 1)$data$fill, scores / max(abs(scores)))
  expect_identical(autoplot(joint, "hypergraph")$data$label, c("sample (36)", "a (20)", "b (5)"))
})

test_that("loadings are lines over numbers and dots over names, which are shown as they are", {
  labels <- list(name = c("%s", "{x}", "`a`"), nm = seq(250, 290, 10))
  fit <- cp_als(structure(tcrossprod(1:3, 1:5), dimnames = labels), 1)
  built <- render_plot(autoplot(fit))
  expect_equal(built$data[[2]]$y, unname(fit$factors$nm[, 1]))
  expect_equal(built$data[[3]]$y, unname(fit$factors$name[, 1]))
  expect_identical(utils::head(built$layout$panel_params[[1]]$x$get_labels(), 3), labels$name)
  dimnames(fit$factors$name)[[1]][1] <- "\u4e2d\u6587"
  expect_identical(tidy(fit)$label[1], "\u4e2d\u6587")
})

test_that("scores are coloured by a sample table in any order", {
  fit <- run_with_seed(cp_als(mtcars, 2))
  samples <- data.frame(kind = factor(mtcars$am), car = rownames(mtcars))[32:1, ]
  plot <- autoplot(fit, "scores", samples = samples, colour = "kind")
  expect_identical(plot$data$colour, factor(mtcars$am))
  expect_identical(
    autoplot(fit, "scores", components = 2, mode = 1)$data$y,
    unname(fit$factors[[1]][, 2])
  )
  marks <- autoplot(fit, components = 2, samples = samples, colour = "kind")$data
  expect_identical(levels(marks$panel), c("C2: mode 1", "C2: mode 2"))
  cloud <- marks[marks$coloured, ]
  expect_identical(cloud$colour, factor(mtcars$am)[cloud$level])
  expect_equal(stats::cor(cloud$y, fit$factors[[1]][cloud$level, 2]), 1)
})

test_that("many features are drawn as labelled bars, under their block's name", {
  blocks <- run_with_seed(simulate_blocks(widths = c(300, 25, 25)))
  colnames(blocks$a) <- paste0("gene", 1:300)
  fit <- gmmm(blocks)
  built <- render_plot(autoplot(fit, "loadings", mode = "a", components = 1, n = 7))
  expect_identical(as.character(built$layout$layout$panel), "C1: a")
  expect_identical(
    built$layout$panel_params[[1]]$y$get_labels(), top_loadings(fit, 7, "a")$level[1:7]
  )
  expect_identical(built$plot$theme$plot.background$fill, "white")
})

test_that("explained fractions and associations are drawn with values, darker where larger", {
  fit <- gmmm(run_with_seed(simulate_blocks()))
  percentages <- 100 * gmmm_variance(fit)
  built <- render_plot(autoplot(fit, "variance"))
  expect_identical(utils::tail(built$data[[2]]$label, 3), sprintf("%.0f", rowSums(percentages)))
  lightness <- colSums(grDevices::col2rgb(built$data[[1]]$fill[seq_along(percentages)]))
  expect_lt(stats::cor(lightness, c(percentages), method = "spearman"), -0.99)
  sizes <- render_plot(autoplot(fit))$data[[2]]$size
  expect_identical(order(sizes), order(percentages[percentages > 0]))

  samples <- data.frame(copy = fit$factors[[1]][, 2], other = run_with_seed(stats::rnorm(120), 9))
  cells <- autoplot(fit, "associations", samples = samples)$data
  expect_identical(cells$text[cells$component == "C2"], c("100", ""))
})

test_that("scores show explained fractions and missing blocks", {
  blocks <- run_with_seed(simulate_blocks(rows = 36))
  blocks <- lapply(blocks, `rownames<-`, paste0("patient ", 1:36))
  blocks$b <- blocks$b[-(1:5), ]
  fit <- gmmm(blocks)
  plot <- autoplot(fit, "scores")
  expect_identical(
    plot$labels$x,
    paste0("C1 (", format_percent(mean(gmmm_variance(fit)[, 1])), ")")
  )
  expect_identical(which(plot$data$blocks == "Lacks b"), 1:5)
  labels <- render_plot(plot)$data[[2]]
  expect_setequal(labels$label, rownames(blocks$a))
  arrows <- render_plot(autoplot(fit, "biplot", mode = c("sample", "a"), n = 4))$data[[2]]
  compute_slopes <- function(factor) factor[, 2] / factor[, 1]
  expected <- compute_slopes(scale_columns(fit$factors$a_mode2, fit$weights["a", ]))
  expect_true(all(signif(arrows$yend / arrows$xend, 6) %in% signif(expected, 6)))
})

test_that("point labels are deterministic, do not overlap and preserve the random seed", {
  plot <- autoplot(run_with_seed(cp_als(scale(mtcars), 2)), "scores")
  get_label_boxes <- function() {
    withr::local_pdf(NULL)
    print(plot)
    grid::grid.force()
    grobs <- grid::grid.get("^textrepelgrob[0-9]+$", grep = TRUE, global = TRUE)
    paths <- grid::grid.grep("^textrepelgrob[0-9]+$", grep = TRUE, viewports = TRUE)
    grid::downViewport(attr(paths, "vpPath"))
    t(vapply(grobs, FUN.VALUE = numeric(4), function(grob) {
      c(
        x = grid::convertX(grob$x, "inches", TRUE),
        y = grid::convertY(grob$y, "inches", TRUE),
        width = grid::convertWidth(grid::grobWidth(grob), "inches", TRUE),
        height = grid::convertHeight(grid::grobHeight(grob), "inches", TRUE)
      )
    }))
  }
  withr::local_seed(1)
  seed <- get(".Random.seed", globalenv())
  boxes <- get_label_boxes()
  expect_identical(get(".Random.seed", globalenv()), seed)
  expect_identical(nrow(boxes), nrow(mtcars))
  expect_identical(withr::with_seed(2, get_label_boxes()), boxes)
  overlaps_on <- function(axis, extent) {
    abs(outer(boxes[, axis], boxes[, axis], "-")) < outer(boxes[, extent], boxes[, extent], "+") / 2
  }
  overlaps <- overlaps_on("x", "width") & overlaps_on("y", "height")
  expect_false(any(overlaps[upper.tri(overlaps)]))
})

test_that("labels among many points are all drawn, and avoid a bounded subset of the points", {
  x <- run_with_seed(draw_low_rank(c(5000, 6), 2))
  rownames(x) <- paste0("sample", 1:5000)
  fit <- run_with_seed(cp_als(x, 2))
  labels <- render_plot(autoplot(fit, "scores", n = 60))$data[[2]]$label
  expect_identical(sum(nzchar(labels)), 60L)
  expect_lte(length(labels), 60 + max_obstacle_count)
  render_plot(autoplot(fit, "scores", n = 0))
})

test_that("residual maps show the worst samples, and far consistencies keep their values", {
  withr::local_seed(1)
  x <- simulate_eems()$x
  x[7, 5:9, 3:6] <- x[7, 5:9, 3:6] + 0.3
  fit <- cp_als(x, 3)
  plot <- autoplot(fit, "residuals")
  expect_identical(levels(plot$data$panel)[1], "sample 7")
  expect_identical(sign(plot$data$value[1:390]), sign(c(residuals(fit)[7, , ])))
  render_plot(plot)
  chosen <- cp_select(x, 2:3)
  chosen$table$consistency[2] <- -909
  expect_identical(render_plot(autoplot(chosen))$data[[5]]$label, "-909")
  ticks <- render_plot(plot_convergence(NULL, 2:1))$layout$panel_params[[1]]$x$breaks
  expect_identical(ticks, c(1, 2))
})

test_that("a video shows frame, background and foreground", {
  fit <- rpmtf(run_with_seed(
    array(stats::runif(12 * 10 * 3), c(12, 10, 3, 9)) + draw_noise(c(12, 10, 3, 9), 0.01)
  ))
  layout <- render_plot(autoplot(fit, frames = c(2, 5)))$layout$layout
  expect_identical(as.character(layout$panel), rep(c("Frame", "Background", "Foreground"), 2))
})

test_that("a table shows its flagged cells, high and low, with its labels", {
  typos <- cbind(c("Ohio", "Utah", "Iowa"), c("Life Exp", "Murder", "Frost"))
  plot <- autoplot(rpmtf(replace(state.x77, typos, c(7.08, 450, NA))))
  kinds <- array(as.character(plot$data$kind), dim(state.x77), dimnames(state.x77))
  expect_identical(kinds[typos], c("Too low", "Too high", "Missing"))
  expect_identical(render_plot(plot)$layout$panel_params[[1]]$y$get_labels(), rownames(state.x77))

  long <- as.data.frame(run_with_seed(simulate_table(draw_noise(c(500, 1)), 6, 0.3)))
  long[c(17, 400), 2] <- 100
  labels <- render_plot(autoplot(rpmtf(long)))$layout$panel_params[[1]]$y$get_labels()
  expect_identical(labels, c("17", "400"))
})

test_that("contours, halves and intervals draw what was fitted", {
  withr::local_seed(1)
  fit <- cp_als(simulate_eems(sd = 0.1)$x, 3)
  contours <- autoplot(fit, "contours", components = 2)
  surface <- outer(fit$factors$emission[, 2], fit$factors$excitation[, 2])
  expect_equal(contours$data$value, c(surface / max(surface)))
  render_plot(contours)
  render_plot(autoplot(cp_als(array(1, 2:4), 1), "contours"))
  expect_rankfold_error(autoplot(fit, "contours", mode = 1), "argument", "two modes")
  resamples <- cp_bootstrap(fit, times = 20)
  ribbons <- render_plot(autoplot(resamples, mode = "emission"))$data[[2]]
  expect_equal(ribbons$ymin, confint(resamples, "emission")$conf.low)
  lines <- render_plot(autoplot(cp_split_half(fit, splits = 2), components = 1))$data[[2]]
  expect_identical(nrow(lines), 4L * (26L + 15L))
  named <- cp_als(iris3, 2)
  render_plot(autoplot(cp_split_half(named)))
  render_plot(autoplot(cp_bootstrap(named)))
})

test_that("labels with invalid bytes print and plot", {
  x <- create_example_matrix()[1:12, 1:6]
  dimnames(x) <- stats::setNames(list(paste0("\xe9", 1:12), paste0("a\xff", 1:6)), c("\xfc", "b"))
  fits <- list(cp_als(x, 2), rpmtf(x), gmmm(stats::setNames(list(x, x[12:1, ]), c("\xe4", "b"))))
  model_plot_types <- list(
    "diagnostics", c("cells", "diagnostics"), c("map", "variance", "hypergraph")
  )
  for (index in 1:3) {
    expect_output(print(summary(fits[[index]])), "Converged")
    for (type in c("loadings", "scores", model_plot_types[[index]])) {
      render_plot(autoplot(fits[[index]], type))
    }
  }
  long <- data.frame(i = c("\xe9", "e"), j = "a", n = 1:2)
  expect_identical(rownames(dense_tensor(long, "n")), c("<e9>", "e"))
})

test_that("PARAFAC2 and Tucker draw their model-specific plots", {
  withr::local_seed(1)
  shifted <- parafac2_als(simulate_parafac2(sd = 0.1)$x, 2)
  tucker <- tucker_als(iris3, c(3, 2, 2))
  for (type in c("loadings", "scores", "convergence")) {
    render_plot(autoplot(shifted, type))
    render_plot(autoplot(tucker, type))
  }
  profiles <- autoplot(shifted, "profiles", components = 2)
  amount <- shifted$weights[2] * shifted$factors$slices[1, 2]
  expect_equal(subset(profiles$data, slice == 1)$value, amount * shifted$profiles[[1]][, 2])
  render_plot(profiles)
  expect_equal(sum(render_plot(autoplot(tucker, "core"))$data[[1]]$xmax), 100)
})
