# Recovers the spectra of three amino acids from the fluorescence of five mixtures.
library(rankfold)
data(amino, package = "rrcov3way")
names(dimnames(amino)) <- c("Sample", "Emission (nm)", "Excitation (nm)")

set.seed(1)
seconds <- system.time(fit <- cp_als(amino, 3))[["elapsed"]]
print(fit)
cat("Took", seconds, "seconds on the", rankfold:::core_get_kernel_paths()[1], "kernels.\n")

dir.create("output", showWarnings = FALSE)
ggplot2::ggsave("output/amino.png", autoplot(fit), width = 9, height = 3.5, dpi = 120)
cat("The spectra are in output/amino.png\n")
