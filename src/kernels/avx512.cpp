#include "kernels/targets.h"

#ifdef RANKFOLD_HAS_AVX
RANKFOLD_BEGIN_TARGET("avx512f,avx512dq,avx512vl,avx2,fma")
namespace rankfold::avx512 {
constexpr Index kLanes = 8;
constexpr Index kTileHeight = 4;
constexpr Index kTileWidth = 6;
#include "kernels/all.h"
}  // namespace rankfold::avx512
RANKFOLD_END_TARGET

const rankfold::Kernels rankfold::kAvx512Kernels = rankfold::avx512::create_kernel_table("avx512");
#endif
