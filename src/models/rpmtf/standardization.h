#ifndef RANKFOLD_MODELS_RPMTF_STANDARDIZATION_H
#define RANKFOLD_MODELS_RPMTF_STANDARDIZATION_H

// Chooses which mode of a matrix holds the variables, and estimates each variable's centre and
// scale.

#include "tensor/dense.h"

namespace rankfold::rpmtf {

struct Standardization {
  arma::vec centres;
  arma::vec scales;
  // For each variable, in standardized units: the noise from floating-point rounding, and the
  // minimum noise that its quantization and its ties allow during classification. Both are 1 for a
  // constant variable.
  arma::vec resolutions = {};
  arma::vec min_noise = {};
  // `min_noise` for noise-free, piecewise-constant data; empty if the data cannot be of that kind.
  // Such data has many degenerate variables: often one nonzero value, and not quantized.
  arma::vec piecewise_min_noise = {};
};

// The log-likelihood ratio per cell, with a prior on the shape, for rows rather than columns as
// records.
double compute_row_record_evidence(const DenseCells& data);

// Robust estimates for each slice of `variable_mode`.
Standardization estimate_standardization(const DenseCells& data, Index variable_mode);

// The standardized data, transposed if `transposed`.
arma::mat standardize_data(const DenseCells& data, Index variable_mode,
                           const Standardization& standardization, bool transposed);

}  // namespace rankfold::rpmtf

#endif
