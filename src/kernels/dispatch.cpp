#include "kernels/targets.h"

namespace rankfold {
namespace {

std::vector<const Kernels*> detect_kernels() {
  std::vector<const Kernels*> paths;
#ifdef RANKFOLD_HAS_AVX
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    if (__builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
      paths.push_back(&kAvx512Kernels);
    }
    paths.push_back(&kAvx2Kernels);
  }
#endif
  paths.push_back(&kBaselineKernels);
  return paths;
}

const Kernels*& get_selected_kernels() {
  static const Kernels* path = get_available_kernels().front();
  return path;
}

}  // namespace

const std::vector<const Kernels*>& get_available_kernels() {
  static const std::vector<const Kernels*> paths = detect_kernels();
  return paths;
}

const Kernels& get_kernels() { return *get_selected_kernels(); }

bool select_kernels(const std::string& name) {
  for (const Kernels* path : get_available_kernels()) {
    if (name != path->name) continue;
    get_selected_kernels() = path;
    return true;
  }
  return false;
}

}  // namespace rankfold
