# Usage: Rscript tools/install-r-packages.R LIBRARY [PACKAGE ...]
# Installs the packages that are missing: those named, or else those of DESCRIPTION.
arguments <- commandArgs(trailingOnly = TRUE)
library <- arguments[1]
.libPaths(c(library, .libPaths()))
if ("@CRAN@" %in% getOption("repos")) {
  chooseCRANmirror(ind = 1, local.only = TRUE)
}

# The tests of Bioconductor's containers run only where those are installed.
bioconductor <- c(
  "DelayedArray", "HDF5Array", "MultiAssayExperiment", "SingleCellExperiment",
  "SummarizedExperiment"
)

requested <- arguments[-1]
if (length(requested) == 0) {
  fields <- read.dcf("DESCRIPTION", c("Imports", "LinkingTo", "Suggests"))
  requested <- setdiff(trimws(unlist(strsplit(fields, ","))), bioconductor)
}
min_version <- ifelse(grepl(">=", requested), gsub(".*>= *|[)]", "", requested), "0.0")
requested <- sub(" *[(].*", "", requested)
list_missing_packages <- function() {
  is_installed <- function(name, min_version) {
    nzchar(system.file(package = name)) && packageVersion(name) >= min_version
  }
  requested[!mapply(is_installed, requested, min_version)]
}

# rrcov3way depends on a package that needs R 4.5. Only its data is used here, so on an older R
# the data is installed alone.
install_data_only <- function(name) {
  directory <- tempfile()
  dir.create(directory)
  untar(download.packages(name, directory, type = "source")[1, 2], exdir = directory)
  source <- file.path(directory, name)
  fields <- c("Package", "Version", "Title", "License", "Author", "Maintainer")
  description <- read.dcf(file.path(source, "DESCRIPTION"), fields)
  unlink(file.path(source, setdiff(dir(source), "data")), recursive = TRUE)
  write.dcf(description, file.path(source, "DESCRIPTION"))
  install.packages(source, library, repos = NULL, type = "source")
}

if ("rrcov3way" %in% list_missing_packages() && getRversion() < "4.5") {
  install_data_only("rrcov3way")
}
if (length(list_missing_packages()) > 0) {
  install.packages(list_missing_packages(), library, Ncpus = 2)
}
if (length(list_missing_packages()) > 0) {
  stop("Could not install ", toString(list_missing_packages()))
}
