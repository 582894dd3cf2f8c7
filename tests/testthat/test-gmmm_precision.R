test_that("single precision gives the losses and normal equations of double precision", {
  withr::local_seed(1)
  dim <- c(75, 9)
  factors <- draw_factors(dim, 2)
  factors[[1]][1:2, ] <- c(12, -12)
  covariances <- lapply(dim, function(count) pack_outer_products(draw_noise(c(count, 2), 0.3)))
  scales <- lapply(dim, function(count) cbind(exp(stats::rnorm(count))))
  x <- mask_cells(array(sample(0:3, prod(dim), TRUE), dim), 0.1)
  all_rules <- list(
    new_cell_rules("ordinal", bounds = list(get_ordinal_bounds(list(thresholds = c(-1, 0, 2))))),
    new_cell_rules("binomial", 3, constant = "saturated"),
    new_cell_rules("negative_binomial", 2, constant = "likelihood")
  )
  for_each_kernel_path(function(...) {
    for (rules in all_rules) {
      for (moments in list(list(), covariances)) {
        visit <- function(is_single) {
          rules$is_single_precision <- is_single
          # The sums of a column would be dominated by the rounding of the two extreme rows.
          tensors <- list(x, replace(x, row(x) <= 2, NA), as_sparse(x, "missing"))
          Map(tensors, c(1, 2, 1), f = function(x, mode) {
            visit_cells(as_cells(x), factors, new_control(), rules, "normal", mode, moments, scales)
          })
        }
        expect_equal(visit(TRUE), visit(FALSE), tolerance = 1e-4)
        expect_false(identical(visit(TRUE), visit(FALSE)))
      }
    }
  })
})

test_that("large counts, tight tolerances and Gaussian cells keep double precision", {
  is_single <- function(mean, tol, loss = "negative_binomial") {
    rules <- new_cell_rules(loss)
    block <- list(noise = list(rules = rules), observed = 1e6, squares = 1e6 * mean^2)
    choose_block_precision(block, list(tol = tol))$noise$rules$is_single_precision
  }
  expect_true(is_single(2, 5e-6))
  expect_false(is_single(1e4, 5e-6))
  expect_false(is_single(2, 1e-10))
  expect_false(is_single(2, 5e-6, "gaussian"))
})
