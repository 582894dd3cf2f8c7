#' The forms that data may take
#'
#' Every function reads data in the same way. Where a form is ambiguous, the error
#' names the cause and the remedy.
#'
#' @section Arrays:
#' An array, table or `Matrix` may hold doubles, integers, logicals or `integer64`,
#' but not complex numbers. A long table, with a row for each cell, goes through
#' [dense_tensor()] or [sparse_tensor()] first.
#'
#' A **list** of matrices or arrays is stacked along a new last mode, by label. A
#' level that one of them lacks is missing there. An `eemlist` or `eem` of the eemR package
#' becomes samples by emission by excitation. A `DelayedArray` is read into memory, and stays
#' sparse if it is. The absent cells of softImpute's `Incomplete` are missing.
#'
#' A `SummarizedExperiment` or `SingleCellExperiment` is its first assay, with
#' samples in rows. For another assay, pass `t(assay(x, name))`. In [gmmm()], a
#' `MultiAssayExperiment` is a block for each experiment, joined by its sample map;
#' an empty experiment is a missing block.
#'
#' @section Tables:
#' Each column of a data frame or `DataFrame` gets a type by the rules below, in data, `samples`,
#' `covariates` and long tables alike. A fit keeps the types as `schema` (for [gmmm()], by block),
#' and reads `newdata` by them. A cell is missing where its column's `is.na()` says so, as for
#' SPSS's declared missing values, or where its text is blank.
#'
#' | a column of | is | and so |
#' | --- | --- | --- |
#' | whole numbers or text named like `id`, `sampleID` or `subject` | an id | is not fitted |
#' | text that never repeats, or such a factor of over ten rows | an id | is not fitted |
#' | distinct values that several blocks share under one name | an id | joins those blocks |
#' | row numbers, as `write.csv()` adds them under `X` | an id | is not fitted |
#' | dates or times, also as text | a time | is fitted only in `covariates` and `samples` |
#' | numbers or logicals, with or without value labels | a number | is fitted |
#' | an ordered factor | an ordered category | is fitted by [gmmm()] |
#' | other text or factors | a category | is fitted by [gmmm()] |
#' | text that is mostly numbers, with `"n/a"`, `"<LOD"`, `"$"` or a unit | invalid | is an error |
#' | a matrix, a list or a `Surv` object | invalid | is an error |
#'
#' Numbers as text are still categories if they are a factor of numbers alone, codes with leading
#' zeros, or at most ten repeated values of one form, such as `"5 mg"` and `"10 mg"`. To fit a
#' column that is named like an id, rename it or pass a matrix.
#'
#' The **key** labels the rows, unless the row names are text already. It is the first there is of:
#' the id that blocks share, a named id, unique text, unique times, and `X`. Candidates that would
#' join blocks differently are an error. `print()` names the key and the columns not fitted.
#'
#' The row numbers that a data frame keeps when it is filtered join it to other
#' parts of the same table. After sorting they may mean nothing, so it is an error to join them to
#' data with other labels or none.
#'
#' @section Labels:
#' Labels are compared without the spaces around them, and numbers by their value:
#' `"1e+05"` is 100000, and the `"X230"` that `read.csv()` makes is 230. Labels that
#' differ only in case, leading zeros, separators or Unicode spaces and dashes are an error, as a
#' likely typo.
#'
#' A number has 15 digits, or more where it takes more to tell two apart. A time
#' is formatted in its time zone, so give all tables the same zone; the hour that repeats
#' when daylight saving time ends also has its UTC offset.
#' No label depends on `options()`
#' or the locale. Plots put numbers and times on an axis.
#'
#' @examples
#' engine <- data.frame(car = rownames(mtcars), mtcars[2:4], row.names = NULL)
#' road <- data.frame(car = rownames(mtcars), mtcars[c(1, 6, 7)], row.names = NULL)
#' gmmm(list(engine = engine, road = road[order(road$mpg), ]))
#'
#' cp_als(list(first = volcano, second = 2 * volcano), 2)
#' @name rankfold_data
NULL
