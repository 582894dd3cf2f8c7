#' Methods that every fit has
#'
#' Fits from [cp_als()], [parafac2_als()], [tucker_als()], [rpmtf()] and [gmmm()] are
#' plain lists, so they survive [saveRDS()], and they answer the same methods.
#'
#' * `print()` says what was fitted, how well, and what to do if it did not
#'   converge. `summary()` adds a table of the components; see below.
#' * `coef()` returns the parameters as a list.
#' * `fitted()` and `residuals()` have the shape and the labels of the data. For
#'   [gmmm()] they are lists by block, on the scale of the data.
#' * `update()` fits again with some arguments changed. Continue a fit with
#'   `update(fit, init = fit)`.
#' * `tidy()` has a row for each entry of each factor: its `mode`, `index`, `label`,
#'   `component` and `value`, and for [gmmm()] its posterior `std.error`. Where a mode's
#'   labels are numbers, such as wavelengths, `number` has them as numbers. So has
#'   `label`, unless another mode's labels are text.
#' * `glance()` has one row for the fit, and `augment()` a row for each observed (or
#'   stored) cell, with its `.fitted` and `.resid`.
#' * `nobs()` counts the observed cells. `weights()` returns those that the cells
#'   were given, if any; the components' sizes are `fit$weights`.
#'
#' [top_loadings()], [associate_scores()] and [top_cells()] make further tables.
#' For `plot()` see [autoplot.rankfold_cp()]; for `predict()`, see
#' [predict.rankfold_cp()], [predict.rankfold_parafac2()],
#' [predict.rankfold_tucker()], [predict.rankfold_rpmtf()] and
#' [predict.rankfold_gmmm()].
#'
#' @section The record of a fit's search:
#' * `status`: why the final phase ended. It is `"converged"`, and then `converged` is `TRUE`;
#'   `"max_iter"`; `"degenerate"`, if components diverge; or `"increased"`, if the objective
#'   rose by more than rounding.
#' * `starts`: a data frame with a row for each `start`. It has the `objective` and the
#'   `sweeps` of that start's last run, its `kind`, and the `stage` at which the objective was
#'   measured. That is `"data"`, or else `"compressed"`, `"sketch"`, `"subsample"` or
#'   `"winsorized"`, where the objective is an estimate that may be above or below the data's.
#' * `path`: a data frame with a row for each round of the search: its `stage` and `method`,
#'   how many `starts` ran, and their total `sweeps`.
#'
#' Fits that were saved by version 0.5.0 or earlier have no `path`, and only CP's have `starts`.
#'
#' @section The columns of `summary()`:
#' | model | column | holds |
#' | --- | --- | --- |
#' | all | `component` | its name; the largest comes first |
#' | CP, PARAFAC2 | `weight` | its size: the root of its sum of squares |
#' | | `share` | its part of the squared weights; these add up to 1 |
#' | | `explained` | its part of the observed sum of squares; these add up to the fit's |
#' | | `closest_cosine` | its cosine with the most similar one; near -1, the two cancel |
#' | CP | `in_missing` | the part of its sum of squares that lies in missing cells |
#' | | `known` | whether it was given in `known` |
#' | Tucker | one for each mode | the components that an entry of the core joins |
#' | | `value` | that entry |
#' | | `share`, `cumulative` | its part of the model's sum of squares, and their running sum |
#' | RPMTF | `singular_value` | those of `u %*% s %*% t(v)` in order, centres included |
#' | | `share` | its part of the standardized low-rank variance (Laplace: sum of squares) |
#' | | `explained` | for the default model, its part of the standardized variance with noise |
#' | GMMM | `type` | `"global"` if all blocks use it, `"local"` if some, or `"individual"` |
#' | | `blocks` | the blocks that use it |
#' | | `deviance` | the mean over all blocks of its share in [gmmm_variance()] |
#' | | `min_deviance` | the smallest of its shares in the blocks that use it |
#'
#' For [gmmm()], `print()` and `summary()` also list each shared component that explains less than
#' 1% of one of its blocks, and each pair of components that have no block in common but correlate.
#' That is decided by Spearman's test, at a level of 0.001 for all pairs together, with a correction
#' for autocorrelation. The number shown is Pearson's correlation of their factor columns.
#'
#' @param x,object A fit.
#' @param data For `augment()`: a long table with a column for each mode (of one
#'   block, for [gmmm()]), which is returned with the new columns. Or the data that
#'   was fitted, for a fit that did not keep it.
#' @param newdata For a fit from [rpmtf()]: new records, as for [predict.rankfold_rpmtf()]. With
#'   them, `augment()` also has each cell's `.contribution`; see [rpmtf_diagnostics()].
#' @param ... For `update()`, the arguments to change, by name. Otherwise empty.
#' @return As listed above. The tables are data frames.
#' @examples
#' fit <- cp_als(iris3, 2)
#' summary(fit)
#' glance(update(fit, rank = 3))
#' head(tidy(fit))
#' head(augment(fit))
#' @name rankfold_fit
NULL

