// Tells ThreadSanitizer where OpenMP's threads fork and join.
//
// libgomp is not instrumented, and waits on futexes that the sanitizer cannot see, so all that a parallel region
// touches would be reported. Every such region, ATen's or ours, starts in GOMP_parallel, and libtorch finds this
// definition before libgomp's. Races between the threads of one region are still found.

#include <dlfcn.h>
#include <sanitizer/tsan_interface.h>

namespace fusee::sanitizers {
namespace {

struct Region {
  void (*body)(void*);
  void* data;
  // Only their addresses matter. With one for both, a thread that starts late would be ordered after one that has
  // ended.
  char fork;
  char join;
};

void run_region(void* context) {
  Region& region = *static_cast<Region*>(context);
  __tsan_acquire(&region.fork);
  region.body(region.data);
  __tsan_release(&region.join);
}

}  // namespace

extern "C" void GOMP_parallel(void (*body)(void*), void* data, unsigned threads, unsigned flags) {
  static const auto libgomp = reinterpret_cast<decltype(&GOMP_parallel)>(dlsym(RTLD_NEXT, "GOMP_parallel"));
  Region region{body, data};
  __tsan_release(&region.fork);
  libgomp(run_region, &region, threads, flags);
  __tsan_acquire(&region.join);
}

}  // namespace fusee::sanitizers
