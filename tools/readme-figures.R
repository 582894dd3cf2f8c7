# Runs the README's examples, and saves their pictures. Needs cellWise and MultiAssayExperiment.
readme <- readLines("README.md")
starts <- grep("^```r", readme)
ends <- vapply(starts, function(start) start + match("```", readme[-seq_len(start)]), 1)
names <- c("cp", "rpmtf", "gmmm")
heights <- c(3, 3.6, 2.2)
set.seed(1)
for (index in seq_along(names)) {
  path <- file.path("man", "figures", paste0(names[index], ".png"))
  png(path, width = 7.5, height = heights[index], units = "in", res = 100)
  source(exprs = parse(text = readme[(starts[index] + 1):(ends[index] - 1)]), print.eval = TRUE)
  dev.off()
}
