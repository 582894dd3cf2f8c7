#' Remove the scatter from fluorescence data
#'
#' Light that the solvent scatters lies along lines in an excitation-emission
#' matrix (EEM), and follows no CP model. Rayleigh scatter has the wavelength of
#' the excitation, and Raman scatter a constant energy less. A grating also
#' shows each at twice its wavelength. All four lines become `NA`.
#'
#' Below the first Rayleigh line the cells become 0, since nothing emits there.
#' Were they `NA` too, a component could fit a spurious peak among them.
#'
#' @param x A numeric array of samples by emission by excitation, or one sample's
#'   matrix, with the wavelengths in nanometres (100 to 3000) as its dimension names.
#'   Modes named `"emission"` and `"excitation"`, or `"em"` and `"ex"`, may come in any order.
#'   A list of samples' matrices, or an `eem` or `eemlist` of the eemR package, is stacked.
#' @param width Numbers: how many nanometres to remove on each side of a line. One
#'   for all, or four: for Rayleigh and Raman scatter of the first order, and
#'   then of the second. Raman lines are fainter, and the second order is wider. A
#'   line of width 0 is kept. A 4 x 2 matrix has a row for each line, with the widths
#'   below and above it in emission wavelength.
#' @param raman_shift Number: the solvent's Raman shift in reciprocal
#'   centimetres. The default is that of water.
#' @return `x` as an array, without its scatter.
#' @references Thygesen, L. G., Rinnan, A., Barsberg, S. and Moller, J. K. S.
#'   (2004). Stabilizing the PARAFAC decomposition of fluorescence spectra by
#'   insertion of zeros outside the data area. *Chemometrics and Intelligent
#'   Laboratory Systems*, 71, 97-106.
#' @seealso [cp_als()], [cp_scores()]
#' @examples
#' wavelengths <- list(emission = seq(300, 600, 4), excitation = seq(250, 450, 5))
#' sample <- array(1, lengths(wavelengths), wavelengths)
#' image(wavelengths$emission, wavelengths$excitation, eem_scatter(sample))
#' @export
eem_scatter <- function(x, width = c(15, 12, 20, 12), raman_shift = 3400) {
  check_required(x)
  x <- as_dense(as_data(unwrap_container(x, "x", along = 1)))
  if (!is.null(get_scaling(x))) {
    abort("data", "`x` has been through `tensor_scale()`. Remove the scatter first.")
  }
  summarize_tensor(x, "x", new_control())
  width <- check_scatter_width(width)
  raman_shift <- check_number(raman_shift, "raman_shift")
  named_modes <- find_named_spectral_modes(x)
  modes <- complete_spectral_modes(named_modes, length(dim(x)))
  wavelengths <- lapply(modes, parse_wavelengths, x)
  if (all(is.na(named_modes))) {
    check_emission_first(wavelengths, modes)
  }
  emission <- wavelengths$emission[slice.index(x, modes[["emission"]])]
  excitation_index <- slice.index(x, modes[["excitation"]])
  raman <- 1 / pmax(1 / wavelengths$excitation - raman_shift * 1e-7, 0)
  centres <- list(wavelengths$excitation, raman, 2 * wavelengths$excitation, 2 * raman)
  x <- as_bare_array(x)
  x[emission < centres[[1]][excitation_index] - width[1, 1]] <- 0
  for (band in which(rowSums(width) > 0)) {
    distance <- emission - centres[[band]][excitation_index]
    x[distance >= -width[band, 1] & distance <= width[band, 2]] <- NA
  }
  x
}

# Returns a 4 x 2 matrix: the widths below and above each line.
check_scatter_width <- function(width) {
  lengths <- if (identical(dim(width), c(4L, 2L))) 8 else if (NCOL(width) == 2) 0 else c(1, 4)
  if (!is_finite_numeric(width, lengths) || any(width < 0)) {
    abort_argument("width", "one or four numbers of at least 0, or a 4 x 2 matrix of them", width)
  }
  matrix(width, 4, 2)
}

# The modes whose names have the whole word, as "Emission (nm)" and "ex_nm" do, or NA.
find_named_spectral_modes <- function(x) {
  mode_names <- gsub("([a-z])([A-Z])", "\\1 \\2", as_valid_utf8(names(dimnames(x))), perl = TRUE)
  words <- strsplit(tolower(mode_names), "[^a-z]+", perl = TRUE)
  find_mode <- function(terms) {
    has_term <- function(term) vapply(words, is.element, NA, el = term)
    c(which(has_term(terms[1])), which(has_term(terms[2])), NA_integer_)[1]
  }
  terms <- list(emission = c("emission", "em"), excitation = c("excitation", "ex"))
  modes <- vapply(terms, find_mode, 1L)
  replace(modes, isTRUE(modes[1] == modes[2]), NA)
}

# Spectral modes without a name are the last of the other modes.
complete_spectral_modes <- function(modes, order) {
  replace(modes, is.na(modes), utils::tail(setdiff(seq_len(order), modes), sum(is.na(modes))))
}

# In nanometres. Indices, electronvolts, micrometres and most wavenumbers are outside it.
wavelength_range <- c(100, 3000)

parse_wavelengths <- function(mode, x) {
  labels <- dimnames(x)[[mode]]
  wavelengths <- parse_numeric_labels(labels)
  is_outside <- wavelengths < wavelength_range[1] | wavelengths > wavelength_range[2]
  if (is.null(wavelengths) || any(is_outside)) {
    labels <- if (any(is_outside)) labels[is_outside] else labels
    abort(
      "label", "`x` must have wavelengths in nanometres, from ", wavelength_range[1], " to ",
      wavelength_range[2], ", as the names of ", get_mode_title(x, mode), ", not ",
      if (is.null(labels)) "none" else format_list(quote_text(labels), max_count = 3), "."
    )
  }
  wavelengths
}

check_emission_first <- function(wavelengths, modes) {
  if (all(range(wavelengths$emission) < range(wavelengths$excitation))) {
    abort(
      "data", "Mode ", modes[["emission"]], " of `x` is treated as emission, but has shorter ",
      "wavelengths than mode ", modes[["excitation"]], ". Name the modes \"emission\" and ",
      "\"excitation\" in `names(dimnames(x))`, or swap them with `aperm()`."
    )
  }
}
