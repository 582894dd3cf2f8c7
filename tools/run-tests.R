# Usage: Rscript tools/run-tests.R [FILTER]. Tests the installed package.
Sys.setenv(NOT_CRAN = "true")
filter <- commandArgs(trailingOnly = TRUE)
results <- as.data.frame(testthat::test_dir(
  "tests/testthat",
  filter = if (length(filter) > 0) filter,
  package = "rankfold",
  load_package = "installed",
  reporter = "summary",
  stop_on_failure = FALSE
))
failed <- sum(results$failed, results$error, results$warning)
cat(sprintf(
  "%d passed, %d failed, %d skipped\n",
  sum(results$passed),
  failed,
  sum(results$skipped)
))
quit(status = as.integer(failed > 0))
