#ifndef RANKFOLD_SUPPORT_ARMADILLO_H
#define RANKFOLD_SUPPORT_ARMADILLO_H

// The only Armadillo include, so that every file has the same configuration.

#include <cstddef>
#include <type_traits>

namespace rankfold {
// Defined in `memory.cpp`.
void* allocate_matrix(std::size_t bytes);
void free_matrix(void* memory);
}  // namespace rankfold

#define ARMA_ALIEN_MEM_ALLOC_FUNCTION ::rankfold::allocate_matrix
#define ARMA_ALIEN_MEM_FREE_FUNCTION ::rankfold::free_matrix
#define ARMA_64BIT_WORD 1
#define ARMA_DONT_USE_OPENMP 1
#define ARMA_USE_CURRENT
// Armadillo prints through R's console, which worker threads must not access.
#define ARMA_WARN_LEVEL 0
#define ARMA_DONT_PRINT_EXCEPTIONS
#define RCPP_NO_MODULES
#include <RcppArmadillo.h>

#include "support/index.h"

static_assert(std::is_same_v<rankfold::Index, arma::uword>);

#endif
