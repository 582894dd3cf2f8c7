# Point labels, positioned by ggrepel when the plot is drawn.

# Labels avoid at most this many unlabelled points of a panel.
max_obstacle_count <- 300
# An iteration of ggrepel compares each label with each point. This bounds the comparisons in all.
max_repel_comparisons <- 1e7
# A halo draws its label 16 more times, so only plots with at most this many labels have halos.
max_halo_count <- 100

# `data` has the columns `x`, `y` and `name`, which is NA for an unlabelled point. Returns its
# labelled rows, and an evenly spaced subset of the others with "", which ggrepel only avoids.
select_label_rows <- function(data) {
  is_labelled <- !is.na(data$name)
  data$name[!is_labelled] <- ""
  data[union(which(is_labelled), subsample_indices(nrow(data), max_obstacle_count)), , drop = FALSE]
}

# `labels` is a result of `select_label_rows()`, and `colour` has one value, or one for each row.
create_label_layers <- function(labels, colour = "grey20") {
  label_count <- sum(nzchar(labels$name))
  comparison_count <- as.double(label_count) * nrow(labels)
  halo_colour <- if (label_count <= max_halo_count) "white" else NA
  expansion <- ggplot2::expansion(0.06)
  list(
    ggrepel::geom_text_repel(
      ggplot2::aes(.data$x, .data$y, label = .data$name), labels,
      colour = colour, size = 2.7, bg.colour = halo_colour, bg.r = 0.15,
      segment.colour = "grey70", segment.size = 0.25, min.segment.length = 0.3,
      box.padding = 0.15, force = 20, max.overlaps = Inf, inherit.aes = FALSE,
      # A time limit would make the layout depend on the machine's speed.
      seed = 1, max.time = Inf,
      max.iter = min(ceiling(max_repel_comparisons / comparison_count), 5000)
    ),
    ggplot2::scale_x_continuous(expand = expansion),
    ggplot2::scale_y_continuous(expand = expansion),
    ggplot2::coord_cartesian(clip = "off")
  )
}
