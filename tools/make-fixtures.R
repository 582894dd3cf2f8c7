# Saves one fit of each model, with what it predicts, as the fixture of the current format.
# Run it once for a new format. The fixtures of released formats must never change, so fits of a new
# kind get a separate file: give its suffix, and their indices among the cases.
library(rankfold)
set.seed(1)
scores <- matrix(rnorm(80), 40)
simulate_signal <- function(width) {
  scores %*% matrix(rnorm(2 * width), 2) + rnorm(40 * width, sd = 0.1)
}
blocks <- list(
  a = simulate_signal(8),
  b = gmmm_block(matrix(rpois(240, exp(simulate_signal(6) / 2)), 40), family = "poisson")
)
table <- data.frame(
  simulate_signal(3), kind = cut(simulate_signal(1), 3), grade = ordered(cut(simulate_signal(1), 4))
)
mixed <- list(table = table, b = gmmm_block(blocks$b$x, offsets = rnorm(40, sd = 0.2)))
covariates <- data.frame(batch = gl(2, 20))
spiked <- replace(simulate_signal(20), sample(800, 40), 9)
cases <- list(
  list(fit = cp_als(tensor_scale(iris3, scale = 2), 2, nonneg = TRUE), newdata = iris3[1:2, , ]),
  list(
    fit = cp_als(replace(iris3, 1:20, NA), 2, known = list(NULL, cbind(4:1), NULL)),
    newdata = iris3[1:2, , ]
  ),
  list(fit = cp_als(HairEyeColor, 2, loss = "poisson"), newdata = HairEyeColor[1:2, , ]),
  list(fit = tucker_als(iris3, c(3, 2, 2)), newdata = iris3[1:2, , ]),
  list(fit = parafac2_als(iris3, 2, nonneg = 3), newdata = iris3[1:20, , 1:2]),
  list(fit = rpmtf(spiked, method = "vb"), newdata = spiked[, 1:2]),
  list(fit = rpmtf(spiked[1:30, ]), newdata = spiked[31:32, ]),
  list(fit = rpmtf(spiked[1:30, ], 2, lambda = 1), newdata = spiked[31:32, ]),
  list(fit = gmmm(blocks), newdata = list(a = blocks$a[1:2, ])),
  list(fit = gmmm(mixed, covariates = covariates), newdata = list(table = table[1:2, ])),
  list(fit = update(rpmtf(spiked[1:20, ]), newdata = spiked[21:38, ]), newdata = spiked[39:40, ]),
  list(fit = cp_als(chunked_tensor(iris3), 2), newdata = iris3[1:2, , ]),
  list(
    fit = gmmm(gmmm_block(pmax(exp(blocks$a), 0.3), family = "lognormal", detection_limit = 0.3)),
    newdata = exp(blocks$a[1:2, ])
  ),
  list(fit = rpmtf(exp(blocks$a)), newdata = exp(blocks$a[1:2, ]))
)
arguments <- commandArgs(trailingOnly = TRUE)
if (length(arguments) > 0) {
  cases <- cases[as.integer(arguments[-1])]
}
saved <- lapply(cases, function(case) {
  if (!is.null(case$fit[["covariates"]])) {
    case$covariates <- covariates[1:2, , drop = FALSE]
  }
  predicted <- do.call(predict, c(list(case$fit), case[-1]))
  c(case, list(fitted = fitted(case$fit), predicted = predicted))
})
name <- paste(c("format", cases[[1]]$fit$format, utils::head(arguments, 1)), collapse = "-")
path <- file.path("tests/testthat/fixtures", paste0(name, ".rds"))
stopifnot(!file.exists(path))
saveRDS(saved, path, compress = "xz")
