// Hands the memory of a trace's dead tensors to its later ones.
//
// The recording's small allocations land between the tensors, and glibc cannot fit an aligned block into a hole of the
// very same size. So each result would get new pages, and faulting those in costs several times what an operator does.
#pragma once

#include <c10/core/Allocator.h>

#include <cstddef>
#include <vector>

namespace fusee::tracing {

/// While it lives, it stands in front of PyTorch's default allocator for this thread. It leaves a program's own
/// allocator alone. Each block comes from the default allocator and may go back to it, at any time and on any thread.
class Recycler {
 public:
  Recycler();
  ~Recycler();
  Recycler(const Recycler&) = delete;
  Recycler& operator=(const Recycler&) = delete;

 private:
  class Allocator;
  struct IdleBlock;

  /// Null if there is none of that grade.
  void* take(size_t grade);
  void keep(void* block, size_t grade);
  void release_all();

  /// A list for each grade.
  std::vector<IdleBlock*> idle_;
  size_t idle_bytes_ = 0;
  Recycler* outer_;
  bool has_installed_;
};

}  // namespace fusee::tracing
