simulate_cohort <- function() {
  withr::local_seed(1)
  files <- simulate_keyed_tables()
  fit <- gmmm(files$tables)
  scores <- fit$factors[[1]]
  samples <- data.frame(
    patient_id = as.numeric(rownames(scores)),
    age = replace(scores[, 1] + stats::rnorm(60), 1:5, NA),
    stage = cut(scores[, 2] + stats::rnorm(60), 3),
    smoker = stats::runif(60) < 0.4,
    seen = as.Date("2020-01-01") + sample(60),
    row.names = NULL
  )
  list(fit = fit, scores = scores, samples = samples)
}

test_that("associations are those of lm(), adjusted over the whole table", {
  data <- simulate_cohort()
  table <- associate_scores(data$fit, data$samples)
  expect_named(table, c("component", "variable", "r_squared", "p.value", "p.adjusted"))
  expect_setequal(table$variable, names(data$samples)[-1])
  for (row in seq_len(nrow(table))) {
    model <- stats::lm(data$scores[, table$component[row]] ~ data$samples[[table$variable[row]]])
    expect_equal(table$r_squared[row], summary(model)$r.squared)
    expect_equal(table$p.value[row], stats::anova(model)[1, 5])
  }
  expect_equal(table$p.adjusted, stats::p.adjust(table$p.value, "BH"))
  expect_false(is.unsorted(table$p.value))
})

test_that("samples are matched by label, however the table holds them", {
  data <- simulate_cohort()
  table <- associate_scores(data$fit, data$samples)
  shuffled <- data$samples[run_with_seed(sample(60)), ]
  named <- data.frame(shuffled[-1], row.names = shuffled$patient_id)
  longer <- rbind(shuffled, transform(shuffled, patient_id = patient_id + 500))
  for (samples in list(shuffled, named, longer, tibble::as_tibble(shuffled))) {
    expect_equal(associate_scores(data$fit, samples), table)
  }
  ages <- stats::setNames(shuffled$age, shuffled$patient_id)
  expect_equal(associate_scores(data$fit, ages)$p.value, table$p.value[table$variable == "age"])
  expect_rankfold_error(
    associate_scores(data$fit, longer[61:120, ]), "label", "holds the mode's labels"
  )
  twice <- rbind(shuffled, transform(shuffled, smoker = !smoker))
  expect_rankfold_error(associate_scores(data$fit, twice), "data", "several values")
})

test_that("there is no test without variation, or on samples that lack a component's blocks", {
  blocks <- run_with_seed(simulate_blocks())
  blocks$c[1:40, ] <- NA
  fit <- gmmm(blocks)
  table <- associate_scores(fit, data.frame(same = 1, early = 1:120 <= 40))
  individual <- fit$components$component[fit$components$blocks == "c"]
  untested <- table$variable != "early" | table$component %in% individual
  expect_length(individual, 1)
  expect_identical(is.na(table$p.value), untested)
  expect_rankfold_error(associate_scores(fit, 1:7), "data", "7 rows")
})
