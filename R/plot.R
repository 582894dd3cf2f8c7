#' Plot a fit
#'
#' `autoplot()` returns a ggplot, to which you can add layers and themes, and
#' `plot()` draws it. The colours are safe for colour-blind readers.
#'
#' The default is `"map"` for GMMM, and `"loadings"` for CP, PARAFAC2 and Tucker. For
#' RPMTF it is `"cells"` if the data is a matrix with labels, and otherwise `"frames"`.
#'
#' | `type` | model | shows |
#' | --- | --- | --- |
#' | `"loadings"` | all | lines over numbers, dots over names, and bars for the top features |
#' | `"scores"` | all | the samples on two components, with what those explain |
#' | `"biplot"` | all | the same, with arrows for the top features |
#' | `"associations"` | all | each component against each column of `samples` |
#' | `"variance"` | all | what each component explains, in each block |
#' | `"contours"` | CP | each component over two modes, such as emission and excitation |
#' | `"residuals"` | CP, Tucker | single samples' residuals over two such modes |
#' | `"profiles"` | PARAFAC2 | each slice's profile of each component, times its amount |
#' | `"core"` | Tucker | the core's largest entries; see [tucker_core()] |
#' | `"diagnostics"` | all but RPMTF | each slice's residual and leverage; see [cp_diagnostics()] |
#' | `"diagnostics"` | RPMTF | each record's two distances; see [rpmtf_diagnostics()] |
#' | `"chart"` | RPMTF | a control chart: each record's p-value in order, with its limit |
#' | `"contributions"` | RPMTF | the variables that contribute most to some records |
#' | `"cells"` | RPMTF | a table's flagged cells, high and low, with its labels |
#' | `"frames"` | RPMTF | the data, its low-rank part and its outliers, as images |
#' | `"map"` | GMMM | which block uses which component, and how much |
#' | `"hypergraph"` | GMMM | which block has which mode |
#' | `"images"` | GMMM | a mode's columns, as images of size `dim` |
#' | `"convergence"` | all | the objective by sweep |
#'
#' A plot that cannot hold all components shows the largest, and says so in
#' its caption. The tables behind the plots are [top_loadings()], [associate_scores()],
#' [gmmm_variance()] and `summary()`.
#'
#' @param object,x A fit, or the result of [cp_select()], [cp_split_half()] or
#'   [cp_bootstrap()].
#' @param type String: the plot; see below.
#' @param ... For `plot()`, the arguments of `autoplot()`. Otherwise empty.
#' @param mode Numbers or strings: the modes to show. A linked block's name stands for
#'   its unshared modes. By default all for loadings, the last two for contours and residuals,
#'   and otherwise the samples, as in [associate_scores()]. For a biplot, the samples and
#'   then the modes to draw arrows for.
#' @param components Numbers or strings: the components to show.
#' @param samples A data frame about the levels of a mode, matched as in
#'   [associate_scores()].
#' @param colour The name of a column of `samples`, by default its first variable; or a
#'   vector with a value for each level.
#' @param n Whole number: how many features get a bar or an arrow, or how many samples a
#'   label.
#' @param slices Numbers or strings: the samples whose residuals to show. By default
#'   the six with the largest residuals.
#' @param frames Numbers or strings: the frames of a video to show.
#' @param newdata For RPMTF's own types: new records to show in place of the fitted ones.
#' @param records Numbers or strings: the records whose contributions to show. By default the six
#'   with the smallest p-values.
#' @param level Number between 0 and 1: as in [rpmtf_diagnostics()].
#' @param dim Two whole numbers: the height and width of an image. By default a
#'   square.
#' @return `autoplot()` returns a ggplot; `plot()` returns it invisibly.
#' @examples
#' fit <- cp_als(iris3, 2)
#' plot(fit)
#' autoplot(fit, type = "diagnostics") + ggplot2::labs(title = "Flowers")
#'
#' joint <- gmmm(list(sepals = iris[1:2], petals = iris[3:4]))
#' plot(joint, type = "biplot", samples = iris, colour = "Species")
#' plot(joint, type = "associations", samples = iris["Species"])
#' @export
autoplot.rankfold_cp <- function(
  object,
  type = "loadings",
  ...,
  mode = NULL,
  components = NULL,
  samples = NULL,
  colour = NULL,
  n = NULL,
  slices = NULL
) {
  check_dots(...)
  object <- check_fit(object, "object")
  switch(
    check_choice(type, "type", c(common_plot_types, get_solver(object)$plot_types)),
    profiles = plot_profiles(object, components),
    core = plot_core(object),
    diagnostics = plot_diagnostics(cp_diagnostics(object, mode)),
    contours = plot_contours(object, mode, components),
    residuals = plot_residuals(object, mode, slices),
    plot_common_type(object, type, mode, components, samples, colour, n)
  )
}

#' @rdname autoplot.rankfold_cp
#' @export
autoplot.rankfold_parafac2 <- autoplot.rankfold_cp

#' @rdname autoplot.rankfold_cp
#' @export
autoplot.rankfold_tucker <- autoplot.rankfold_cp

