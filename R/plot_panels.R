# Loadings as a grid of components by modes, in which each mode has panels of its own kind.
#
# A panel is a list of its `marks`, `x_axis` and `y_axis`. Each axis is a separate interval of a
# shared scale, so that one panel can have a categorical axis where another has a numeric one.

plot_loading_panels <- function(factors, kinds, colouring, coloured_mode, bar_count) {
  grid <- expand.grid(mode = seq_along(factors), component = colnames(factors[[1]]))
  panels <- Map(grid$mode, grid$component, seq_len(nrow(grid)), f = function(mode, name, index) {
    colours <- if (mode %in% coloured_mode) colouring$values
    column <- factors[[mode]][, as.character(name), drop = FALSE]
    panel <- create_loading_panel(column, kinds[[mode]], colours, bar_count, index)
    levels <- panel$marks$level
    panel$marks$panel <- rep(index, length(levels))
    panel$marks$coloured <- rep(!is.null(colours), length(levels))
    panel$marks$colour <- colouring$values[if (is.null(colours)) NA * levels else levels]
    panel
  })
  titles <- paste0(grid$component, ": ", abbreviate_labels(names(factors), 18)[grid$mode])
  marks <- do.call(rbind, lapply(panels, `[[`, "marks"))
  marks$panel <- factor(marks$panel, seq_along(panels), make.unique(titles))
  new_plot(marks, ggplot2::aes(.data$x, .data$y)) +
    create_panel_layers(marks) +
    (if (!is.null(colouring)) create_colour_scale(colouring$values, colouring$title)) +
    create_panel_scale(ggplot2::scale_x_continuous, lapply(panels, `[[`, "x_axis")) +
    create_panel_scale(ggplot2::scale_y_continuous, lapply(panels, `[[`, "y_axis")) +
    ggplot2::facet_wrap("panel", ncol = length(factors), scales = "free", drop = FALSE) +
    ggplot2::labs(x = NULL, y = NULL) +
    create_panel_theme()
}

create_loading_panel <- function(column, kind, colours, bar_count, index) {
  levels <- which(!is.na(column))
  if (!any(column[levels] != 0)) {
    empty_axis <- list(x = numeric(), zero = numeric())
    return(list(marks = create_panel_marks(integer(), empty_axis, empty_axis, character())))
  }
  bar_levels <- select_bar_levels(column, kind, !is.null(colours), bar_count)
  if (length(bar_levels) > 0) {
    return(create_bar_panel(column, bar_levels, index))
  }
  if (kind == "scatter" || (!is.null(colours) && !is_continuous_axis(rownames(column)))) {
    levels <- if (is.null(colours)) levels else levels[order(colours[levels])]
    x_axis <- c(map_to_panel_interval(seq_along(levels), NULL, NULL, index), line = FALSE)
  } else {
    x_axis <- create_mode_axis(column, index, tick_count = 3)
    x_axis$x <- x_axis$x[levels]
  }
  y_axis <- create_value_axis(column[levels], index)
  shape <- if (x_axis$line[1] && is.null(colours)) "line" else "point"
  list(marks = create_panel_marks(levels, x_axis, y_axis, shape), x_axis = x_axis, y_axis = y_axis)
}

# The levels that get a bar, or NULL. A short labelled mode shows all levels, in their order.
select_bar_levels <- function(column, kind, is_coloured, bar_count) {
  is_categorical <- kind == "all" &&
    !is.null(rownames(column)) &&
    !is_continuous_axis(rownames(column))
  if (is_categorical && nrow(column) <= max(bar_count, 6)) {
    which(!is.na(column))
  } else if (kind == "top" || (is_categorical && !is_coloured)) {
    find_largest_levels(column, bar_count)
  }
}

