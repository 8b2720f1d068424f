// Memory that is used on call after call.
#pragma once

#include <c10/core/impl/alloc_cpu.h>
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

/// To be freed by `c10::free_cpu`.
inline void* allocate_for_long(size_t bytes) {
  void* memory = c10::alloc_cpu(bytes);
  prefer_huge_pages(memory, bytes);
  return memory;
}

}  // namespace fusee::runtime