#' @rdname autoplot.rankfold_cp
#' @export
autoplot.rankfold_rpmtf <- function(
  object,
  type = NULL,
  ...,
  frames = NULL,
  mode = NULL,
  components = NULL,
  samples = NULL,
  colour = NULL,
  n = NULL,
  newdata = NULL,
  records = NULL,
  level = 0.001
) {
  check_dots(...)
  object <- check_fit(object, "object")
  level <- check_level(level)
  is_table <- length(object$dim) == 2 && !is.null(unlist(object$dimnames))
  type <- check_choice(
    type %||% if (is_table) "cells" else "frames",
    "type",
    c(get_solver(object)$plot_types, common_plot_types)
  )
  if (!is.null(frames) && length(object$dim) == 2) {
    abort("argument", "`frames` requires the fit of a video, but `object` is the fit of a matrix.")
  }
  if (type %in% c("diagnostics", "chart", "contributions")) {
    diagnosis <- diagnose_records(object, newdata, level, "object")
    return(switch(
      type,
      diagnostics = plot_distances(diagnosis$table),
      chart = plot_control_chart(diagnosis$table, level),
      contributions = plot_contributions(diagnosis, records, check_count(n %||% 15, "n"))
    ))
  }
  if (!is.null(newdata)) {
    object <- as_newdata_fit(object, newdata, type)
  }
  switch(
    type,
    cells = plot_cells(object),
    frames = plot_frames(object, frames),
    plot_common_type(object, type, mode, components, samples, colour, n)
  )
}

as_newdata_fit <- function(fit, newdata, type) {
  if (!type %in% c("cells", "frames") || is.null(fit$mixture)) {
    abort(
      "argument", "`newdata` must be NULL for `type = ", quote_text(type), "`",
      if (is.null(fit$mixture)) " and a fit of the Laplace model", "."
    )
  }
  control <- new_control()
  aligned <- align_records(fit, newdata, control)
  fitted <- fit_new_mixture_levels(aligned, fit$mixture, fit, control)
  fit$settings$keep_data <- TRUE
  replace_fit_records(fit, aligned, fit$mixture, fitted, control)
}

#' @rdname autoplot.rankfold_cp
#' @export
autoplot.rankfold_gmmm <- function(
  object,
  type = "map",
  ...,
  mode = NULL,
  components = NULL,
  samples = NULL,
  colour = NULL,
  n = NULL,
  dim = NULL
) {
  check_dots(...)
  object <- check_fit(object, "object")
  type <- check_choice(type, "type", c(get_solver(object)$plot_types, common_plot_types))
  if (object$rank == 0 && !type %in% c("hypergraph", "convergence")) {
    return(plot_empty_model())
  }
  switch(
    type,
    map = plot_component_map(object, components),
    hypergraph = plot_hypergraph(object),
    diagnostics = plot_diagnostics(cp_diagnostics(object, mode)),
    images = plot_images(object, mode %||% 1, components, dim),
    plot_common_type(object, type, mode, components, samples, colour, n)
  )
}

#' @rdname autoplot.rankfold_cp
#' @export
plot.rankfold_fit <- function(x, ...) {
  plot <- autoplot(x, ...)
  print(plot)
  invisible(plot)
}

#' @rdname autoplot.rankfold_cp
#' @export
plot.rankfold_selection <- plot.rankfold_fit

#' @rdname autoplot.rankfold_cp
#' @export
plot.rankfold_split_half <- plot.rankfold_fit

#' @rdname autoplot.rankfold_cp
#' @export
plot.rankfold_bootstrap <- plot.rankfold_fit

common_plot_types <- c("loadings", "scores", "biplot", "associations", "variance", "convergence")

plot_common_type <- function(fit, type, mode, components, samples, colour, n) {
  if (type == "convergence") {
    return(plot_convergence(fit[["lead_in"]], fit$trace))
  }
  if (all(fit$rank == 0)) {
    return(plot_empty_model())
  }
  n <- if (!is.null(n)) check_count(n, "n", minimum = if (type == "scores") 0 else 1)
  switch(
    type,
    loadings = plot_loadings(fit, mode, components, samples, colour, n),
    variance = plot_variance(fit, components),
    associations = plot_associations(fit, mode, components, samples),
    plot_scores(fit, mode, components, samples, colour, n, arrows = type == "biplot")
  )
}

# The `indices` of `components` or, by default, of the first `max_count` of those `available`,
# with a `caption` that reports the truncation.
select_shown_components <- function(components, names, max_count, available = seq_along(names)) {
  if (!is.null(components)) {
    return(list(indices = resolve_components(components, names)))
  }
  list(
    indices = utils::head(available, max_count),
    caption = format_truncation_caption(max_count, length(available), "largest", "components")
  )
}

# The columns `components` of each factor, named by component.
extract_named_components <- function(factors, components, names) {
  components <- resolve_components(components, names)
  lapply(factors, function(factor) {
    colnames(factor) <- names
    factor[, components, drop = FALSE]
  })
}

resolve_components <- function(components, names) {
  indices <- check_selection(components %||% seq_along(names), "components", length(names), names)
  if (length(indices) == 0) {
    abort_argument("components", "one or more components", components)
  }
  indices
}

plot_convergence <- function(lead_in, trace) {
  objective <- c(lead_in, trace)
  data <- data.frame(
    sweep = seq_along(objective),
    objective = objective,
    phase = as_factor_in_order(rep(c("multi-start", "final"), c(length(lead_in), length(trace))))
  )
  use_log_scale <- min(objective) > 0 && max(objective) > 10 * min(objective)
  new_plot(data, ggplot2::aes(.data$sweep, .data$objective)) +
    (if (nrow(data) > 1) ggplot2::geom_line(colour = "grey60")) +
    ggplot2::geom_point(
      ggplot2::aes(colour = .data$phase),
      size = 1,
      show.legend = length(lead_in) > 0
    ) +
    ggplot2::scale_colour_manual(values = okabe_ito_palette) +
    ggplot2::scale_x_continuous(breaks = compute_integer_breaks) +
    (if (use_log_scale) ggplot2::scale_y_log10()) +
    ggplot2::labs(x = "Sweep", y = "Objective", colour = NULL)
}
