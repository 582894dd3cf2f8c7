#include "kernels/targets.h"

#ifdef RANKFOLD_HAS_AVX
RANKFOLD_BEGIN_TARGET("avx2,fma")
namespace rankfold::avx2 {
constexpr Index kLanes = 4;
constexpr Index kTileHeight = 3;
constexpr Index kTileWidth = 4;
#include "kernels/all.h"
}  // namespace rankfold::avx2
RANKFOLD_END_TARGET

const rankfold::Kernels rankfold::kAvx2Kernels = rankfold::avx2::create_kernel_table("avx2");
#endif
