test_that("odd arguments and damaged fits give a finite result or one of the package's errors", {
  calls <- run_with_seed(create_valid_calls())
  seeds <- seq_len(as.integer(Sys.getenv("RANKFOLD_FUZZ_CALLS", "600")))
  expect_identical(
    as.character(unlist(lapply(seeds, run_fuzz_case, calls, create_odd_values()))), character()
  )
})
