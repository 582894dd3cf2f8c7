plot_frames <- function(fit, frames) {
  x <- get_rpmtf_data(fit, "object")
  order <- length(fit$dim)
  flags <- rpmtf_outliers(fit)
  if (order == 2) {
    return(plot_frame_images(
      tabulate_frame_pixels(x, fitted(fit), flags, c(fit$dim, 1), ""),
      is_video = FALSE
    ))
  }
  frame_count <- fit$dim[order]
  names <- fit$dimnames[[order]]
  frames <- check_selection(
    frames %||% select_outlying_frames(flags, frame_count),
    "frames",
    frame_count,
    names
  )
  if (!length(frames) %in% 1:24) {
    abort_argument("frames", "1 to 24 frames", frames)
  }
  pixel_count <- nrow(fit$u)
  factors <- get_rpmtf_factors(fit)
  image_dims <- c(
    fit$dim[1],
    if (order == 4 && fit$dim[3] == 3) c(fit$dim[2], 3) else c(pixel_count / fit$dim[1], 1)
  )
  plot_frame_images(
    is_video = TRUE,
    do.call(
      rbind,
      lapply(frames, function(frame) {
        cells <- (frame - 1) * as.double(pixel_count) + seq_len(pixel_count)
        background <- replace(factors[[1]] %*% factors[[2]][frame, ], fit$empty[[1]], NA)
        tabulate_frame_pixels(
          x[cells],
          background,
          flags[cells],
          image_dims,
          abbreviate_labels(names[frame] %||% paste("Frame", frame))
        )
      })
    )
  )
}

# From each half of the video, the frame with most outliers.
select_outlying_frames <- function(flags, frame_count) {
  outlier_counts <- .colSums(flags, length(flags) / frame_count, frame_count, na.rm = TRUE)
  vapply(
    split(seq_len(frame_count), seq_len(frame_count) > frame_count / 2),
    function(half) half[which.max(outlier_counts[half])],
    1L
  )
}

# A row for each drawn pixel, with its channels. `dims` is height, width and channel count.
tabulate_frame_pixels <- function(data, low_rank, flags, dims, frame) {
  rows <- subsample_indices(dims[1], 300)
  columns <- subsample_indices(dims[2], 300)
  downsample <- function(values) matrix(array(values, dims)[rows, columns, ], ncol = dims[3])
  data <- downsample(data)
  low_rank <- downsample(low_rank)
  outlying <- rowSums(downsample(flags), na.rm = TRUE) > 0
  images <- data.frame(
    frame = frame,
    row = rows,
    column = rep(columns, each = length(rows)),
    panel = rep(1:3, each = nrow(data)),
    hidden = c(logical(2 * nrow(data)), !outlying)
  )
  images$channels <- rbind(data, low_rank, data)
  images
}

plot_frame_images <- function(images, is_video) {
  # The low-rank part sets the range, so that gross outliers cannot reduce the contrast.
  values <- images$channels
  range <- range(
    values[images$panel == 2, ],
    stats::quantile(values[images$panel == 1, ], c(0.15, 0.85), na.rm = TRUE),
    finite = TRUE
  )
  intensities <- pmin(pmax((values - range[1]) / max(diff(range), 1e-300), 0), 1)
  get_channel <- function(index) replace_na_with_zero(intensities[, min(index, ncol(intensities))])
  images$fill <- grDevices::rgb(get_channel(1), get_channel(2), get_channel(3))
  images$fill[is.na(rowSums(values))] <- okabe_ito_palette[5]
  if (!is_video) {
    is_above <- values[images$panel == 1, 1] > values[images$panel == 2, 1]
    images$fill[images$panel == 3] <- okabe_ito_palette[1 + is_above]
  }
  images$fill[images$hidden] <- if (is_video) "#CFE6F5" else "grey95"
  titles <- if (is_video) {
    c("Frame", "Background", "Foreground")
  } else {
    c("Data", "Low-rank part", "Outliers")
  }
  images$panel <- factor(images$panel, 1:3, titles)
  images$frame <- as_factor_in_order(images$frame)
  aspect_ratio <- max(images$row) / max(images$column)
  plot_raster(
    images[names(images) != "channels"],
    if (is_video) aspect_ratio else min(max(aspect_ratio, 0.5), 2)
  ) +
    ggplot2::scale_fill_identity() +
    ggplot2::labs(
      caption = if (!is_video) {
        "Outliers above the low-rank part are orange, and those below it blue."
      }
    ) +
    ggplot2::facet_grid(if (is_video) frame ~ panel else . ~ panel)
}