# Raise this, and migrate in `R/fit_migrate.R`, whenever a field changes its meaning.
fit_format <- 6L

new_fit <- function(model, fields, result, settings, data, schema = NULL) {
  if (!settings$keep_data) {
    settings$weights <- NULL
  }
  converged <- result$status == "converged"
  common <- list(
    starts = result[["starts"]],
    path = result[["path"]],
    trace = result$trace,
    iterations = length(result$trace),
    converged = converged,
    status = if (!converged && isTRUE(fields[["degenerate"]])) "degenerate" else result$status,
    settings = settings,
    format = fit_format
  )
  common$schema <- schema
  structure(
    c(fields, common, if (settings$keep_data) list(data = data)),
    class = c(paste0("rankfold_", model), "rankfold_fit")
  )
}

describe_status <- function(fit) {
  sweeps <- format_count(fit$iterations, "sweep")
  switch(
    fit$status,
    converged = paste0("Converged (", sweeps, " in the final phase)."),
    degenerate = paste0("Stopped after ", sweeps, "."),
    increased = paste0(
      "Not converged: the objective increased after ", sweeps,
      ". Continue with `update(fit, init = fit)`."
    ),
    paste0(
      "Not converged after ", sweeps,
      ". Raise `max_iter`, or continue with `update(fit, init = fit)`."
    )
  )
}

format_fit_lines <- function(fit) {
  lines <- get_solver(fit)$describe(fit)
  blocks <- fit[["blocks"]]
  schemas <- c(
    describe_schema(fit[["schema"]]),
    unlist(Map(describe_schema, lapply(blocks, `[[`, "schema"), sprintf(" in %s", names(blocks))))
  )
  c(lines$summary_lines, unname(schemas), describe_status(fit), strwrap(lines$advice))
}

#' @rdname rankfold_fit
#' @export
print.rankfold_fit <- function(x, ...) {
  writeLines(format_fit_lines(check_fit(x, "x")))
  invisible(x)
}

#' @rdname rankfold_fit
#' @export
summary.rankfold_fit <- function(object, ...) {
  check_dots(...)
  object <- check_fit(object, "object")
  structure(
    list(lines = format_fit_lines(object), components = get_solver(object)$components(object)),
    class = "rankfold_summary"
  )
}

#' @export
print.rankfold_summary <- function(x, ...) {
  writeLines(x$lines)
  if (nrow(x$components) > 0) {
    writeLines("")
    print(x$components, digits = 4, row.names = FALSE)
  }
  invisible(x)
}

#' @rdname rankfold_fit
#' @export
coef.rankfold_fit <- function(object, ...) {
  check_dots(...)
  object <- check_fit(object, "object")
  parameters <- c("weights", "core", "factors", "profiles", "u", "s", "v")
  unclass(object)[intersect(parameters, names(object))]
}

#' @rdname rankfold_fit
#' @export
nobs.rankfold_fit <- function(object, ...) glance(object)$nobs

#' @rdname rankfold_fit
#' @export
weights.rankfold_fit <- function(object, ...) {
  check_dots(...)
  check_fit(object, "object")$settings[["weights"]]
}

#' @rdname rankfold_fit
#' @export
update.rankfold_fit <- function(object, ...) {
  object <- check_fit(object, "object")
  model <- get_solver(object)
  changes <- list(...)
  if (
    length(changes) > 0 &&
      (is.null(names(changes)) || !all(nzchar(names(changes))) || anyDuplicated(names(changes)))
  ) {
    abort("argument", "The arguments in `...` must each have a name of their own.")
  }
  data <- names(formals(get(model$name)))[1]
  arguments <- object$settings
  if (!data %in% names(changes)) {
    arguments[[data]] <- get_stored_data(object, "object")
  }
  arguments[names(changes)] <- changes
  # Passed as names, so that no data is copied into the call.
  arguments <- arguments[nzchar(names(arguments)) & !duplicated(names(arguments))]
  call <- as.call(c(as.name(model$name), sapply(names(arguments), as.name, simplify = FALSE)))
  eval(call, arguments, environment())
}
