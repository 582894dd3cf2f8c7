#' @section Options:
#' `rankfold.threads` is the default number of threads (2). The number of
#' threads never changes a result. Machines agree to the last digit only if they
#' use the same kernels (AVX-512, AVX2, SSE2 or NEON) and the same LAPACK; otherwise
#' rounding differs, and occasionally leads a search to another optimum.
#'
#' @section More than one machine:
#' If a [future::plan()] with several workers is set, starts, candidate ranks,
#' validation folds and the chunks of a [chunked_tensor()] run on it.
#' A seed gives the same answer under every
#' plan, and the workers together use no more threads than
#' [parallelly::availableCores()] allows. Stopping a fit cancels its futures.
#'
#' @section Limits:
#' A call that exceeds one of these limits fails before it allocates:
#' * a rank of 2,000, 10,000 starts, 256 threads and 32 modes;
#' * 4e9 cells in an array that the package returns;
#' * 2e9 numbers in a working array, which for [rpmtf()] and [gmmm()] is as
#'   large as the dense data;
#' * 5e8 numbers in a projection of [tucker_als()], which for each level of a mode
#'   has the product of the other modes' ranks, and 1e8 in a start of
#'   [parafac2_als()];
#' * 2^31 - 1 rows in a table of cells;
#' * 2e9 cells in a sparse tensor whose absent zeros must each be visited, as
#'   they must for the absolute loss, least squares with `NA` cells, and
#'   non-Gaussian families;
#' * values of 1e300 in magnitude, and data whose largest value is below 1e-290;
#' * 1,000 cells in [tensor_rank()], or a million for a matrix;
#' * 1e7 cells in the Tucker core of [cp_consistency()];
#' * 3e7 cells in a block with absent zeros, for `lambda = "cv"`.
#'
#' @section Errors:
#' Every error has the class `rankfold_error` and one of
#' `rankfold_error_argument`, `rankfold_error_data`, `rankfold_error_label`,
#' `rankfold_error_limit`, `rankfold_error_fit`, `rankfold_error_chunk` and
#' `rankfold_error_numeric`.
#'
#' @keywords internal
#' @useDynLib rankfold, .registration = TRUE
#' @importFrom Rcpp sourceCpp
#' @importFrom rlang %||% is_bool is_string
#' @importFrom stats coef confint fitted nobs predict residuals update weights
#' @importFrom ggplot2 .data
"_PACKAGE"

#' @importFrom ggplot2 autoplot
#' @export
ggplot2::autoplot

#' @importFrom generics tidy
#' @export
generics::tidy

#' @importFrom generics glance
#' @export
generics::glance

#' @importFrom generics augment
#' @export
generics::augment
