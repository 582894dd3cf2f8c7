#include "kernels/targets.h"

// SSE2 on x86-64 and NEON on Arm: what the compiler may assume without flags.
namespace rankfold::baseline {
constexpr Index kLanes = 2;
constexpr Index kTileHeight = 2;
constexpr Index kTileWidth = 4;
#include "kernels/all.h"
}  // namespace rankfold::baseline

const rankfold::Kernels rankfold::kBaselineKernels =
    rankfold::baseline::create_kernel_table("baseline");
