#include <cstdint>
#include <new>

#include "support/armadillo.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace rankfold {
namespace {

// Matrices are aligned to cache lines, since a vector load that crosses one takes twice as long.
constexpr std::align_val_t kMatrixAlignment{64};

// With 4 KB pages, the first-touch page faults take longer than most operations on a matrix.
void advise_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr std::size_t kHugePageSize = std::size_t{1} << 21;
  if (bytes < 2 * kHugePageSize) return;
  const std::size_t offset = -reinterpret_cast<std::uintptr_t>(memory) % kHugePageSize;
  madvise(static_cast<char*>(memory) + offset, (bytes - offset) / kHugePageSize * kHugePageSize,
          MADV_HUGEPAGE);
#endif
}

}  // namespace

void* allocate_matrix(std::size_t bytes) {
  void* memory = ::operator new(bytes, kMatrixAlignment);
  advise_huge_pages(memory, bytes);
  return memory;
}

// Not inlined: GCC would otherwise infer that `memory` can be a small matrix's internal buffer.
[[gnu::noinline]] void free_matrix(void* memory) { ::operator delete(memory, kMatrixAlignment); }

}  // namespace rankfold
