// Large blocks of memory.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <memory>

namespace fusee::runtime {

/// Asks for huge pages, which spare a kernel most of its misses in the TLB. It is best done before the memory is
/// touched.
inline void prefer_huge_pages(void* memory, size_t bytes) {
  constexpr size_t kHugePage = 2 << 20;
  if (std::align(kHugePage, kHugePage, memory, bytes) != nullptr)
    madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
}

}  // namespace fusee::runtime
