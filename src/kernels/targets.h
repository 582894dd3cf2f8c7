#ifndef RANKFOLD_KERNELS_TARGETS_H
#define RANKFOLD_KERNELS_TARGETS_H

// The kernels' standard headers are included before any target is set, so that no library function
// is compiled for an instruction set that the CPU may lack.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "kernels/kernels.h"

// MinGW's GCC does not align the stack for AVX.
#if defined(__x86_64__) && (defined(__clang__) || !defined(_WIN32))
#define RANKFOLD_HAS_AVX 1
#endif

// Every function between the two macros gets the `target` attribute.
#define RANKFOLD_PRAGMA(text) _Pragma(#text)
#ifdef __clang__
#define RANKFOLD_BEGIN_TARGET(features) \
  RANKFOLD_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define RANKFOLD_END_TARGET RANKFOLD_PRAGMA(clang attribute pop)
#define RANKFOLD_UNROLL RANKFOLD_PRAGMA(unroll)
#else
#define RANKFOLD_BEGIN_TARGET(features) \
  RANKFOLD_PRAGMA(GCC push_options) RANKFOLD_PRAGMA(GCC target(features))
#define RANKFOLD_END_TARGET RANKFOLD_PRAGMA(GCC pop_options)
#define RANKFOLD_UNROLL RANKFOLD_PRAGMA(GCC unroll 16)
#endif
#define RANKFOLD_INLINE inline __attribute__((always_inline))

namespace rankfold {
extern const Kernels kAvx512Kernels;
extern const Kernels kAvx2Kernels;
extern const Kernels kBaselineKernels;
}  // namespace rankfold

#endif
