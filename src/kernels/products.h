// Included once per precision, in a namespace that defines its `Scalar`, `Input`, `Output`, kLanes
// and kCacheLine.

#include "kernels/vector.h"

#include "kernels/contract.h"
#include "kernels/gather.h"

constexpr ProductKernels<Scalar> kProductKernels{multiply, multiply_transposed, gather_dot,
                                                 gather_sum};