create_bar_panel <- function(column, levels, index) {
  x_axis <- create_value_axis(column[levels], index)
  coordinates <- rev(seq_along(levels))
  labels <- abbreviate_labels(rownames(column)[levels], 18)
  y_axis <- map_to_panel_interval(
    c(coordinates, 0.5, length(levels) + 0.5),
    coordinates,
    labels,
    index
  )
  y_axis$x <- y_axis$x[seq_along(levels)]
  marks <- create_panel_marks(levels, x_axis, y_axis, "bar")
  marks$zero <- x_axis$zero
  marks$half_height <- 0.4 / length(levels)
  list(marks = marks, x_axis = x_axis, y_axis = y_axis)
}

# An axis for loadings. It always includes 0, whose coordinate is `zero`.
create_value_axis <- function(values, index) {
  breaks <- unique(c(0, round_towards_zero(range(values, 0))))
  breaks <- breaks[breaks == 0 | abs(breaks) > diff(range(values, 0)) / 4]
  axis <- map_to_panel_interval(
    c(0, values),
    breaks,
    format(breaks, trim = TRUE, drop0trailing = TRUE),
    index
  )
  c(replace(axis, "x", list(axis$x[-1])), zero = axis$x[1])
}

# Truncates to one significant digit.
round_towards_zero <- function(values) {
  unit <- 10^floor(log10(pmax(abs(values), 1e-300)))
  unit * trunc(values / unit)
}

create_panel_marks <- function(levels, x_axis, y_axis, shape) {
  count <- length(levels)
  data.frame(
    level = levels, x = x_axis$x, y = y_axis$x, shape = rep(shape, count),
    zero = rep(y_axis$zero %||% NA_real_, count), half_height = numeric(count)
  )
}

create_panel_layers <- function(marks) {
  select_marks <- function(shape, coloured = FALSE) {
    marks[marks$shape == shape & marks$coloured == coloured, ]
  }
  bar_mapping <- ggplot2::aes(
    xmin = .data$zero, xmax = .data$x, ymin = .data$y - .data$half_height,
    ymax = .data$y + .data$half_height
  )
  bars <- select_marks("bar")
  point_size <- if (max(table(marks$panel)) > 100) 0.6 else 1.2
  baselines <- marks[marks$shape != "bar" & !duplicated(marks$panel), ]
  layers <- list(
    ggplot2::geom_hline(ggplot2::aes(yintercept = .data$zero), baselines, colour = "grey70"),
    ggplot2::geom_rect(bar_mapping, bars, fill = ifelse(bars$x > bars$zero, "grey30", "grey65")),
    ggplot2::geom_rect(
      utils::modifyList(bar_mapping, ggplot2::aes(fill = .data$colour)),
      select_marks("bar", TRUE)
    ),
    ggplot2::geom_line(data = select_marks("line"), colour = "grey20", linewidth = 0.5),
    ggplot2::geom_point(data = select_marks("point"), colour = "grey30", size = point_size),
    ggplot2::geom_point(
      ggplot2::aes(colour = .data$colour),
      select_marks("point", TRUE),
      size = point_size
    )
  )
  Filter(function(layer) nrow(layer$data) > 0, layers)
}

create_panel_scale <- function(scale, axes) {
  scale(
    breaks = unlist(lapply(axes, `[[`, "breaks"), use.names = FALSE),
    labels = unlist(lapply(axes, `[[`, "labels"), use.names = FALSE),
    guide = ggplot2::guide_axis(check.overlap = identical(scale, ggplot2::scale_x_continuous))
  )
}

create_panel_theme <- function() {
  ggplot2::theme(
    axis.text = ggplot2::element_text(size = 7),
    strip.text = ggplot2::element_text(size = 8, hjust = 0, margin = ggplot2::margin(1, 0, 1, 0)),
    strip.clip = "off",
    panel.grid.major = ggplot2::element_blank(),
    panel.background = ggplot2::element_rect(fill = "grey96", colour = NA),
    panel.spacing = ggplot2::unit(0.3, "lines"),
    legend.position = "bottom",
    legend.box.spacing = ggplot2::unit(0, "lines")
  )
}
