library(testthat)
library(rankfold)

test_check("rankfold")
